package slackdouble

import (
	"net/url"
	"slices"
	"strings"
)

// DirectChannel is the ID of the bot's own conversation with a user.
func DirectChannel(user string) string { return "D" + user }

// reach returns Slack's error for posting in a channel, or "".
func (s *Slack) reach(id string, publicScopeCounts bool) string {
	c, ok := s.channels[id]
	switch {
	case !ok, c.Private && !c.Member:
		return "channel_not_found"
	case c.Archived:
		return "is_archived"
	case c.Member, publicScopeCounts && slices.Contains(s.scopes, "chat:write.public"):
		return ""
	}
	return "not_in_channel"
}

func (s *Slack) add(m *Message) {
	m.TS = s.nextID("1700000000.")
	s.messages = append(s.messages, m)
}

func (s *Slack) find(channel, ts string) *Message {
	for _, m := range s.messages {
		if m.TS == ts && m.Channel == channel {
			return m
		}
	}
	return nil
}

// content reads and checks what a chat call wants shown.
func (s *Slack) content(args url.Values) (m Message, code string) {
	m.Text = args.Get("text")
	if args.Get("link_names") != "" || args.Get("parse") == "full" {
		s.violate("link_names or parse=full turns plain names into pings")
	}
	m.Blocks, code = s.checkMessage(m.Text, []byte(args.Get("blocks")))
	return m, code
}

func (s *Slack) postMessage(args url.Values) answer {
	channel := args.Get("channel")
	if strings.HasPrefix(channel, "U") || strings.HasPrefix(channel, "W") {
		channel = DirectChannel(channel)
		s.channels[channel] = Conversation{Private: true, Member: true}
	}
	if code := s.reach(channel, true); code != "" {
		return refuse(code)
	}
	m, code := s.content(args)
	if code != "" {
		return refuse(code)
	}
	if args.Get("unfurl_links") != "false" || args.Get("unfurl_media") != "false" {
		s.violate("a post leaves unfurling on, so Slack would fetch any URL in it")
	}
	m.Channel, m.ThreadTS = channel, args.Get("thread_ts")
	if m.ThreadTS != "" {
		switch root := s.find(channel, m.ThreadTS); {
		case root == nil:
			return refuse("cannot_reply_to_message")
		case root.ThreadTS != "":
			s.violate("thread_ts names a reply, not the root")
		}
	}
	s.add(&m)
	return answer{Channel: channel, TS: m.TS}
}

func (s *Slack) postEphemeral(args url.Values) answer {
	if code := s.reach(args.Get("channel"), true); code != "" {
		return refuse(code)
	}
	if _, code := s.content(args); code != "" {
		return refuse(code)
	}
	return answer{}
}

func (s *Slack) deleteMessage(args url.Values) answer {
	m := s.find(args.Get("channel"), args.Get("ts"))
	if m == nil {
		return refuse("message_not_found")
	}
	s.messages = slices.DeleteFunc(s.messages, func(other *Message) bool { return other == m })
	return answer{Channel: m.Channel, TS: m.TS}
}

func (s *Slack) updateMessage(args url.Values) answer {
	channel := args.Get("channel")
	switch s.reach(channel, true) {
	case "channel_not_found":
		return refuse("channel_not_found")
	case "is_archived":
		return refuse("is_inactive")
	case "not_in_channel":
		return refuse("cant_update_message")
	}
	old := s.find(channel, args.Get("ts"))
	if old == nil {
		return refuse("message_not_found")
	}
	m, code := s.content(args)
	if code != "" {
		return refuse(code)
	}
	old.Text, old.Blocks = m.Text, m.Blocks
	old.Edits++
	return answer{Channel: channel, TS: old.TS}
}

// Delete removes a message and its thread, as a workspace admin might.
func (s *Slack) Delete(root Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages = slices.DeleteFunc(s.messages, func(m *Message) bool { return m.TS == root.TS || m.ThreadTS == root.TS })
}

// Roots returns a channel's messages outside threads, oldest first.
func (s *Slack) Roots(channel string) []Message {
	return s.filter(func(m *Message) bool { return m.Channel == channel && m.ThreadTS == "" })
}

// Thread returns the replies to a message, oldest first.
func (s *Slack) Thread(root Message) []Message {
	return s.filter(func(m *Message) bool { return m.ThreadTS == root.TS })
}

func (s *Slack) filter(keep func(*Message) bool) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []Message
	for _, m := range s.messages {
		if keep(m) {
			kept = append(kept, *m)
		}
	}
	return kept
}
