// Package bot is muster's Slack front end. It reads commands, clicks and forms,
// over HTTP or Socket Mode, calls ops, and answers the caller privately. Apart
// from that it follows runs in the store and keeps a thread for each.
package bot

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// Options is what a Bot is made from. Config.Slack must be enabled.
type Options struct {
	Config *config.Config
	Ops    *ops.Ops
	Store  *store.Store
	Log    *slog.Logger
	// Replica tells this process from the others that share the store.
	Replica string
}

// Bot is safe for concurrent use.
type Bot struct {
	config  *config.Config
	ops     *ops.Ops
	store   *store.Store
	log     *slog.Logger
	replica string

	http    *http.Client
	client  *slack.Client
	verbs   []verb
	groups  *groups
	doubted doubts

	// requests counts those in hand, which may outlast their acknowledgement.
	requests sync.WaitGroup
	mu       sync.Mutex // guards stopped, and adding to requests
	stopped  bool
	// life ends when requests in hand have to give up.
	life context.Context
	end  context.CancelFunc
}

// New returns a bot. It starts nothing.
func New(o Options) *Bot {
	b := &Bot{config: o.Config, ops: o.Ops, store: o.Store, log: o.Log, replica: o.Replica}
	c := o.Config.Slack
	b.http = &http.Client{Timeout: callTimeout}
	b.client = slack.New(c.BotToken, slack.OptionAPIURL(c.Endpoint()), slack.OptionAppLevelToken(c.AppToken), slack.OptionHTTPClient(b.http))
	b.groups = newGroups(b.client, o.Config.Access, o.Log)
	b.verbs = b.allVerbs()
	b.life, b.end = context.WithCancel(context.Background())
	return b
}

// Run delivers messages and, in Socket Mode, takes commands, until ctx ends.
// It outlasts any outage of Slack or the store.
func (b *Bot) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { b.deliver(ctx) })
	loops.Go(func() { b.forgetRequests(ctx) })
	if b.config.Slack.AppToken != "" {
		loops.Go(func() { b.listen(ctx) })
	}
	<-ctx.Done()
	b.mu.Lock()
	b.stopped = true
	b.mu.Unlock()
	defer time.AfterFunc(answerWithin, b.end).Stop()
	loops.Wait()
	b.requests.Wait()
	b.end()
	b.http.CloseIdleConnections()
}

// spawn runs work beside the caller, unless the bot has stopped. Run waits for it.
func (b *Bot) spawn(work func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.stopped {
		b.requests.Go(work)
	}
	return !b.stopped
}
