package server

import "github.com/muster-ops/muster/handlers/console"

func (p *parts) addConsole() error {
	p.mounts = append(p.mounts, console.Mount)
	return nil
}
