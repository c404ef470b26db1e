package bot

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/sleep"
)

// Receive handles a request to [CommandsPath] or [InteractionsPath], and returns
// the JSON to answer with, which may be empty. It acts only on the signed body,
// and returns in time for Slack whatever the store does.
func (b *Bot) Receive(header http.Header, body []byte) ([]byte, error) {
	form, formErr := url.ParseQuery(string(body))
	if form.Get("ssl_check") == "1" {
		return nil, nil // Slack's unsigned probe of the certificate
	}
	if err := b.verify(header, body); err != nil {
		return nil, err
	}
	if formErr != nil {
		return nil, refusal.Invalid.Errorf("The body is not a form, as Slack's are.")
	}
	if !form.Has("payload") {
		return b.onCommand(slack.SlashCommand{
			Command: form.Get("command"), Text: form.Get("text"), UserID: form.Get("user_id"),
			ChannelID: form.Get("channel_id"), ResponseURL: form.Get("response_url"), TriggerID: form.Get("trigger_id"),
		}), nil
	}
	var interaction slack.InteractionCallback
	if err := json.Unmarshal([]byte(form.Get("payload")), &interaction); err != nil {
		return nil, refusal.Invalid.Errorf("The payload is not an interaction in JSON, as Slack's are.")
	}
	return b.onInteraction(interaction), nil
}

func (b *Bot) verify(header http.Header, body []byte) error {
	if b.config.Slack.SigningSecret == "" {
		return refusal.Unauthenticated.Errorf("slack.signingSecret is not set, so commands are taken over Socket Mode only.")
	}
	verifier, err := slack.NewSecretsVerifier(header, b.config.Slack.SigningSecret)
	if err == nil {
		_, _ = verifier.Write(body) // a hash takes every write
		err = verifier.Ensure()
	}
	if err != nil {
		return refusal.Unauthenticated.Errorf("Slack's signature is missing, wrong or more than five minutes old. Check slack.signingSecret and this server's clock.")
	}
	return nil
}

// listen takes requests over Socket Mode. The client reconnects by itself; the
// loop is for when it gives up, as it does on a refused token.
func (b *Bot) listen(ctx context.Context) {
	for {
		socket := socketmode.New(b.client)
		ended := make(chan error, 1)
		go func() { ended <- socket.RunContext(ctx) }()
		err := b.serveSocket(ctx, socket, ended)
		if ctx.Err() != nil {
			return
		}
		b.log.Error("Slack refuses Socket Mode; check slack.appToken. Trying again in a minute", "error", err)
		_ = sleep.For(ctx, time.Minute) // the loop sees the end
	}
}

func (b *Bot) serveSocket(ctx context.Context, socket *socketmode.Client, ended <-chan error) error {
	answer := func(request *socketmode.Request, handle func() json.RawMessage) {
		b.spawn(func() {
			response := socketmode.Response{EnvelopeID: request.EnvelopeID}
			if payload := handle(); payload != nil {
				response.Payload = payload
			}
			if err := socket.SendCtx(ctx, response); err != nil && ctx.Err() == nil {
				b.log.Warn("cannot acknowledge a request from Slack", "error", err)
			}
		})
	}
	for {
		select {
		case err := <-ended:
			return err
		case event := <-socket.Events:
			switch data := event.Data.(type) {
			case slack.SlashCommand:
				answer(event.Request, func() json.RawMessage { return b.onCommand(data) })
			case slack.InteractionCallback:
				answer(event.Request, func() json.RawMessage { return b.onInteraction(data) })
			case *socketmode.ConnectedEvent:
				b.log.Info("connected to Slack in Socket Mode")
			case *slack.ConnectionErrorEvent:
				b.log.Warn("cannot connect to Slack", "error", data.ErrorObj, "retryIn", data.Backoff)
			default:
				if event.Request != nil && event.Request.EnvelopeID != "" {
					answer(event.Request, func() json.RawMessage { return nil })
				}
			}
		}
	}
}

func (b *Bot) onCommand(c slack.SlashCommand) json.RawMessage {
	r := &request{user: c.UserID, channel: c.ChannelID, trigger: c.TriggerID, responseURL: c.ResponseURL}
	r.words, r.unreadable = splitWords(c.Text)
	// A command that is named after a verb is that verb. Any other name stands
	// for /muster, so a site can rename that in its manifest.
	if name := strings.TrimPrefix(c.Command, "/"); b.verb(name) != nil {
		r.words = append([]string{name}, r.words...)
	}
	if reply := b.answer(r); len(reply.sections) > 0 {
		return json.RawMessage(encode(reply.private()))
	}
	return nil
}

func (b *Bot) onInteraction(i slack.InteractionCallback) json.RawMessage {
	switch actions := i.ActionCallback.BlockActions; {
	case i.Type == slack.InteractionTypeViewSubmission:
		return b.onSubmission(i)
	case i.Type == slack.InteractionTypeBlockActions && len(actions) > 0:
		r := &request{user: i.User.ID, channel: cmp.Or(i.Channel.ID, i.Container.ChannelID), trigger: i.TriggerID, responseURL: i.ResponseURL}
		// A link button has no command, and needs no answer.
		if json.Unmarshal([]byte(actions[0].Value), &r.words) == nil {
			reply := b.answer(r)
			b.spawn(func() { b.tell(r, reply) })
		}
	}
	return nil
}

// tell sends the caller a private reply outside the acknowledgement.
func (b *Bot) tell(r *request, m message) {
	if len(m.sections) == 0 {
		return
	}
	err := slack.PostWebhookCustomHTTPContext(b.life, r.responseURL, b.http, m.private())
	if err != nil {
		// A form can stay open for longer than a response URL lasts.
		_, err = b.client.PostEphemeralContext(b.life, r.channel, r.user, m.options())
	}
	if err != nil {
		b.log.Warn("cannot reply to a Slack user", "user", r.user, "error", err)
	}
}
