package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/internal/suggest"
	"github.com/muster-ops/muster/store"
)

// nodeHistory is how many of a node's runs are shown with it.
const nodeHistory = 20

// OnCluster says which cluster a request is about.
type OnCluster struct {
	// Cluster may be left out if the config has only one.
	Cluster string `json:"-" query:"cluster"`
}

// cluster authorises a call to a cluster, and returns that.
func (o *Ops) cluster(ctx context.Context, c Caller, role store.Role, verb string, r OnCluster) (*cluster.Cluster, error) {
	if err := o.authorise(ctx, c, role, act{verb: verb, object: r.Cluster}); err != nil {
		return nil, err
	}
	return o.site.Clusters().ClusterOrOnly(r.Cluster)
}

// noAnswer makes a controller's failure fit to show.
func noAnswer(on *cluster.Cluster, err error) error {
	if err == nil || refusal.As(err) != nil {
		return err
	}
	return refusal.Unavailable.Errorf("The cluster %s gave no answer: %w", on.Name, err)
}

// ClusterInfo is a cluster at a glance.
type ClusterInfo struct {
	Name       string          `json:"name"`
	Version    string          `json:"version"`
	Partitions []PartitionInfo `json:"partitions"`
}

// PartitionInfo counts a partition's nodes and jobs. The pending tasks of an array count as one job.
type PartitionInfo struct {
	Name    string `json:"name"`
	State   string `json:"state"`
	Default bool   `json:"default,omitempty"`
	// Idle, Busy and Unavailable add up to the nodes. Placeholders stand for spares.
	Idle         int `json:"idle"`
	Busy         int `json:"busy"`
	Unavailable  int `json:"unavailable"`
	Placeholders int `json:"placeholders"`
	Running      int `json:"running"`
	Pending      int `json:"pending"`
}

// Table lays the partitions out in rows, under a row of headings.
func (info ClusterInfo) Table() [][]string {
	rows := [][]string{strings.Fields("PARTITION STATE IDLE BUSY UNAVAILABLE SPARE RUNNING PENDING")}
	for _, p := range info.Partitions {
		row := []string{p.Name, p.State}
		for _, n := range []int{p.Idle, p.Busy, p.Unavailable, p.Placeholders, p.Running, p.Pending} {
			row = append(row, strconv.Itoa(n))
		}
		rows = append(rows, row)
	}
	return rows
}

// ClusterInfo reads a cluster's version and partitions.
func (o *Ops) ClusterInfo(ctx context.Context, c Caller, r OnCluster) (ClusterInfo, error) {
	on, err := o.cluster(ctx, c, store.Viewer, "slurm.info", r)
	if err != nil {
		return ClusterInfo{}, err
	}
	conf, err := on.Config(ctx)
	if err != nil {
		return ClusterInfo{}, noAnswer(on, err)
	}
	now, err := on.Snapshot(ctx)
	info := ClusterInfo{Name: on.Name, Version: conf.Setting("SLURM_VERSION"), Partitions: []PartitionInfo{}}
	for _, partition := range conf.Partitions {
		info.Partitions = append(info.Partitions, countPartition(partition, now))
	}
	return info, noAnswer(on, err)
}

func countPartition(partition slurm.Partition, now slurm.Snapshot) PartitionInfo {
	info := PartitionInfo{Name: partition.Name, State: partition.State, Default: partition.Default}
	for _, node := range now.Nodes {
		switch {
		case !slices.Contains(node.Partitions, partition.Name):
		case node.Placeholder():
			info.Placeholders++
		case whyUnavailable(node, now) != "":
			info.Unavailable++
		case node.State.Has(slurm.Idle):
			info.Idle++
		default:
			info.Busy++
		}
	}
	for _, job := range now.Jobs {
		switch {
		case !job.In(partition.Name):
		case job.Pending():
			info.Pending++
		default:
			info.Running++
		}
	}
	return info
}

