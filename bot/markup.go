package bot

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/muster-ops/muster/internal/plain"
)

// markup is text in Slack's mrkdwn that is safe to send. Constants convert to
// it by themselves; every other string has to come through escape or markupf,
// which is what keeps outside text from pinging anyone or forging a link.
type markup string

const fence = "```"

var (
	terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`)
	escaper       = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	slackID       = regexp.MustCompile(`^[A-Z][A-Z0-9]+$`)
	userID        = regexp.MustCompile(`^[UW][A-Z0-9]{6,}$`)
)

// printable drops colour codes, and the characters that hide or reorder text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, terminalCodes.ReplaceAllString(text, ""))
}

// escape makes outside text show as itself.
func escape(text string) markup {
	text = escaper.Replace(printable(text))
	// Backticks have no escape, so a zero-width space keeps them from forming a fence.
	for strings.Contains(text, "``") {
		text = strings.ReplaceAll(text, "``", "`\u200b`")
	}
	return markup(text)
}

// markupf formats as fmt.Sprintf does, and escapes every argument that is not
// markup or a number. Use %s for those.
func markupf(format markup, args ...any) markup {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case markup, int, int64:
			safe[i] = arg
		default:
			safe[i] = escape(fmt.Sprint(arg))
		}
	}
	return markup(fmt.Sprintf(string(format), safe...))
}

func joinMarkup(parts []markup, separator markup) markup {
	var joined strings.Builder
	for _, part := range parts {
		if part != "" && joined.Len() > 0 {
			joined.WriteString(string(separator))
		}
		joined.WriteString(string(part))
	}
	return markup(joined.String())
}

// lines joins the parts that are not empty.
func lines(parts ...markup) markup { return joinMarkup(parts, "\n") }

// code shows a name or a command in fixed width, on one line.
func code(text string) markup {
	text = strings.NewReplacer("`", "'", "\n", " ").Replace(printable(text))
	if text == "" {
		return ""
	}
	return markupf("`%s`", shorten(text, 400))
}

// codeBlock shows output or a table in fixed width.
func codeBlock(text string) markup {
	text = strings.Trim(printable(text), "\n")
	if text == "" {
		return ""
	}
	return markupf(fence+"\n%s\n"+fence, text)
}

// mention names a user, and notifies them if the message is a new post.
func mention(id string) markup {
	if !slackID.MatchString(id) {
		return escape(id)
	}
	return markupf("<@%s>", id)
}

// sentence is escape for one of muster's own sentences. If its subject is a
// Slack user's ID, which no reader would know, that shows as their name.
func sentence(text string) markup {
	if subject, rest, _ := strings.Cut(text, " "); userID.MatchString(subject) {
		return markupf("%s %s", mention(subject), rest)
	}
	return escape(text)
}

func channelLink(channelID string) markup {
	if !slackID.MatchString(channelID) {
		return escape(channelID)
	}
	return markupf("<#%s>", channelID)
}

// localTime shows a moment in each reader's own time zone.
func localTime(t time.Time) markup {
	return markupf("<!date^%d^{date_short_pretty} {time}|%s>", t.Unix(), t.UTC().Format("2006-01-02 15:04 UTC"))
}

// shorten cuts plain text to at most limit bytes, marking the cut.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return plain.Clip(text, limit-len("…")) + "…"
}

// clip cuts markup to at most limit bytes without leaving half an entity, half
// a mention or an open code block.
func (m markup) clip(limit int) markup {
	if len(m) <= limit {
		return m
	}
	text := strings.ToValidUTF8(string(m[:limit-len("…\n"+fence)]), "")
	for _, pair := range []string{"<>", "&;"} {
		if open := strings.LastIndexByte(text, pair[0]); open > strings.LastIndexByte(text, pair[1]) {
			text = text[:open]
		}
	}
	text = strings.TrimRight(text, "`") + "…"
	if strings.Count(text, fence)%2 == 1 {
		text += "\n" + fence
	}
	return markup(text)
}

// count writes "1 host" or "3 hosts".
func count(n int, noun markup) markup {
	if n == 1 {
		return "1 " + noun
	}
	return markupf("%d %ss", n, noun)
}
