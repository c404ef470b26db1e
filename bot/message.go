package bot

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/slack-go/slack"
)

// Slack's limits, in bytes after escaping, with room to spare.
const (
	maxSection   = 2900
	maxSections  = 20
	maxAllBlocks = 8000
	maxSummary   = 300
	maxButtons   = 25
	maxLabel     = 75
	maxValue     = 2000
	maxQuestion  = 300
)

// message is what the bot shows. Whatever is put in it, it renders within
// Slack's limits.
type message struct {
	sections []markup
	footer   markup
	buttons  []button
	// form, if set, is opened instead. The rest then shows only if it cannot be.
	form *form
	// mistake is set if the caller can put things right by changing what they entered.
	mistake string
}

func say(sections ...markup) message { return message{sections: sections} }

// button runs a command as whoever presses it, so a click passes the same
// checks as typing. A button with a url only opens that.
type button struct {
	label   string
	command []string
	url     string
	style   slack.Style
	// question, if set, is asked before the click counts.
	question string
}

func plainText(text string, limit int) *slack.TextBlockObject {
	return &slack.TextBlockObject{Type: slack.PlainTextType, Text: shorten(printable(text), limit)}
}

// Without verbatim, Slack would turn a bare @here into a ping.
func (m markup) object(limit int) *slack.TextBlockObject {
	return &slack.TextBlockObject{Type: slack.MarkdownType, Text: string(m.clip(limit)), Verbatim: true}
}

// summary is the text of the notification: the message's first line.
func (m message) summary() string {
	first, _, _ := strings.Cut(string(lines(m.sections...)), "\n")
	if strings.TrimSpace(first) == "" || strings.Contains(first, fence) {
		return "muster"
	}
	return string(markup(first).clip(maxSummary))
}

// blocks renders the message, cutting its longest sections until the whole fits.
func (m message) blocks() []slack.Block {
	for limit := maxSection; ; limit = limit * 3 / 4 {
		if blocks := m.blocksCutTo(limit); len(encode(blocks)) <= maxAllBlocks || limit < 40 {
			return blocks
		}
	}
}

// fits reports whether the message shows in full.
func (m message) fits() bool {
	return len(m.sections) <= maxSections && len(encode(m.blocksCutTo(maxSection))) <= maxAllBlocks &&
		!slices.ContainsFunc(m.sections, func(section markup) bool { return len(section) > maxSection })
}

func (m message) blocksCutTo(limit int) []slack.Block {
	var blocks []slack.Block
	for _, section := range m.sections {
		if strings.TrimSpace(string(section)) != "" && len(blocks) < maxSections {
			blocks = append(blocks, slack.NewSectionBlock(section.object(limit), nil, nil))
		}
	}
	if m.footer != "" {
		blocks = append(blocks, slack.NewContextBlock("", m.footer.object(limit)))
	}
	if elements := m.buttonElements(); len(elements) > 0 {
		blocks = append(blocks, slack.NewActionBlock("", elements...))
	}
	return blocks
}

// buttonElements leaves out a button whose command is too long for Slack,
// since a shortened command would do something else.
func (m message) buttonElements() []slack.BlockElement {
	var elements []slack.BlockElement
	for i, b := range m.buttons[:min(len(m.buttons), maxButtons)] {
		e := slack.NewButtonBlockElement("button-"+strconv.Itoa(i), "", plainText(b.label, maxLabel))
		e.URL, e.Style = b.url, b.style
		if b.url == "" {
			e.Value = encode(b.command)
		}
		if b.question != "" {
			e.Confirm = slack.NewConfirmationBlockObject(plainText(b.label, maxLabel),
				plainText(b.question, maxQuestion), plainText("Yes", maxLabel), plainText("No", maxLabel))
		}
		if len(e.Value) <= maxValue {
			elements = append(elements, e)
		}
	}
	return elements
}

// options renders the message for chat.postMessage and chat.update.
func (m message) options() slack.MsgOption {
	return slack.MsgOptionCompose(m.plainOptions(), slack.MsgOptionBlocks(m.blocks()...))
}

// plainOptions renders only the summary.
func (m message) plainOptions() slack.MsgOption {
	return slack.MsgOptionCompose(slack.MsgOptionText(m.summary(), false),
		slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())
}

// private renders the message as a reply that only the caller sees.
func (m message) private() *slack.WebhookMessage {
	return &slack.WebhookMessage{
		ResponseType: slack.ResponseTypeEphemeral,
		Text:         m.summary(),
		Blocks:       &slack.Blocks{BlockSet: m.blocks()},
		UnfurlLinks:  new(false),
		UnfurlMedia:  new(false),
	}
}

// encode is json.Marshal for the bot's own types, which always encode.
func encode[T any](value T) string {
	raw, _ := json.Marshal(value)
	return string(raw)
}

// table lays rows out in a code block. Rows that do not fit in one section are
// counted in a last line, never dropped in silence.
func table(rows [][]string) markup {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = shorten(strings.Join(strings.Fields(printable(cell)), " "), 120)
		}
		_, _ = w.Write([]byte(strings.Join(cells, "\t") + "\n"))
	}
	_ = w.Flush()

	var shown []string
	room := maxSection - 100
	for line := range strings.Lines(text.String()) {
		line = strings.TrimRight(line, " \n")
		if room -= len(escape(line)) + 1; room < 0 {
			return lines(codeBlock(strings.Join(shown, "\n")), markupf("… and %d more.", len(rows)-len(shown)))
		}
		shown = append(shown, line)
	}
	return codeBlock(strings.Join(shown, "\n"))
}
