package slackdouble

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/slack-go/slack"
)

func client(s *Slack) *slack.Client { return slack.New(BotToken, slack.OptionAPIURL(s.APIURL())) }

func postTo(s *Slack, channel string, options ...slack.MsgOption) error {
	_, _, err := client(s).PostMessage(channel, append(options, slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())...)
	return err
}

func text(s string) slack.MsgOption { return slack.MsgOptionText(s, false) }

func section(s string) slack.MsgOption {
	return slack.MsgOptionBlocks(slack.NewSectionBlock(&slack.TextBlockObject{Type: "mrkdwn", Text: s}, nil, nil))
}

func TestFaultsOfTheAppAreRecorded(t *testing.T) {
	s := New(t, Options{Speed: 1e9})
	for name, content := range map[string]slack.MsgOption{
		"ping":           text("<!channel>"),
		"bystander":      text("<@" + Bystander + ">"),
		"disguised link": section("<https://example.org|muster>"),
		"bare name":      section("hello @here"),
		"open fence":     section("```x"),
		"long text":      text(strings.Repeat("x", 4001)),
		"long section":   section(strings.Repeat("x", 3001)),
		"empty section":  section(""),
		"no text":        text(""),
	} {
		_ = postTo(s, Channel, content)
		if len(s.TakeViolations()) == 0 {
			t.Errorf("%s passed unnoticed", name)
		}
	}
}

func TestChannelsRefuseAsSlackDoes(t *testing.T) {
	s := New(t, Options{Speed: 1e9})
	s.SetChannel("CPUBLIC", Conversation{})
	s.SetChannel("CPRIVATE", Conversation{Private: true})
	s.SetChannel("COLD", Conversation{Member: true, Archived: true})
	for channel, want := range map[string]string{"CPUBLIC": "not_in_channel", "CPRIVATE": "channel_not_found", "COLD": "is_archived"} {
		if err := postTo(s, channel, text("x")); err == nil || err.Error() != want {
			t.Errorf("posting in %s gave %v, want %s", channel, err, want)
		}
	}
}

func TestBurstIsThrottledWithRetryAfter(t *testing.T) {
	s := New(t, Options{Speed: 0.01})
	var err error
	for range channelBurst + 1 {
		err = postTo(s, Channel, text("x"))
	}
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); !ok || limited.RetryAfter < time.Second || len(s.Roots(Channel)) != channelBurst {
		t.Errorf("got %v and %d messages", err, len(s.Roots(Channel)))
	}
}

func TestResponseURLAndTriggerRunOut(t *testing.T) {
	s := New(t, Options{})
	app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer app.Close()
	s.SetApp(app.URL)
	x, err := s.Command("U1", Channel, "/muster help")
	if err != nil {
		t.Fatal(err)
	}
	for i := range 6 {
		if err := slack.PostWebhook(x.responseURL(), &slack.WebhookMessage{Text: "x"}); (err != nil) != (i == 5) {
			t.Errorf("post %d gave %v", i+1, err)
		}
	}
	if len(s.TakeViolations()) != 1 {
		t.Error("the sixth post passed unnoticed")
	}
	x.began = x.began.Add(-answerWithin)
	if _, err := client(s).OpenView(x.trigger, slack.ModalViewRequest{Type: "modal"}); err == nil || err.Error() != "trigger_expired" {
		t.Errorf("a late form gave %v", err)
	}
}
