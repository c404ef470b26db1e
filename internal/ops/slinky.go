package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/kube"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/runner/stages"
	"github.com/muster-ops/muster/store"
)

const (
	growSetTask = `executionList:
  - stage: {name: scale, mode: Slinky, type: Scale, timeout: %s, describe: {by: %d}}
`
	shrinkSetTask = `rollback: true
executionList:
  - stage: {name: scale, mode: Slinky, type: Scale, describe: {by: -%d}}
`
)

func (o *Ops) isSet(pool string) bool { return o.config.Pools[pool].Slinky != nil }

// scaleSet is ScaleUp and ScaleDown for a pool that is a Slinky set. What
// Kubernetes rules out at once is refused; the run checks again.
func (o *Ops) scaleSet(ctx context.Context, c Caller, verb string, r ScaleRequest) (store.Run, error) {
	ord, err := o.setOrder(ctx, c, verb, r)
	return o.launchChoosing(ctx, c, onceFor(c, r.IdempotencyKey, r, verb, r.Pool), act{verb: "pool." + verb, object: r.Pool}, func() (order, error) { return ord, err })
}

func (o *Ops) setOrder(ctx context.Context, c Caller, verb string, r ScaleRequest) (order, error) {
	pool := o.config.Pools[r.Pool]
	ord := order{name: verb, pool: r.Pool, hosts: []string{PoolTarget(r.Pool)}, plan: store.Plan{BuiltIn: true, Success: "set scaled", NeedsApproval: pool.Approval}}
	if err := o.mayRun(ctx, c, verb, ord.hosts); err != nil {
		return ord, err
	}
	by, err := r.count()
	if err != nil {
		return ord, err
	}
	if by == 0 || r.For != "" || r.Force {
		return ord, refusal.Invalid.Errorf("The pool %s is a Slinky set, whose operator chooses the pods. Give a count and nothing else.", r.Pool)
	}
	if ord.text = fmt.Sprintf(growSetTask, pool.Slinky.Patience(), by); verb == scaleDownTask {
		ord.text, by = fmt.Sprintf(shrinkSetTask, by), -by
	}
	briefly, cancel := context.WithTimeout(ctx, censusWithin)
	defer cancel()
	var from int
	set, err := o.site.Set(briefly, r.Pool)
	if err == nil {
		from, err = set.Scalable(briefly, by < 0)
	}
	if refusal.Is(err, refusal.Unavailable) {
		return ord, nil
	} else if err != nil {
		return ord, err
	}
	to, err := stages.Resize(r.Pool, pool, from, by)
	ord.plan.Notes = []string{fmt.Sprintf("%s has %d replicas now, which makes %d.", set, from, to)}
	return ord, err
}

// setInfos is the Slinky sets' lines in the list of pools.
func (o *Ops) setInfos(ctx context.Context) []PoolInfo {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(o.config.Pools)), func(name string) bool { return !o.isSet(name) })
	infos := make([]PoolInfo, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { infos[i] = o.setInfo(ctx, name) })
	}
	asking.Wait()
	return infos
}

func (o *Ops) setInfo(ctx context.Context, name string) PoolInfo {
	ctx, cancel := context.WithTimeout(ctx, censusWithin)
	defer cancel()
	pool := o.config.Pools[name]
	info := PoolInfo{Name: name, Cluster: cmp.Or(pool.Cluster, pool.Slinky.Kubernetes), Partition: pool.Partition, Group: pool.Group, Min: pool.Min, Max: pool.Max}
	pods, err := o.setPods(ctx, name)
	if err != nil {
		info.Problem = err.Error()
	}
	var serving, others []string
	for _, pod := range pods {
		if pod.Trouble == "" {
			serving = append(serving, pod.Node)
		} else {
			others = append(others, pod.Node)
		}
	}
	info.Nodes, info.NodeCount, info.Joining = hostlist.Fold(serving), len(serving), hostlist.Fold(others)
	return info
}

func (o *Ops) setPods(ctx context.Context, pool string) ([]kube.Pod, error) {
	set, err := o.site.Set(ctx, pool)
	if err != nil {
		return nil, err
	}
	replicas, err := set.Size(ctx)
	if err != nil {
		return nil, err
	}
	return set.Pods(ctx, replicas)
}

// SlinkyStatus is the operator's resources in one Kubernetes cluster.
type SlinkyStatus struct {
	Kubernetes string          `json:"kubernetes"`
	Namespace  string          `json:"namespace"`
	Version    string          `json:"version,omitempty"`
	Resources  []kube.Resource `json:"resources"`
	// Problem says why there are no resources to show.
	Problem string `json:"problem,omitempty"`
}

// SlinkyList is one status for each configured Kubernetes cluster.
type SlinkyList struct {
	Items []SlinkyStatus `json:"items"`
}

// Slinky lists the operator's resources of all six kinds, with their broken references.
func (o *Ops) Slinky(ctx context.Context, c Caller, _ None) (SlinkyList, error) {
	list := SlinkyList{Items: []SlinkyStatus{}}
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "slinky.list"}); err != nil {
		return list, err
	}
	for _, name := range slices.Sorted(maps.Keys(o.config.Kubernetes)) {
		status := SlinkyStatus{Kubernetes: name, Namespace: o.config.Kubernetes[name].SlinkyNamespace()}
		slinky, err := o.site.Slinky(ctx, name)
		if err == nil {
			status.Version = slinky.Version
			status.Resources, err = slinky.Resources(ctx)
		}
		if err != nil {
			status.Problem = err.Error()
		}
		list.Items = append(list.Items, status)
	}
	return list, nil
}

// Lines returns the list as plain text.
func (l SlinkyList) Lines() []string {
	if len(l.Items) == 0 {
		return []string{"No Kubernetes cluster is configured. Add one under kubernetes in the config."}
	}
	var lines []string
	for _, status := range l.Items {
		lines = append(lines, fmt.Sprintf("%s, namespace %s: %s", status.Kubernetes, status.Namespace, cmp.Or(status.Problem, status.Version)))
		for _, resource := range status.Resources {
			lines = append(lines, fmt.Sprintf("%s %s: %s", resource.Kind, resource.Name, cmp.Or(resource.Detail, "present")))
			for _, broken := range resource.Broken {
				lines = append(lines, fmt.Sprintf("%s %s is broken: %s", resource.Kind, resource.Name, broken))
			}
		}
	}
	return lines
}