// whyUnavailable says why users cannot get a node, or "" if they can.
func whyUnavailable(node slurm.Node, now slurm.Snapshot) string {
	switch {
	case node.Placeholder():
		return ""
	case !node.State.Usable():
		return cmp.Or(node.Reason, node.State.String())
	case slices.ContainsFunc(now.Reservations, func(r slurm.Reservation) bool { return r.Name == slurm.GateName(node.Name) }):
		return "reserved by muster until it has passed its test job"
	}
	return ""
}

// NodeInfo is one node as Slurm has it.
type NodeInfo struct {
	Name string `json:"name"`
	// State is such as "idle" or "mixed+drain". A spare's placeholder is "future".
	State         string   `json:"state"`
	Address       string   `json:"address"`
	Static        bool     `json:"static"`
	CPUs          int      `json:"cpus"`
	AllocatedCPUs int      `json:"allocatedCpus"`
	MemoryMB      int      `json:"memoryMB"`
	Gres          string   `json:"gres,omitempty"`
	Features      []string `json:"features,omitempty"`
	Partitions    []string `json:"partitions,omitempty"`
	// Reason is set if users cannot get the node. By and Since say who caused that and when, if Slurm knows.
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

func nodeInfo(node slurm.Node, now slurm.Snapshot) NodeInfo {
	state := slices.DeleteFunc(slices.Clone(node.State), func(word string) bool { return word == slurm.Dynamic })
	return NodeInfo{
		Name: node.Name, State: state.String(), Address: node.Address, Static: node.Static(),
		CPUs: node.Shape.CPUs, AllocatedCPUs: node.AllocatedCPUs, MemoryMB: node.Shape.MemoryMB,
		Gres: node.Gres, Features: node.Features, Partitions: node.Partitions,
		Reason: whyUnavailable(node, now), By: node.ReasonBy, Since: node.ReasonAt,
	}
}

// NodeGroup is nodes that are in one state, for one reason and by one hand.
type NodeGroup struct {
	// Nodes is a host list.
	Nodes  string `json:"nodes"`
	Count  int    `json:"count"`
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	// Since is the earliest among them.
	Since time.Time `json:"since,omitzero"`
}

// NodeList is a cluster's nodes, one by one and in groups. The unavailable groups come first.
type NodeList struct {
	Items  []NodeInfo  `json:"items"`
	Groups []NodeGroup `json:"groups"`
}

// NodesRequest asks for a cluster's nodes.
type NodesRequest struct {
	OnCluster
	// Pool, if set, chooses the cluster and keeps only the nodes of that pool's partition.
	Pool string `json:"-" query:"pool"`
}

// Nodes lists a cluster's nodes.
func (o *Ops) Nodes(ctx context.Context, c Caller, r NodesRequest) (NodeList, error) {
	var partition string
	if r.Pool != "" && c.Is(store.Viewer) {
		pool, err := o.site.Clusters().Pool(r.Pool)
		if err != nil {
			return NodeList{}, err
		}
		r.Cluster, partition = pool.Cluster, pool.Partition
	}
	on, err := o.cluster(ctx, c, store.Viewer, "slurm.nodes", r.OnCluster)
	if err != nil {
		return NodeList{}, err
	}
	now, err := on.Snapshot(ctx)
	list := NodeList{Items: []NodeInfo{}}
	for _, node := range now.Nodes {
		if partition == "" || slices.Contains(node.Partitions, partition) {
			list.Items = append(list.Items, nodeInfo(node, now))
		}
	}
	slices.SortFunc(list.Items, func(a, b NodeInfo) int { return hostlist.Compare(a.Name, b.Name) })
	list.Groups = groupNodes(list.Items)
	return list, noAnswer(on, err)
}

func groupNodes(nodes []NodeInfo) []NodeGroup {
	alike := map[NodeGroup][]NodeInfo{}
	for _, node := range nodes {
		key := NodeGroup{State: node.State, Reason: node.Reason, By: node.By}
		alike[key] = append(alike[key], node)
	}
	groups := []NodeGroup{}
	for group, members := range alike {
		names := make([]string, len(members))
		for i, node := range members {
			names[i] = node.Name
		}
		group.Nodes, group.Count = hostlist.Fold(names), len(names)
		group.Since = slices.MinFunc(members, func(a, b NodeInfo) int { return a.Since.Compare(b.Since) }).Since
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b NodeGroup) int {
		return cmp.Or(min(len(b.Reason), 1)-min(len(a.Reason), 1), hostlist.Compare(a.Nodes, b.Nodes))
	})
	return groups
}

