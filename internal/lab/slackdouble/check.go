package slackdouble

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Text is a Block Kit text object.
type Text struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

// UnmarshalJSON also takes a bare string, which is what a context element has
// under the key where a button has an object.
func (t *Text) UnmarshalJSON(raw []byte) error {
	if bytes.HasPrefix(raw, []byte(`"`)) {
		return json.Unmarshal(raw, &t.Text)
	}
	type object Text
	return json.Unmarshal(raw, (*object)(t))
}

const (
	maxText = 4000
	// maxAllBlocks is the lowest size at which users report an undocumented cap.
	maxAllBlocks = 11300
)

// checkMessage returns the parsed blocks, or Slack's error for the content.
func (s *Slack) checkMessage(text string, rawBlocks []byte) (blocks []Block, code string) {
	var err error
	if len(rawBlocks) > 0 {
		err = json.Unmarshal(rawBlocks, &blocks)
	}
	switch err = errors.Join(err, s.checkBlocks(blocks, 50)); {
	case err != nil:
		code = "invalid_blocks"
	case text == "" && len(blocks) == 0:
		code = "no_text"
	case len(text) > maxText:
		code = "msg_too_long"
	case len(rawBlocks) > maxAllBlocks:
		code = "msg_blocks_too_long"
	}
	if code != "" {
		s.violate("%s (%v) in %.80q", code, err, text)
	}
	s.checkMarkup(text, true)
	return blocks, code
}

func within(what string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("%s: %d is outside %d to %d", what, n, least, most)
	}
	return nil
}

func (s *Slack) checkText(what string, t *Text, most int, markupAllowed bool) error {
	switch {
	case t == nil:
		return fmt.Errorf("%s is missing", what)
	case t.Type == "mrkdwn" && markupAllowed:
		s.checkMarkup(t.Text, t.Verbatim)
	case t.Type != "plain_text":
		return fmt.Errorf("%s has type %q", what, t.Type)
	}
	return within(what, utf8.RuneCountInString(t.Text), 1, most)
}

func (s *Slack) checkBlocks(blocks []Block, most int) error {
	errs := []error{within("blocks", len(blocks), 0, most)}
	blockIDs := map[string]bool{}
	for _, b := range blocks {
		if b.BlockID != "" && blockIDs[b.BlockID] {
			errs = append(errs, fmt.Errorf("block_id %q is used twice", b.BlockID))
		}
		blockIDs[b.BlockID] = true
		errs = append(errs, within("block_id", len(b.BlockID), 0, 255), s.checkBlock(b))
	}
	return errors.Join(errs...)
}

func (s *Slack) checkBlock(b Block) error {
	var errs []error
	switch b.Type {
	case "divider":
	case "header":
		return s.checkText("header", b.Text, 150, false)
	case "section":
		if b.Text != nil || len(b.Fields) == 0 {
			errs = append(errs, s.checkText("section text", b.Text, 3000, true))
		}
		errs = append(errs, within("fields", len(b.Fields), 0, 10))
		for _, field := range b.Fields {
			errs = append(errs, s.checkText("field", &field, 2000, true))
		}
	case "context":
		errs = append(errs, within("context elements", len(b.Elements), 1, 10))
		for _, e := range b.Elements {
			errs = append(errs, s.checkText("context text", &Text{e.Type, e.Text.Text, e.Verbatim}, 3000, true))
		}
	case "actions":
		errs = append(errs, within("actions", len(b.Elements), 1, 25))
		actionIDs := map[string]bool{}
		for _, e := range b.Elements {
			if actionIDs[e.ActionID] {
				errs = append(errs, fmt.Errorf("action_id %q is used twice", e.ActionID))
			}
			actionIDs[e.ActionID] = true
			errs = append(errs, s.checkElement(e))
		}
	case "input":
		if b.Element == nil {
			return errors.New("input block has no element")
		}
		errs = append(errs, s.checkText("label", b.Label, 2000, false), s.checkElement(*b.Element))
		if b.Hint != nil {
			errs = append(errs, s.checkText("hint", b.Hint, 2000, false))
		}
	default:
		return fmt.Errorf("block type %q is not one the double knows", b.Type)
	}
	return errors.Join(errs...)
}

func (s *Slack) checkElement(e Element) error {
	errs := []error{within("action_id", len(e.ActionID), 0, 255)}
	switch e.Type {
	case "plain_text_input":
	case "button":
		errs = append(errs, s.checkText("button label", &e.Text, 75, false),
			within("button value", len(e.Value), 0, 2000), within("button url", len(e.URL), 0, 3000))
		if c := e.Confirm; c != nil {
			errs = append(errs, s.checkText("confirm title", &c.Title, 100, false), s.checkText("confirm text", &c.Text, 300, true),
				s.checkText("confirm button", &c.Confirm, 30, false), s.checkText("deny button", &c.Deny, 30, false))
		}
	case "static_select":
		errs = append(errs, within("options", len(e.Options), 1, 100))
		for _, o := range e.Options {
			errs = append(errs, s.checkText("option text", &o.Text, 75, false), within("option value", len(o.Value), 1, 150))
		}
	default:
		return fmt.Errorf("element type %q is not one the double knows", e.Type)
	}
	return errors.Join(errs...)
}

var (
	control = regexp.MustCompile(`<[^<>]*>`)
	// harmless matches the controls an app has reason to send. Mentions of
	// users are among them, unless the user is Bystander.
	harmless = regexp.MustCompile(`^<(@[UW][A-Z0-9]+|#[CGD][A-Z0-9]+|!date\^\d+\^[^^|]+\|[^|]+)>$`)
	bareName = regexp.MustCompile(`(^|\W)@\w`)
)

// Bystander is a user whom the app never has reason to mention. Tests plant
// the ID in outside text.
const Bystander = "U0BYSTANDER"

// checkMarkup records whatever in mrkdwn would ping or hide a link's target.
func (s *Slack) checkMarkup(text string, verbatim bool) {
	for _, c := range control.FindAllString(text, -1) {
		ownLink := s.appURL != "" && strings.HasPrefix(c, "<"+s.appURL+"/")
		if !ownLink && (!harmless.MatchString(c) || strings.Contains(c, Bystander)) {
			s.violate("%s would ping or forge a link in %.200q", c, text)
		}
	}
	if !verbatim && bareName.MatchString(control.ReplaceAllString(text, "")) {
		s.violate("a bare @name would ping, because verbatim is off, in %.200q", text)
	}
	if strings.Count(text, "```")%2 == 1 {
		s.violate("a code block is left open or broken out of in %.200q", text)
	}
}
