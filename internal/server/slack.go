package server

import (
	"github.com/muster-ops/muster/bot"
	"github.com/muster-ops/muster/handlers"
	"github.com/muster-ops/muster/store"
)

func (p *parts) addSlack() error {
	if !p.Config.Slack.Enabled() {
		return nil
	}
	b := bot.New(bot.Options{Config: p.Config, Ops: p.ops, Store: p.site.Store, Log: p.Log, Replica: store.NewID()})
	p.mounts = append(p.mounts, handlers.Slack(b))
	p.loops = append(p.loops, b.Run)
	p.ops.AddCheckup(b.Check)
	return nil
}