// NodeRequest names a node, or the stored host behind it.
type NodeRequest struct {
	Named
	OnCluster
}

// NodeDetail is one node with its jobs and its history.
type NodeDetail struct {
	NodeInfo
	// Host and Member are set if a stored host stands behind the node.
	Host   string     `json:"host,omitempty"`
	Member store.Node `json:"member,omitzero"`
	Jobs   []JobInfo  `json:"jobs"`
	// History is the latest runs that could change the host, newest first.
	History []store.Run `json:"history"`
}

// Node reads one node. A stored host that Slurm does not have is in the state "absent".
func (o *Ops) Node(ctx context.Context, c Caller, r NodeRequest) (NodeDetail, error) {
	if err := o.authorise(ctx, c, store.Viewer, act{verb: "slurm.node", object: r.Name}); err != nil {
		return NodeDetail{}, err
	}
	host, err := o.hostBehind(ctx, r.Name)
	if err != nil {
		return NodeDetail{}, err
	}
	on, err := o.site.Clusters().ClusterOrOnly(cmp.Or(r.Cluster, host.Node.Cluster))
	if err != nil {
		return NodeDetail{}, err
	}
	now, err := on.Snapshot(ctx)
	if err == nil {
		now.Jobs, err = visibleJobs(ctx, c, on, now.Jobs)
	}
	if err != nil {
		return NodeDetail{}, noAnswer(on, err)
	}
	name := cmp.Or(cluster.NodeName(host), r.Name)
	detail := NodeDetail{Name: name, State: "absent", Host: host.Hostname, Member: host.Node, Jobs: []JobInfo{}, History: []store.Run{}}
	records := map[string]slurm.Node{}
	for _, node := range now.Nodes {
		records[node.Name] = node
	}
	if node, found := records[name]; found {
		detail.NodeInfo = nodeInfo(node, now)
	} else if host.Hostname == "" {
		return detail, refusal.NotFound.Errorf("The cluster %s has no node %.80q.%s", on.Name, name, suggest.Hint(name, slices.Sorted(maps.Keys(records))))
	}
	for _, job := range now.Jobs {
		if slices.Contains(store.Names(job.Nodes), name) {
			detail.Jobs = append(detail.Jobs, jobInfo(job))
		}
	}
	if host.Hostname == "" {
		return detail, nil
	}
	history := store.RunsOnHost(host.Hostname)
	history.Limit = nodeHistory
	runs, err := o.store.Runs().List(ctx, history)
	detail.History = append(detail.History, runs...)
	return detail, err
}

// hostBehind returns the stored host with that name or node name, or the zero Host.
func (o *Ops) hostBehind(ctx context.Context, name string) (store.Host, error) {
	host, err := o.store.Hosts().Get(ctx, store.HostID(name))
	if !refusal.Is(err, refusal.NotFound) {
		return host, err
	}
	for _, pool := range slices.Sorted(maps.Keys(o.config.Pools)) {
		hosts, err := o.store.Hosts().List(ctx, store.HostsInGroup(o.config.Pools[pool].Group))
		if err != nil {
			return store.Host{}, err
		}
		if i := slices.IndexFunc(hosts, func(h store.Host) bool { return cluster.NodeName(h) == name }); i >= 0 {
			return hosts[i], nil
		}
	}
	return store.Host{}, nil
}
