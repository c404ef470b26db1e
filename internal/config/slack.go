package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// Slack connects muster to one Slack app. Without a bot token Slack is off.
type Slack struct {
	// SigningSecret proves that a request on the /slack routes came from Slack.
	// Without it those routes accept nothing.
	SigningSecret string `yaml:"signingSecret"`
	BotToken      string `yaml:"botToken"`
	// AppToken turns on Socket Mode, which needs no public address.
	AppToken string `yaml:"appToken"`
	// APIURL defaults to Slack's own.
	APIURL string `yaml:"apiURL"`
	// Channel is the ID of the channel for notices and for runs that did not
	// start in Slack.
	Channel string `yaml:"channel"`
	// RateFactor multiplies Slack's published rate limits, to which muster
	// paces itself. Zero means 1. Lower it if other software shares the app.
	RateFactor float64 `yaml:"rateFactor"`
}

var slackChannelID = regexp.MustCompile(`^[CGD][A-Z0-9]{2,}$`)

// CheckSlackChannel refuses anything but a channel ID. Names are not accepted
// because a rename would silently send messages nowhere.
func CheckSlackChannel(id string) error {
	if !slackChannelID.MatchString(id) {
		return fmt.Errorf("%q is not a Slack channel ID such as C0123456789; copy the ID from the foot of the channel's About tab", id)
	}
	return nil
}

// Enabled reports whether muster talks to Slack. s may be nil.
func (s *Slack) Enabled() bool { return s != nil && s.BotToken != "" }

// Endpoint returns the Web API's base URL, ending in a slash.
func (s *Slack) Endpoint() string {
	if s.APIURL == "" {
		return "https://slack.com/api/"
	}
	return strings.TrimSuffix(s.APIURL, "/") + "/"
}

// Validate names the first setting that cannot work. It never quotes a secret.
func (s *Slack) Validate() error {
	if s == nil || *s == (Slack{}) {
		return nil
	}
	// A secret pasted or read from a file often ends in a newline.
	for _, value := range []*string{&s.SigningSecret, &s.BotToken, &s.AppToken, &s.APIURL, &s.Channel} {
		*value = strings.TrimSpace(*value)
	}
	switch {
	case s.BotToken == "":
		return errors.New("slack.botToken is missing; copy the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page")
	case strings.HasPrefix(s.BotToken, "xapp-"):
		return errors.New("slack.botToken holds an app-level token (xapp-…), which belongs in slack.appToken; the bot token starts with xoxb-")
	case s.AppToken != "" && !strings.HasPrefix(s.AppToken, "xapp-"):
		return errors.New("slack.appToken must be an app-level token (xapp-…) with the scope connections:write; create one on the app's Basic Information page")
	case s.SigningSecret == "" && s.AppToken == "":
		return errors.New("slack needs signingSecret (for commands over HTTP) or appToken (for Socket Mode)")
	case !(s.RateFactor >= 0 && s.RateFactor <= 10000):
		return errors.New("slack.rateFactor must be between 0 and 10000; leave it out to use Slack's published limits")
	}
	if u, err := url.Parse(s.Endpoint()); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return fmt.Errorf("slack.apiURL %q is not a URL such as https://slack.com/api/", s.APIURL)
	}
	if s.Channel != "" {
		if err := CheckSlackChannel(s.Channel); err != nil {
			return fmt.Errorf("slack.channel: %w", err)
		}
	}
	return nil
}
