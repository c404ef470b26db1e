package stages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/kube"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// scaleSet changes the replicas of the run's pool and waits for the operator to follow.
type scaleSet struct {
	// By is how many replicas more or, if negative, fewer.
	By   int `yaml:"by"`
	site *Site
}

// resizing is stored before the set is changed.
type resizing struct {
	From, To int
	// Serving is how many pods served users before. Troubled names those that did
	// not: they neither hold up the run nor stand in for a new pod if they recover.
	Serving  int
	Troubled []string
	Applied  bool
}

// resizeMemo is shared, so that a retry waits for the same size and does not add to it.
const resizeMemo = runner.Memo[*resizing]("resize")

func (s *scaleSet) Validate() error {
	if s.By == 0 {
		return errors.New("by is 0; give how many replicas to add or, with a minus, to remove")
	}
	return nil
}

func (s *scaleSet) Describe() string {
	return fmt.Sprintf("change the replicas by %+d and wait for the pods", s.By)
}

func (s *scaleSet) Traits() runner.Traits {
	return runner.Traits{Idempotent: true, BuiltIn: true, Timeout: runner.NoTimeout}
}

// Resize returns the replicas after a change, or refuses one that leaves the pool's limits.
func Resize(name string, pool config.Pool, replicas, by int) (int, error) {
	switch to := replicas + by; {
	case by < 0 && to < pool.Min:
		return 0, refusal.Conflict.Errorf("The pool %s has %d replicas and its min is %d, so %d can go and you asked for %d. Ask for fewer.", name, replicas, pool.Min, max(0, replicas-pool.Min), -by)
	case by > 0 && pool.Max > 0 && to > pool.Max:
		return 0, refusal.Conflict.Errorf("The pool %s has %d replicas and its max is %d, so there is room for %d and you asked for %d. Ask for fewer, or raise max.", name, replicas, pool.Max, max(0, pool.Max-replicas), by)
	default:
		return to, nil
	}
}

func (s *scaleSet) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	note, err := s.resize(ctx, step)
	if change, _ := resizeMemo.Load(step); change != nil && refusal.Is(err, refusal.Unavailable) && !store.IsOutage(err) {
		err = patiently(step, time.Minute, err.Error())
	}
	if wait, waiting := errors.AsType[*notYet](err); waiting {
		return runner.CheckAgainIn(wait.pause, wait.what)
	}
	return outcomeOf(note, err)
}

func (s *scaleSet) resize(ctx context.Context, step *runner.Step) (string, error) {
	set, err := s.site.Set(ctx, step.Run.Pool)
	if err != nil {
		return "", err
	}
	change, err := resizeMemo.Load(step)
	if err == nil && change == nil {
		change, err = s.plan(ctx, step, set)
	} else if err == nil && !change.Applied {
		// The plan may be from long ago, before an outage or a retry.
		_, err = set.Scalable(ctx, s.By < 0)
	}
	if err != nil {
		return "", err
	}
	if !change.Applied {
		if err := set.Scale(ctx, change.From, change.To); err != nil {
			return "", err
		}
		change.Applied = true
		if err := resizeMemo.Save(ctx, step, change); err != nil {
			return "", err
		}
	}
	pods, err := set.Pods(ctx, change.To)
	if err != nil {
		return "", err
	}
	if awaited := change.awaited(pods); awaited != "" {
		return "", patiently(step, 30*time.Second, awaited)
	}
	return fmt.Sprintf("%s went from %d to %d replicas", set, change.From, change.To), nil
}

func (s *scaleSet) plan(ctx context.Context, step *runner.Step, set *kube.Set) (*resizing, error) {
	from, err := set.Scalable(ctx, s.By < 0)
	if err != nil {
		return nil, err
	}
	to, err := Resize(step.Run.Pool, s.site.Config.Pools[step.Run.Pool], from, s.By)
	if err != nil {
		return nil, err
	}
	pods, err := set.Pods(ctx, from)
	if err != nil {
		return nil, err
	}
	change := &resizing{From: from, To: to, Serving: min(from, serving(pods))}
	for _, pod := range pods {
		// A surplus pod that is on its way out may come back as one of the new ones.
		if pod.Trouble != "" && (len(pods) <= from || !pod.Leaving && len(change.Troubled) < from-change.Serving) {
			change.Troubled = append(change.Troubled, pod.Name)
		}
	}
	return change, resizeMemo.Save(ctx, step, change)
}

func serving(pods []kube.Pod) int {
	return len(slices.DeleteFunc(slices.Clone(pods), func(p kube.Pod) bool { return p.Trouble != "" }))
}

// awaited says what is still missing, or is empty.
func (r *resizing) awaited(pods []kube.Pod) string {
	byTrouble := map[string][]string{}
	var leaving []string
	counted := 0
	for _, pod := range pods {
		if pod.Trouble != "" {
			byTrouble[pod.Trouble] = append(byTrouble[pod.Trouble], pod.Name)
		} else if !slices.Contains(r.Troubled, pod.Name) {
			counted++
		}
		if pod.Leaving {
			leaving = append(leaving, pod.Node)
		}
	}
	switch {
	case r.To < r.From && len(pods) <= r.To, r.To > r.From && len(pods) >= r.To && counted >= r.Serving+r.To-r.From:
		return ""
	case r.To < r.From && len(leaving) > 0:
		return "still draining " + hostlist.Fold(leaving)
	case r.To < r.From:
		return fmt.Sprintf("waiting for the operator to drain %d of %d pods", len(pods)-r.To, len(pods))
	}
	parts := []string{fmt.Sprintf("%d of %d pods serve, and the replicas stay at %[2]d", serving(pods), r.To)}
	for _, trouble := range slices.Sorted(maps.Keys(byTrouble)) {
		parts = append(parts, hostlist.Fold(byTrouble[trouble])+": "+trouble)
	}
	return strings.Join(parts, "; ")
}

// Undo gives back the replicas of a cancelled scale-down. A scale-up is not
// rolled back, since the pods that did start may have jobs.
func (s *scaleSet) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	change, err := resizeMemo.Load(step)
	if err != nil || change == nil {
		return outcomeOf("", err)
	}
	set, err := s.site.Set(ctx, step.Run.Pool)
	if err == nil {
		err = set.Scale(ctx, change.To, change.From)
	}
	return outcomeOf(fmt.Sprintf("back at %d replicas", change.From), err)
}
