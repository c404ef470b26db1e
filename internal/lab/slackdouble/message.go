package slackdouble

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"
)

// Message is something the app showed: in a channel, or privately to one user.
type Message struct {
	Channel, TS, ThreadTS string
	Text                  string
	Blocks                []Block
	File                  *File
	Edits                 int
}

// File is an upload.
type File struct{ Name, Content string }

// Block is the part of Block Kit that the double accepts.
type Block struct {
	Type     string    `json:"type"`
	BlockID  string    `json:"block_id"`
	Text     *Text     `json:"text"`
	Fields   []Text    `json:"fields"`
	Elements []Element `json:"elements"`
	Label    *Text     `json:"label"`
	Hint     *Text     `json:"hint"`
	Element  *Element  `json:"element"`
	Optional bool      `json:"optional"`
}

// Element is a button, a form field or, in a context block, a piece of text.
type Element struct {
	Type          string   `json:"type"`
	Text          Text     `json:"text"`
	Verbatim      bool     `json:"verbatim"`
	ActionID      string   `json:"action_id"`
	Value         string   `json:"value"`
	URL           string   `json:"url"`
	Confirm       *Confirm `json:"confirm"`
	Options       []Option `json:"options"`
	InitialOption *Option  `json:"initial_option"`
	InitialValue  string   `json:"initial_value"`
}

// Confirm is the dialog in front of a button.
type Confirm struct{ Title, Text, Confirm, Deny Text }

// Option is one choice in a menu.
type Option struct {
	Text  Text   `json:"text"`
	Value string `json:"value"`
}

// Buttons returns the labels of the message's buttons.
func (m Message) Buttons() []string {
	var labels []string
	for _, b := range m.Blocks {
		for _, e := range b.Elements {
			if e.Type == "button" {
				labels = append(labels, e.Text.Text)
			}
		}
	}
	return labels
}

// String returns roughly what a reader sees.
func (m Message) String() string {
	var lines []string
	if len(m.Blocks) == 0 && m.Text != "" {
		lines = append(lines, Text{Type: "mrkdwn", Text: m.Text}.String())
	}
	for _, b := range m.Blocks {
		if text := cmp.Or(b.Text, b.Label); text != nil {
			lines = append(lines, text.String())
		}
		for _, field := range b.Fields {
			lines = append(lines, field.String())
		}
		if b.Type == "context" {
			for _, e := range b.Elements {
				lines = append(lines, Text{Type: e.Type, Text: e.Text.Text}.String())
			}
		}
	}
	if buttons := m.Buttons(); len(buttons) > 0 {
		lines = append(lines, "["+strings.Join(buttons, "] [")+"]")
	}
	if m.File != nil {
		lines = append(lines, fmt.Sprintf("(file %s, %d bytes)", m.File.Name, len(m.File.Content)))
	}
	return strings.Join(lines, "\n")
}

var (
	shownDate    = regexp.MustCompile(`<!date\^[^|>]*\|([^>]*)>`)
	shownMention = regexp.MustCompile(`<([@#][A-Z0-9]+)>`)
	shownEntity  = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&", "\u200b", "")
)

// String returns the text with mentions, dates and entities as a reader sees them.
func (t Text) String() string {
	if t.Type != "mrkdwn" {
		return t.Text
	}
	return shownEntity.Replace(shownMention.ReplaceAllString(shownDate.ReplaceAllString(t.Text, "$1"), "$1"))
}

// Follow prints each message and each edit as it appears, with replies
// indented, until ctx ends. It prints what is left before it returns.
func (s *Slack) Follow(ctx context.Context, w io.Writer) {
	printed := map[string]string{}
	for {
		ended := ctx.Err() != nil
		for _, m := range s.filter(func(*Message) bool { return true }) {
			text := m.String()
			if printed[m.TS] == text {
				continue
			}
			first, rest := "┃ ", "┃ "
			if m.ThreadTS != "" {
				first, rest = "    ↳ ", "      "
			} else if printed[m.TS] != "" {
				first = "┃ (edited) "
			}
			printed[m.TS] = text
			_, _ = fmt.Fprintf(w, "%s%s\n\n", first, strings.ReplaceAll(text, "\n", "\n"+rest))
		}
		if ended {
			return
		}
		time.Sleep(pollEvery)
	}
}

const (
	pollEvery = 20 * time.Millisecond
	patience  = time.Minute
)

// Await polls list until one message shows all the given texts, and returns
// it. It fails the test after a minute.
func Await(t testing.TB, list func() []Message, texts ...string) Message {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery) {
		messages := list()
		for _, m := range messages {
			if m.Shows(texts...) {
				return m
			}
		}
		if time.Now().After(deadline) {
			t.Fatalf("no Slack message shows %q; there are:\n%q", texts, messages)
		}
	}
}

// Shows reports whether a reader sees all the given texts in the message.
func (m Message) Shows(texts ...string) bool {
	shown := m.String()
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			return false
		}
	}
	return true
}

// AwaitRoot waits for a message outside threads that shows all the texts.
func (s *Slack) AwaitRoot(t testing.TB, channel string, texts ...string) Message {
	t.Helper()
	return Await(t, func() []Message { return s.Roots(channel) }, texts...)
}

// AwaitReply waits for a message in root's thread that shows all the texts.
func (s *Slack) AwaitReply(t testing.TB, root Message, texts ...string) Message {
	t.Helper()
	return Await(t, func() []Message { return s.Thread(root) }, texts...)
}
