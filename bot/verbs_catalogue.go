package bot

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// hostsInDetail is the most hosts that are listed one to a line.
const hostsInDetail = 20

func (b *Bot) catalogueVerbs() []verb {
	return []verb{
		{name: "hosts", usage: "[GROUP | HOSTS | LABEL=VALUE]", example: "gpu", about: "list hosts", effect: readsOnly, words: 1, literal: true, do: b.hosts},
		{name: "tasks", about: "list the stored tasks and their inputs", effect: readsOnly, do: b.tasks},
		{name: "rebuilt", usage: "HOST [FINGERPRINT]", example: "gpu03", about: "trust a reinstalled host's new SSH and Salt keys", words: 2, do: b.rebuilt},
	}
}

// hostsListed keeps the answer quick on a very large site.
const hostsListed = 2000

func (b *Bot) hosts(ctx context.Context, c command) (message, error) {
	page, err := b.ops.ListHostBriefs(ctx, c.caller, ops.HostListRequest{Target: c.word(0), Limit: hostsListed})
	m := say(count(len(page.Items), "host"))
	if page.Next != "" {
		m.footer = "There are more. Name a group to see the rest."
	}
	if len(page.Items) <= hostsInDetail {
		slices.SortFunc(page.Items, func(x, y store.HostBrief) int { return hostlist.Compare(x.Hostname, y.Hostname) })
		var rows [][]string
		for _, host := range page.Items {
			rows = append(rows, []string{host.Hostname, host.Address, strings.Join(host.Groups, ",")})
		}
		m.sections = append(m.sections, table(rows))
		return m, err
	}
	byGroups := map[string][]string{}
	for _, host := range page.Items {
		groups := strings.Join(host.Groups, ",")
		byGroups[groups] = append(byGroups[groups], host.Hostname)
	}
	var rows [][]string
	for _, groups := range slices.Sorted(maps.Keys(byGroups)) {
		rows = append(rows, []string{groups, string(count(len(byGroups[groups]), "host")), hostlist.Fold(byGroups[groups])})
	}
	m.sections = append(m.sections, table(rows))
	return m, err
}

func (b *Bot) tasks(ctx context.Context, c command) (message, error) {
	page, err := b.ops.ListTasks(ctx, c.caller, store.Paging{})
	var rows [][]string
	for _, t := range page.Items {
		var inputs []string
		for _, input := range t.Inputs {
			inputs = append(inputs, input.Name+"="+input.Default)
		}
		rows = append(rows, []string{t.Name, joinWords(inputs), t.Description})
	}
	m := say(count(len(rows), "task"), table(rows))
	if page.Next != "" {
		m.footer = "There are more. The command line lists them all."
	}
	return m, err
}

func (b *Bot) rebuilt(ctx context.Context, c command) (message, error) {
	result, err := b.ops.HostRebuilt(ctx, c.caller, ops.TrustRequest{Name: c.word(0), Fingerprint: c.word(1)})
	return say(escape(result.Summary)), err
}
