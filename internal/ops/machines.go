package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/store"
)

// withMachines makes a scale-up create each host's machine first, if the pool has a task for that.
func (o *Ops) withMachines(ctx context.Context, pool *cluster.Pool, ord *order) (err error) {
	if pool.Provision == "" {
		return nil
	}
	if ord.plan.Provision, err = o.errand(ctx, pool, pool.Provision, ord); err != nil {
		return err
	}
	if ord.plan.Release, err = o.errand(ctx, pool, pool.Release, ord); err != nil {
		return err
	}
	ord.text, err = editTask(ord.text, func(t taskYAML) error {
		return t.insert("executionList", t.position("Node", "Preflight"), newStage("provision", "Pool", "Provision"))
	})
	return err
}

// withRelease makes a scale-down destroy each host's machine at the end, if the
// pool has a task for that. An adopted machine is not muster's to destroy.
func (o *Ops) withRelease(ctx context.Context, pool *cluster.Pool, leaving []cluster.Entry, ord *order) (err error) {
	var adopted []string
	made := &yaml.Node{Kind: yaml.SequenceNode}
	for _, e := range leaving {
		if e.Host.Node.Adopted {
			adopted = append(adopted, e.Host.Hostname)
		} else {
			made.Content = append(made.Content, &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: e.Host.Hostname})
		}
	}
	if len(adopted) > 0 && pool.Release != "" {
		ord.plan.Notes = append(ord.plan.Notes, "Not released, having been adopted: "+hostlist.Fold(adopted))
	}
	if len(made.Content) == 0 {
		return nil
	}
	if ord.plan.Release, err = o.errand(ctx, pool, pool.Release, ord); err != nil || ord.plan.Release == nil {
		return err
	}
	release := newStage("release", "Pool", "Release")
	child(child(release, "stage", nil), "hosts", made)
	ord.text, err = editTask(ord.text, func(t taskYAML) error {
		return t.insert("executionList", len(t.list("executionList")), release)
	})
	return err
}

// errand plans a pool's own task. If that needs an approval, the order gets it instead.
func (o *Ops) errand(ctx context.Context, pool *cluster.Pool, name string, ord *order) (*store.Errand, error) {
	if name == "" {
		return nil, nil
	}
	source, err := o.storedSource(ctx, name)
	if err != nil {
		return nil, err
	}
	run, plan, err := o.prepare(ctx, Automation("pool", pool.Name), order{name: name, source: source, quiet: true})
	if err != nil {
		return nil, fmt.Errorf("the pool's task %s: %w", name, err)
	}
	ord.plan.NeedsApproval = ord.plan.NeedsApproval || plan.NeedsApproval
	run.Locks, run.Approvals, run.Summary = "", nil, ""
	return &store.Errand{Run: run, Plan: plan}, nil
}

// taskYAML is a rendered task as a tree, in which stages can be added as they were written.
type taskYAML struct{ root *yaml.Node }

func readTask(text string) (taskYAML, error) {
	doc, err := strictyaml.Parse(text)
	if err != nil {
		return taskYAML{}, err
	}
	return taskYAML{doc.Root}, doc.Problems.Err()
}

func editTask(text string, edit func(taskYAML) error) (string, error) {
	t, err := readTask(text)
	if err == nil {
		err = edit(t)
	}
	if err != nil {
		return "", err
	}
	edited, err := yaml.Marshal(t.root)
	return string(edited), err
}

// child returns the value of a key, which it first sets to blank if it is missing and blank is not nil.
func child(mapping *yaml.Node, key string, blank *yaml.Node) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, key) {
			return mapping.Content[i+1]
		}
	}
	if blank == nil {
		return &yaml.Node{}
	}
	mapping.Content = append(mapping.Content, scalar(key), blank)
	return blank
}

func scalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func newStage(name, mode, kind string) *yaml.Node {
	stage := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("name"), scalar(name), scalar("mode"), scalar(mode), scalar("type"), scalar(kind)}}
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("stage"), stage}}
}

// list returns the items of executionList or onFailure.
func (t taskYAML) list(key string) []*yaml.Node { return child(t.root, key, nil).Content }

// position returns the place in executionList of the first stage of a kind, or -1.
func (t taskYAML) position(mode, kind string) int {
	return slices.IndexFunc(t.list("executionList"), func(item *yaml.Node) bool {
		stage := child(item, "stage", nil)
		return strings.EqualFold(child(stage, "mode", nil).Value, mode) && strings.EqualFold(child(stage, "type", nil).Value, kind)
	})
}

func (t taskYAML) insert(key string, at int, items ...*yaml.Node) error {
	if len(items) == 0 {
		return nil
	}
	list := child(t.root, key, &yaml.Node{Kind: yaml.SequenceNode})
	if at < 0 || list.Kind != yaml.SequenceNode {
		return refusal.Invalid.Errorf("The pool's task must spell out its %s and each stage's mode and type, without YAML aliases.", key)
	}
	list.Content = slices.Insert(list.Content, at, items...)
	return nil
}

func (t taskYAML) set(key, value string) { *child(t.root, key, &yaml.Node{}) = *scalar(value) }
