package server

func (p *parts) addConsole() error {
	return nil
}
