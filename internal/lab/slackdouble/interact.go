package slackdouble

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"
)

type identified struct {
	ID string `json:"id"`
}

type interaction struct {
	Type        string      `json:"type"`
	User        identified  `json:"user"`
	Team        identified  `json:"team"`
	TriggerID   string      `json:"trigger_id"`
	Channel     *identified `json:"channel,omitempty"`
	ResponseURL string      `json:"response_url,omitempty"`
	Container   *container  `json:"container,omitempty"`
	Actions     []action    `json:"actions,omitempty"`
	View        *submission `json:"view,omitempty"`
}

type container struct {
	Type      string `json:"type"`
	MessageTS string `json:"message_ts"`
	ChannelID string `json:"channel_id"`
	Ephemeral bool   `json:"is_ephemeral"`
}

type action struct {
	Type     string `json:"type"`
	BlockID  string `json:"block_id"`
	ActionID string `json:"action_id"`
	Value    string `json:"value"`
}

type submission struct {
	ID              string `json:"id"`
	CallbackID      string `json:"callback_id"`
	PrivateMetadata string `json:"private_metadata"`
	State           struct {
		Values map[string]map[string]entry `json:"values"`
	} `json:"state"`
}

type entry struct {
	Type     string  `json:"type"`
	Value    string  `json:"value,omitempty"`
	Selected *Option `json:"selected_option,omitempty"`
}

func (x *Exchange) interact(i interaction) error {
	i.User, i.Team, i.TriggerID = identified{x.user}, identified{Team}, x.trigger
	payload, err := json.Marshal(i)
	if err != nil {
		return err
	}
	x.request = request{"/slack/interactions", url.Values{"payload": {string(payload)}}.Encode(), "interactive", payload}
	return x.Replay()
}

// Click presses the button with this label. The message may be an old copy,
// as on a phone that has not caught up.
func (s *Slack) Click(user string, m Message, label string) (*Exchange, error) {
	for _, b := range m.Blocks {
		for _, e := range b.Elements {
			if e.Type != "button" || e.Text.Text != label {
				continue
			}
			x := s.newExchange(user, m.Channel)
			s.mu.Lock()
			x.clicked = &m
			s.mu.Unlock()
			return x, x.interact(interaction{
				Type:        "block_actions",
				Channel:     &identified{m.Channel},
				ResponseURL: x.responseURL(),
				Container:   &container{"message", m.TS, m.Channel, m.TS == ""},
				Actions:     []action{{"button", "generated", e.ActionID, e.Value}},
			})
		}
	}
	return nil, fmt.Errorf("no button %q among %q", label, m.Buttons())
}

// Form is a modal view.
type Form struct {
	Type            string  `json:"type"`
	Title           *Text   `json:"title"`
	Submit          *Text   `json:"submit"`
	Blocks          []Block `json:"blocks"`
	CallbackID      string  `json:"callback_id"`
	PrivateMetadata string  `json:"private_metadata"`

	id string
}

func (s *Slack) openView(args url.Values) answer {
	x := s.exchanges[args.Get("trigger_id")]
	switch {
	case x == nil:
		return refuse("invalid_trigger_id")
	case x.triggerUsed:
		return refuse("trigger_exchanged")
	case time.Since(x.began) > answerWithin:
		return refuse("trigger_expired")
	}
	x.triggerUsed = true
	if err := x.show([]byte(args.Get("view"))); err != nil {
		return refuse("invalid_arguments")
	}
	return answer{}
}

// show checks a view and puts it in front of the user.
func (x *Exchange) show(raw []byte) error {
	s := x.slack
	form := &Form{id: s.nextID("V")}
	err := json.Unmarshal(raw, form)
	err = errors.Join(err, s.checkText("title", form.Title, 24, false), s.checkBlocks(form.Blocks, 100),
		within("private_metadata", len(form.PrivateMetadata), 0, 3000), within("callback_id", len(form.CallbackID), 0, 255))
	if slices.ContainsFunc(form.Blocks, func(b Block) bool { return b.Type == "input" }) {
		err = errors.Join(err, s.checkText("submit", form.Submit, 24, false))
	}
	if err != nil {
		s.violate("invalid view: %v", err)
		return err
	}
	x.form = form
	return nil
}

// Form returns the form that the app opened in answer, or nil.
func (x *Exchange) Form() *Form {
	x.slack.mu.Lock()
	defer x.slack.mu.Unlock()
	return x.form
}

// FormErrors returns what the app held against a submission, by block ID.
func (x *Exchange) FormErrors() map[string]string {
	x.slack.mu.Lock()
	defer x.slack.mu.Unlock()
	return x.formErrors
}

// Submit fills in the open form, by field label, and sends it. Fields that are
// left out keep their initial values.
func (x *Exchange) Submit(values map[string]string) (*Exchange, error) {
	form := x.Form()
	if form == nil {
		return nil, fmt.Errorf("no form is open; the replies are %q", x.Replies())
	}
	view := &submission{ID: form.id, CallbackID: form.CallbackID, PrivateMetadata: form.PrivateMetadata}
	view.State.Values = map[string]map[string]entry{}
	used := 0
	for _, b := range form.Blocks {
		if b.Type != "input" {
			continue
		}
		filled := entry{Type: b.Element.Type, Value: b.Element.InitialValue, Selected: b.Element.InitialOption}
		if value, ok := values[b.Label.Text]; ok {
			used++
			if filled.Type != "static_select" {
				filled.Value = value
			} else if i := slices.IndexFunc(b.Element.Options, func(o Option) bool { return o.Text.Text == value }); i >= 0 {
				filled.Selected = &b.Element.Options[i]
			} else {
				return nil, fmt.Errorf("the menu %q does not offer %q", b.Label.Text, value)
			}
		}
		if !b.Optional && filled.Value == "" && filled.Selected == nil {
			return nil, fmt.Errorf("the field %q is required", b.Label.Text)
		}
		view.State.Values[b.BlockID] = map[string]entry{b.Element.ActionID: filled}
	}
	if used != len(values) {
		return nil, fmt.Errorf("the form lacks a field for some of %q", values)
	}
	next := x.slack.newExchange(x.user, x.channel)
	return next, next.interact(interaction{Type: "view_submission", View: view})
}
