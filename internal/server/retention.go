package server

func (p *parts) addRetention() error {
	return nil
}
