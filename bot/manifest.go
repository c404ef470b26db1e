package bot

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/slack-go/slack"

	"github.com/muster-ops/muster/internal/refusal"
)

// The routes at which Slack reaches muster when Socket Mode is off.
const (
	CommandsPath     = "/slack/commands"
	InteractionsPath = "/slack/interactions"
)

// The bot token's scopes. Each is used; none reads messages.
const (
	scopeCommands = "commands"
	scopeChat     = "chat:write"
	scopeFiles    = "files:write"
	scopeGroups   = "usergroups:read"
)

// Manifest returns the Slack app manifest, as JSON. With a public URL, Slack
// posts commands to it; with none, the app uses Socket Mode.
func Manifest(publicURL string) ([]byte, error) {
	var commandsURL, interactionsURL string
	if publicURL != "" {
		u, err := url.Parse(publicURL)
		if err != nil || u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" || u.User != nil {
			return nil, refusal.Invalid.Errorf("Slack posts only to an address such as https://muster.example.org, not %q. Leave the address out to use Socket Mode.", publicURL)
		}
		base := strings.TrimRight(u.String(), "/")
		commandsURL, interactionsURL = base+CommandsPath, base+InteractionsPath
	}
	command := func(name, description, hint string) slack.ManifestSlashCommand {
		return slack.ManifestSlashCommand{Command: name, Description: description, UsageHint: hint, Url: commandsURL, ShouldEscape: true}
	}

	// slack.Manifest would print empty sections for features that muster lacks.
	var m struct {
		Display  slack.Display `json:"display_information"`
		Features struct {
			BotUser  slack.BotUser                `json:"bot_user"`
			Home     slack.AppHome                `json:"app_home"`
			Commands []slack.ManifestSlashCommand `json:"slash_commands"`
		} `json:"features"`
		OAuth    slack.OAuthConfig `json:"oauth_config"`
		Settings struct {
			Interactivity slack.Interactivity `json:"interactivity"`
			SocketMode    bool                `json:"socket_mode_enabled"`
		} `json:"settings"`
	}
	m.Display = slack.Display{Name: "muster", Description: "Runs staged jobs on servers and scales Slurm pools."}
	m.Features.BotUser.DisplayName = "muster"
	m.Features.Home.MessagesTabEnabled = true // where direct messages from the bot show
	m.Features.Commands = []slack.ManifestSlashCommand{
		command("/scale-up", "Add verified nodes to a pool", "POOL [COUNT | HOSTS]"),
		command("/scale-down", "Drain nodes and take them out of a pool", "POOL [COUNT | HOSTS]"),
		command("/muster", "Run tasks, and see or steer runs", "help"),
	}
	m.OAuth.Scopes.Bot = []string{scopeCommands, scopeChat, scopeFiles, scopeGroups}
	m.Settings.Interactivity = slack.Interactivity{IsEnabled: true, RequestUrl: interactionsURL}
	m.Settings.SocketMode = publicURL == ""
	text, err := json.MarshalIndent(m, "", "  ")
	return append(text, '\n'), err
}
