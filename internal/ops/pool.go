package ops

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/templates"
)

const (
	scaleUpTask = "scale-up"
	// releaseKind gives a node to users. No stage may follow it, for a failure there would roll back a node in use.
	releaseKind = "Slurm/Release"
	// censusWithin leaves time to store a run and still answer within Slack's three seconds.
	censusWithin = 1500 * time.Millisecond
)

// confirmTask answers a scale-up whose hosts have all joined already.
const confirmTask = `taskName: scale-up
failureBudget: 100%
executionList:
  - stage: {name: confirm, mode: Slurm, type: Confirm}
`

// ScaleRequest asks for a pool to grow or shrink, by a count or by named hosts.
type ScaleRequest struct {
	Pool string `json:"-" params:"name"`
	// Count is how many more, or fewer. With neither a count nor hosts it is 1.
	Count *int `json:"count,omitempty"`
	// Hosts holds targets.
	Hosts []string `json:"hosts,omitempty"`
	// For is a time such as 48h or 2d, after which a scale-up's nodes are given back.
	For string `json:"for,omitempty"`
	// Force lets an admin's scale-down end the jobs on its nodes.
	Force bool `json:"force,omitempty"`
	Once
}

// ParseScale reads what follows the pool in a command: nothing, a count or
// hosts, and the words "for=TIME" and "force".
func ParseScale(pool string, words ...string) (ScaleRequest, error) {
	request := ScaleRequest{Pool: pool}
	for _, word := range words {
		word = strings.TrimSpace(word)
		loan, isLoan := strings.CutPrefix(strings.ToLower(word), cluster.LoanInput+"=")
		switch count, err := strconv.Atoi(word); {
		case isLoan && loan == "":
			return request, refusal.Invalid.Errorf("for= needs a length of time, as in for=48h.")
		case isLoan:
			request.For = loan
		case strings.EqualFold(word, "force"):
			request.Force = true
		case err != nil:
			request.Hosts = append(request.Hosts, word)
		case request.Count != nil:
			return request, refusal.Invalid.Errorf("Give one count, not %d and %d.", *request.Count, count)
		default:
			request.Count = &count
		}
	}
	_, err := request.count()
	return request, err
}

// count returns how many hosts to pick, or 0 if the request names its own.
func (r ScaleRequest) count() (int, error) {
	switch {
	case r.Count != nil && len(r.Hosts) > 0:
		return 0, refusal.Invalid.Errorf("Give either a count or hosts, not both.")
	case r.Count != nil && *r.Count < 1:
		return 0, refusal.Invalid.Errorf("The count is %d. It says how many hosts to add or remove, so it must be 1 or more.", *r.Count)
	case r.Count != nil:
		return *r.Count, nil
	case r.Hosts != nil && len(r.Hosts) == 0:
		return 0, refusal.Invalid.Errorf("The list of hosts is empty. Name some, or give a count.")
	case len(r.Hosts) == 0:
		return 1, nil
	}
	return 0, nil
}

// ScaleUp stores a run that joins spares to a pool. Two never pick the same
// host. It does not wait long for the controller: the run checks each host again.
func (o *Ops) ScaleUp(ctx context.Context, c Caller, r ScaleRequest) (store.Run, error) {
	if o.isSet(r.Pool) {
		return o.scaleSet(ctx, c, scaleUpTask, r)
	}
	a := act{verb: "pool.scale-up", object: r.Pool}
	pool, err := o.poolFor(ctx, c, scaleUpTask, r.Pool)
	if err != nil {
		return store.Run{}, o.audited(ctx, c, a, err)
	}
	census, _ := quickCensus(ctx, pool.Slurm) // the run reports a controller that does not answer
	asked := struct {
		Pool string
		ScaleRequest
	}{pool.Name, r}
	return o.launchChoosing(ctx, c, onceFor(c, r.IdempotencyKey, asked), a, func() (order, error) {
		return o.scaleUpOrder(ctx, pool, census, r)
	})
}

// poolFor returns a pool on which the caller may run a built-in task.
func (o *Ops) poolFor(ctx context.Context, c Caller, taskName, name string) (*cluster.Pool, error) {
	if err := c.need(store.Operator); err != nil {
		return nil, err
	}
	pool, err := o.site.Clusters().Pool(strings.TrimSpace(name))
	if err != nil {
		return nil, err
	}
	return pool, o.mayRun(ctx, c, taskName, []string{PoolTarget(pool.Name)})
}

func quickCensus(ctx context.Context, c *cluster.Cluster) (cluster.Census, error) {
	ctx, cancel := context.WithTimeout(ctx, censusWithin)
	defer cancel()
	return c.Census(ctx)
}

