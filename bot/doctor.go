package bot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/ops"
)

// Check tries the tokens, scopes, user groups and default channel. No scope that
// muster has can ask about a channel, so it posts there and deletes the post.
func (b *Bot) Check(ctx context.Context) []ops.Finding {
	c, client := b.config, b.client
	who, err := client.AuthTestContext(ctx)
	if err != nil {
		fix := "Copy the Bot User OAuth Token from the app's OAuth & Permissions page into slack.botToken."
		if faultOf(err) == faultPassing {
			fix = "Check slack.apiURL, and that this server may reach Slack."
		}
		return []ops.Finding{finding("bot token", err, "", fix)}
	}
	findings := []ops.Finding{finding("bot token", nil, fmt.Sprintf("%s in the workspace %s", who.User, who.Team), "")}

	var groups []string
	for _, access := range c.Access {
		groups = append(groups, access.SlackGroups...)
	}
	needed := []string{scopeCommands, scopeChat, scopeFiles}
	if len(groups) > 0 {
		needed = append(needed, scopeGroups)
	}
	granted := strings.Split(strings.ReplaceAll(who.Header.Get("X-OAuth-Scopes"), " ", ""), ",")
	if missing := slices.DeleteFunc(needed, func(scope string) bool { return slices.Contains(granted, scope) }); len(missing) > 0 {
		err = fmt.Errorf("missing %s", strings.Join(missing, ", "))
	}
	findings = append(findings, finding("scopes", err, strings.Join(granted, ", "), "Add them on the app's OAuth & Permissions page, then reinstall the app."))

	if c.Slack.AppToken != "" {
		_, _, err := client.StartSocketModeContext(ctx) // asks for a URL and leaves it unused
		findings = append(findings, finding("app token", err, "Socket Mode is available", "Create an app-level token with connections:write, and turn Socket Mode on."))
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(groups))) {
		members, err := client.GetUserGroupMembersContext(ctx, id)
		findings = append(findings, finding("user group "+id, err, string(count(len(members), "member")), "Check the ID in access. User groups need a paid plan."))
	}
	if channel := c.Slack.Channel; channel != "" {
		_, ts, err := client.PostMessageContext(ctx, channel, say("`muster doctor` is checking that it can post here.").options())
		if err == nil {
			_, _, _ = client.DeleteMessageContext(ctx, channel, ts) // a post left behind explains itself
		}
		findings = append(findings, finding("channel "+channel, err, "The bot can post", "Check the ID in slack.channel, and type /invite @muster there."))
	}
	return findings
}

func finding(check string, err error, good, fix string) ops.Finding {
	if err != nil {
		err = fmt.Errorf("%w. %s", err, fix)
	}
	return ops.FindingOf("slack "+check, good+".", err)
}
