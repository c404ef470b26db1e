package bot

import (
	"errors"
	"strings"

	"github.com/slack-go/slack"
)

// fault is what an error from Slack means for the message being sent.
type fault int

const (
	faultPassing fault = iota // an outage or a rate limit: send it again later
	faultSetup                // the token or its scopes: nothing works until someone fixes them
	faultChannel              // the bot cannot post there
	faultMessage              // the root message is gone or closed
	faultContent
	faultOther
)

// errorCode returns Slack's name for an error, or "" if Slack gave none.
func errorCode(err error) string {
	refused, _ := errors.AsType[slack.SlackErrorResponse](err)
	return refused.Err
}

func faultOf(err error) fault {
	switch code := errorCode(err); code {
	case "", "ratelimited", "rate_limited", "service_unavailable", "internal_error", "fatal_error", "request_timeout":
		return faultPassing
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope", "not_allowed_token_type":
		return faultSetup
	case "not_in_channel", "channel_not_found", "is_archived", "is_inactive":
		return faultChannel
	case "message_not_found", "cant_update_message", "edit_window_closed", "cannot_reply_to_message":
		return faultMessage
	case "msg_too_long", "msg_blocks_too_long", "invalid_blocks", "no_text":
		return faultContent
	default:
		if strings.HasPrefix(code, "restricted_action") {
			return faultChannel
		}
		return faultOther
	}
}