func (o *Ops) scaleUpOrder(ctx context.Context, pool *cluster.Pool, census cluster.Census, r ScaleRequest) (order, error) {
	ord := order{name: scaleUpTask, pool: pool.Name, withoutSalt: !pool.UsesSalt(), plan: store.Plan{BuiltIn: true, Success: "joined", NeedsApproval: pool.Approval}}
	count, err := r.count()
	if err != nil {
		return ord, err
	}
	if r.Force {
		return ord, refusal.Invalid.Errorf("A scale-up cannot be forced: every node has to pass its checks. Leave out force.")
	}
	if loan, err := cluster.ParseLoan(r.For); err != nil {
		return ord, err
	} else if loan > 0 {
		ord.inputs = map[string]string{cluster.LoanInput: strings.TrimSpace(r.For)}
	}
	roster, err := pool.Roster(ctx, census)
	if err != nil {
		return ord, err
	}
	var joined []string
	if count > 0 {
		ord.hosts, err = roster.Pick(count)
	} else if named, resolveErr := o.fleet.Resolve(ctx, r.Hosts, nil); resolveErr != nil {
		err = resolveErr
	} else {
		ord.hosts, joined, err = roster.Choose(fleet.Names(named))
	}
	switch {
	case err != nil:
		return ord, err
	case len(joined) > 0 && ord.inputs != nil:
		return ord, refusal.Conflict.Errorf("%s joined earlier, and for= counts only for nodes that this request adds. Leave those out.", hostlist.Fold(joined))
	case len(ord.hosts) == 0:
		ord.hosts, ord.text, ord.plan = joined, confirmTask, store.Plan{BuiltIn: true, Success: "already joined"}
		return ord, nil
	case len(joined) > 0:
		ord.plan.Notes = []string{"Left out, having joined already: " + hostlist.Fold(joined)}
	}
	if ord.text, err = o.scaleUpText(ctx, pool); err == nil {
		err = o.withMachines(ctx, pool, &ord)
	}
	return ord, err
}

// poolSource returns the stored task that a pool names in place of a built-in one, or else that.
func (o *Ops) poolSource(ctx context.Context, builtIn, own string) (task.Source, error) {
	if own == "" {
		return templates.Get(builtIn)
	}
	return o.storedSource(ctx, own)
}

func (o *Ops) scaleUpText(ctx context.Context, pool *cluster.Pool) (string, error) {
	return o.poolText(ctx, scaleUpTask, pool.Tasks.ScaleUp,
		"Slurm/Controller", "Node/Preflight", "Node/Compare", "Slurm/Key", "Slurm/Reserve", "Slurm/Start", "Node/Checks", "Slurm/TestJob", releaseKind)
}

// PoolInfo is a pool and where its hosts stand. The sets of hosts are host lists.
type PoolInfo struct {
	Name      string `json:"name"`
	Cluster   string `json:"cluster"`
	Partition string `json:"partition"`
	Group     string `json:"group"`
	Min       int    `json:"min"`
	// Max is 0 if only the group's size limits the pool.
	Max        int    `json:"max"`
	Nodes      string `json:"nodes"`
	NodeCount  int    `json:"nodeCount"`
	Spares     string `json:"spares"`
	SpareCount int    `json:"spareCount"`
	// Joining hosts are in a run of the pool, and Stuck ones carry what an earlier join left.
	Joining string `json:"joining,omitempty"`
	Stuck   string `json:"stuck,omitempty"`
	// SetAside hosts failed too many joins in a row, and are joined only when named.
	SetAside string `json:"setAside,omitempty"`
	// Problem is set if the controller gave no answer. The rest is then what the store says.
	Problem string `json:"problem,omitempty"`
}

// PoolList is every pool, by name.
type PoolList struct {
	Items []PoolInfo `json:"items"`
}

// Pools lists the pools, asking each cluster once and briefly.
func (o *Ops) Pools(ctx context.Context, c Caller, _ None) (PoolList, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "pool.list"}); err != nil {
		return PoolList{}, err
	}
	censuses := map[string]func() (cluster.Census, error){}
	var pools []*cluster.Pool
	var asking sync.WaitGroup
	defer asking.Wait()
	for _, name := range slices.Sorted(maps.Keys(o.config.Pools)) {
		if o.isSet(name) {
			continue
		}
		pool, err := o.site.Clusters().Pool(name)
		if err != nil {
			return PoolList{}, err
		}
		if pools = append(pools, pool); censuses[pool.Cluster] == nil {
			ask := sync.OnceValues(func() (cluster.Census, error) { return quickCensus(ctx, pool.Slurm) })
			censuses[pool.Cluster] = ask
			asking.Go(func() { _, _ = ask() }) // the answer is collected below
		}
	}
	list := PoolList{Items: []PoolInfo{}}
	for _, pool := range pools {
		census, censusErr := censuses[pool.Cluster]()
		roster, err := pool.Roster(ctx, census)
		if err != nil {
			return PoolList{}, err
		}
		nodes, spares := roster.Names(cluster.InService), roster.Names(cluster.Spare)
		info := PoolInfo{
			Name: pool.Name, Cluster: pool.Cluster, Partition: pool.Partition, Group: pool.Group, Min: pool.Min, Max: pool.Max,
			Nodes: hostlist.Fold(nodes), NodeCount: len(nodes), Spares: hostlist.Fold(spares), SpareCount: len(spares),
			Joining: hostlist.Fold(roster.Names(cluster.Busy)), Stuck: hostlist.Fold(roster.Names(cluster.Unsettled)),
			SetAside: hostlist.Fold(roster.Names(cluster.SetAside)),
		}
		if censusErr != nil {
			info.Problem = "The controller gave no answer in time, so this is what muster last knew: " + censusErr.Error()
		}
		list.Items = append(list.Items, info)
	}
	list.Items = append(list.Items, o.setInfos(ctx)...)
	slices.SortFunc(list.Items, func(a, b PoolInfo) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}
