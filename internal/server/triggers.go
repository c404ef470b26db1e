package server

func (p *parts) addTriggers() error {
	return nil
}
