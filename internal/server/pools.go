package server

func (p *parts) addPools() error {
	return nil
}
