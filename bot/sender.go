package bot

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/slack-go/slack"
	"golang.org/x/time/rate"

	"github.com/muster-ops/muster/store"
)

const (
	methodPost   = "chat.postMessage"
	methodUpdate = "chat.update"
	methodUpload = "files.completeUploadExternal"

	// callTimeout bounds one call, and so must stay below leaseTTL - leaseRenewal.
	callTimeout  = 10 * time.Second
	leaseName    = "slack"
	leaseTTL     = 15 * time.Second
	leaseRenewal = 3 * time.Second

	longestBackoff = time.Minute
)

// growingWait is nothing after no failure, and then doubles from two seconds to half an hour.
func growingWait(failures int) time.Duration {
	return min(time.Second<<min(failures, 11), 30*time.Minute) * time.Duration(min(failures, 1))
}

var errNotSender = errors.New("another replica sends to Slack")

// gate paces calls a little below one of Slack's limits.
type gate struct {
	limiter     *rate.Limiter
	closedUntil time.Time
}

func (g *gate) open() bool { return time.Now().After(g.closedUntil) && g.limiter.Tokens() >= 1 }

// sender makes the calls that Slack limits. Only the replica that holds the
// lease has one, and only one goroutine uses it, so its limits are the workspace's.
type sender struct {
	client  *slack.Client
	store   *store.Store
	log     *slog.Logger
	replica string
	factor  float64

	renewed  time.Time
	methods  map[string]*gate
	channels map[string]*gate
	// backoff grows while Slack is down, and no call is made before quietUntil.
	backoff    time.Duration
	quietUntil time.Time
	// failedUploads counts those in a row that got no answer.
	failedUploads int
}

func (b *Bot) newSender(ctx context.Context) (*sender, error) {
	s := &sender{
		client: b.client, store: b.store, log: b.log, replica: b.replica,
		factor: cmp.Or(b.config.Slack.RateFactor, 1), channels: map[string]*gate{},
	}
	if err := s.holdLease(ctx); err != nil {
		return nil, err
	}
	s.methods = map[string]*gate{methodPost: s.newGate(240, 5), methodUpdate: s.newGate(47, 5), methodUpload: s.newGate(60, 3)}
	pauses, err := s.store.SlackPauses().Find(ctx, methodPost, methodUpdate, methodUpload)
	for _, pause := range pauses {
		s.methods[pause.Method].closedUntil = pause.Until
	}
	return s, err
}

func (s *sender) newGate(perMinute float64, burst int) *gate {
	return &gate{limiter: rate.NewLimiter(rate.Limit(perMinute/60*s.factor), burst)}
}

// scaled shortens or stretches one of muster's own waits as the limits are.
func (s *sender) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) / s.factor) }

func (s *sender) holdLease(ctx context.Context) error {
	if time.Since(s.renewed) < leaseRenewal {
		return nil
	}
	asked := time.Now()
	held, err := s.store.Hold(ctx, leaseName, s.replica, leaseTTL)
	if !held {
		return cmp.Or(err, errNotSender)
	}
	s.renewed = asked
	return nil
}

func (s *sender) channel(id string) *gate {
	if s.channels[id] == nil {
		s.channels[id] = s.newGate(57, 2)
	}
	return s.channels[id]
}

func (s *sender) can(method string) bool {
	return time.Now().After(s.quietUntil) && s.methods[method].open()
}

func (s *sender) canPost(channel string) bool { return s.can(methodPost) && s.channel(channel).open() }

// shun leaves alone, for a while, a channel in which the bot cannot post.
func (s *sender) shun(channel string, err error) {
	s.channel(channel).closedUntil = time.Now().Add(s.scaled(longestBackoff))
	s.log.Error("Slack refuses posts in this channel; check its ID and invite the bot with /invite @muster", "channel", channel, "error", err)
}

// call makes one call and, if Slack asks for a pause or is down, closes the
// gates accordingly. A call that has begun is finished even during shutdown,
// because an abandoned post might have to be repeated.
func (s *sender) call(ctx context.Context, method string, do func(context.Context) error) error {
	if err := cmp.Or(ctx.Err(), s.holdLease(ctx)); err != nil {
		return err
	}
	s.methods[method].limiter.Allow()
	callCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := do(callCtx)

	limited, isLimited := errors.AsType[*slack.RateLimitedError](err)
	switch kind := faultOf(err); {
	case isLimited:
		pause := store.SlackPause{Method: method, Until: time.Now().Add(limited.RetryAfter)}
		s.methods[method].closedUntil = pause.Until
		return errors.Join(err, s.store.SlackPauses().Put(callCtx, pause))
	case err != nil && kind == faultPassing && method == methodUpload:
		// Files go to another host, which a firewall may block while messages pass.
		s.failedUploads++
		s.methods[method].closedUntil = time.Now().Add(s.scaled(growingWait(s.failedUploads)))
		s.log.Warn("cannot upload a file to Slack; it is kept for later", "error", err)
	case method == methodUpload:
		s.failedUploads = 0
	case err != nil && kind == faultPassing:
		s.backoff = min(max(2*s.backoff, time.Second), longestBackoff)
		s.quietUntil = time.Now().Add(s.scaled(s.backoff))
		s.log.Warn("Slack is not answering; messages are kept for later", "method", method, "error", err)
	case kind == faultSetup:
		s.quietUntil = time.Now().Add(s.scaled(longestBackoff))
		s.log.Error("Slack refuses the bot token; messages are kept for later. Run muster doctor", "method", method, "error", err)
	default:
		s.backoff = 0
	}
	return err
}

// chat sends a message, and once more as one plain line if Slack refuses its content.
func (s *sender) chat(ctx context.Context, method string, m message, do func(context.Context, slack.MsgOption) error) error {
	err := s.call(ctx, method, func(ctx context.Context) error { return do(ctx, m.options()) })
	if faultOf(err) != faultContent {
		return err
	}
	s.log.Error("Slack refused a message's content; sending its first line only", "error", err)
	return s.call(ctx, method, func(ctx context.Context) error { return do(ctx, m.plainOptions()) })
}

// post returns where the message went: posting to a user opens a conversation with another ID.
func (s *sender) post(ctx context.Context, channel, threadTS string, m message) (postedIn, ts string, err error) {
	s.channel(channel).limiter.Allow()
	err = s.chat(ctx, methodPost, m, func(ctx context.Context, content slack.MsgOption) (err error) {
		options := []slack.MsgOption{content}
		if threadTS != "" {
			options = append(options, slack.MsgOptionTS(threadTS))
		}
		postedIn, ts, err = s.client.PostMessageContext(ctx, channel, options...)
		return err
	})
	return postedIn, ts, err
}

func (s *sender) update(ctx context.Context, channel, ts string, m message) error {
	return s.chat(ctx, methodUpdate, m, func(ctx context.Context, content slack.MsgOption) error {
		_, _, _, err := s.client.UpdateMessageContext(ctx, channel, ts, content)
		return err
	})
}

func (s *sender) upload(ctx context.Context, channel, threadTS, name, content string) error {
	return s.call(ctx, methodUpload, func(ctx context.Context) error {
		_, err := s.client.UploadFileContext(ctx, slack.UploadFileParameters{
			Channel: channel, ThreadTimestamp: threadTS, Filename: name, Title: name, Content: content, FileSize: len(content),
		})
		return err
	})
}
