package server

func (p *parts) addSlack() error {
	return nil
}
