package bot

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"
)

// Slack's limits on a form.
const (
	maxTitle       = 24
	maxChoices     = 100
	maxChoiceValue = 150
	maxFields      = 90
	// maxFormSize keeps a form within a Socket Mode acknowledgement.
	maxFormSize = 19 << 10
)

// form collects the rest of a command. Submitting it is the same as typing.
type form struct {
	title, submit string
	// command is the words that the fields are added to.
	command []string
	fields  []field
}

type field struct {
	// key makes the field an option. Without one it gives plain words.
	key         string
	label, hint string
	initial     string
	optional    bool
	// choices makes it a menu, if Slack can show them all.
	choices []string
}

// formState travels with a form, since a submission names no channel.
type formState struct {
	Command     []string `json:"command"`
	Channel     string   `json:"channel"`
	ResponseURL string   `json:"responseURL"`
}

const fieldAction = "value"

func (f *form) view(r *request) *slack.ModalViewRequest {
	view := &slack.ModalViewRequest{
		Type: slack.VTModal, Title: plainText(f.title, maxTitle), Submit: plainText(f.submit, maxTitle),
		PrivateMetadata: encode(formState{f.command, r.channel, r.responseURL}),
	}
	for i, field := range f.fields {
		// The ID keeps the field's place and key; a submission's values have no order.
		block := slack.NewInputBlock(strconv.Itoa(100+i)+":"+field.key, plainText(field.label, 200), nil, field.element())
		if block.Optional = field.optional; strings.TrimSpace(field.hint) != "" {
			block.Hint = plainText(field.hint, 300)
		}
		view.Blocks.BlockSet = append(view.Blocks.BlockSet, block)
	}
	return view
}

func (f field) element() slack.BlockElement {
	unfit := func(choice string) bool { return printable(choice) == "" || len(choice) > maxChoiceValue }
	if len(f.choices) == 0 || len(f.choices) > maxChoices || slices.ContainsFunc(f.choices, unfit) {
		return slack.NewPlainTextInputBlockElement(nil, fieldAction).WithInitialValue(f.initial)
	}
	menu := slack.NewOptionsSelectBlockElement(slack.OptTypeStatic, nil, fieldAction)
	for _, choice := range f.choices {
		option := slack.NewOptionBlockObject(choice, plainText(choice, maxLabel), nil)
		if menu.Options = append(menu.Options, option); choice == f.initial || len(f.choices) == 1 && !f.optional {
			menu.InitialOption = option
		}
	}
	return menu
}

// openForm opens a reply's form, and returns what is then left to say.
func (b *Bot) openForm(ctx context.Context, r *request, reply message) message {
	if reply.form == nil {
		return reply
	}
	view := reply.form.view(r)
	if len(reply.form.fields) > maxFields || len(encode(view)) > maxFormSize {
		reply.form = nil
		return reply
	}
	if r.inForm {
		return reply
	}
	if _, err := b.client.OpenViewContext(ctx, r.trigger, *view); err != nil {
		b.log.Warn("cannot open a form in Slack", "error", err)
		return reply
	}
	return message{}
}

func (b *Bot) onSubmission(i slack.InteractionCallback) json.RawMessage {
	var state formState
	if json.Unmarshal([]byte(i.View.PrivateMetadata), &state) != nil || i.View.State == nil {
		return nil
	}
	r := &request{user: i.User.ID, channel: state.Channel, trigger: i.TriggerID, responseURL: state.ResponseURL, words: state.Command, inForm: true}
	blocks := slices.Sorted(maps.Keys(i.View.State.Values))
	for _, id := range blocks {
		entered := i.View.State.Values[id][fieldAction]
		value := cmp.Or(entered.SelectedOption.Value, strings.TrimSpace(plainKeys(entered.Value)))
		switch _, key, _ := strings.Cut(id, ":"); {
		case value == "":
		case key != "":
			r.words = append(r.words, key+"="+value)
		case entered.SelectedOption.Value != "":
			r.words = append(r.words, value)
		default:
			r.words = append(r.words, strings.Fields(value)...)
		}
	}
	switch reply := b.answer(r); {
	case reply.form != nil:
		return json.RawMessage(encode(slack.NewUpdateViewSubmissionResponse(reply.form.view(r))))
	case reply.mistake != "" && len(blocks) > 0:
		// The form stays open with what was entered.
		return json.RawMessage(encode(slack.NewErrorsViewSubmissionResponse(map[string]string{blocks[len(blocks)-1]: shorten(reply.mistake, 1000)})))
	default:
		b.spawn(func() { b.tell(r, reply) })
		return nil
	}
}
