package ops

import (
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// maxKeyFile is far more than any private key needs.
const maxKeyFile = 64 << 10

// NewNodesRequest is ai-infra-matrix's request for a scale-up: hosts with their logins.
type NewNodesRequest struct {
	Nodes []NewNode `json:"nodes"`
	// Pool may be left out if the config has only one.
	Pool string `json:"pool,omitempty"`
	Once
}

// NewNode is one host of a NewNodesRequest. A stored host needs only Host.
type NewNode struct {
	// Host is a name or an address.
	Host     string `json:"host"`
	Port     int    `json:"port,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	// KeyPath is a private key in the server's keys folder.
	KeyPath string `json:"keyPath,omitempty"`
}

// NewNodesRun is the run, with its number also under the names that ai-infra-matrix's clients read.
type NewNodesRun struct {
	store.Run
	OpID   string `json:"opId"`
	TaskID string `json:"taskId"`
}

// ScaleUpNew stores hosts in a pool's group and starts an ordinary scale-up of them.
func (o *Ops) ScaleUpNew(ctx context.Context, c Caller, r NewNodesRequest) (NewNodesRun, error) {
	request, err := o.asAdmin(ctx, c, act{verb: "host.put"}, func(a *act) (ScaleRequest, error) {
		request, err := o.registerNodes(ctx, r)
		a.hosts = hostlist.Fold(request.Hosts)
		return request, err
	})
	if err != nil {
		return NewNodesRun{}, err
	}
	run, err := o.ScaleUp(ctx, c, request)
	id := strconv.FormatInt(run.ID, 10)
	return NewNodesRun{Run: run, OpID: id, TaskID: id}, err
}

func (o *Ops) registerNodes(ctx context.Context, r NewNodesRequest) (ScaleRequest, error) {
	if pools := slices.Sorted(maps.Keys(o.config.Pools)); r.Pool == "" && len(pools) != 1 {
		return ScaleRequest{}, refusal.Invalid.Errorf(`The config has %d pools (%s). Say which one with "pool".`, len(pools), strings.Join(pools, ", "))
	} else if r.Pool == "" {
		r.Pool = pools[0]
	}
	pool, err := o.site.Clusters().Pool(r.Pool)
	if err != nil {
		return ScaleRequest{}, err
	}
	specs := make([]HostSpec, len(r.Nodes))
	for i, node := range r.Nodes {
		if specs[i], err = o.nodeSpec(ctx, node, pool.Group); err != nil {
			return ScaleRequest{}, err
		}
	}
	hosts, err := o.hostsOf(specs)
	if err == nil {
		_, err = o.storeHosts(ctx, hosts)
	}
	return ScaleRequest{Pool: pool.Name, Hosts: fleet.Names(hosts), Once: r.Once}, err
}

// nodeSpec lays a node over the stored host of that name or address, if there is one.
func (o *Ops) nodeSpec(ctx context.Context, node NewNode, group string) (HostSpec, error) {
	name := strings.TrimSpace(node.Host)
	if name == "" {
		return HostSpec{}, refusal.Invalid.Errorf(`Each node needs a "host": its name or address.`)
	}
	known, err := o.store.Hosts().Find(ctx, store.HostID(name))
	if err == nil && len(known) == 0 {
		known, err = o.store.Hosts().List(ctx, store.HostsAtAddress(name))
	}
	if err != nil {
		return HostSpec{}, err
	}
	host := store.Host{Hostname: name}
	if i := slices.IndexFunc(known, func(h store.Host) bool { return node.Port == 0 || node.Port == cmp.Or(h.Login.Port, 22) }); i >= 0 {
		host = known[i]
	} else if len(known) > 0 {
		return HostSpec{}, refusal.Conflict.Errorf("%s is stored as %s with another port. Add the machine on port %d under a name of its own, and give that name.", name, known[0].Hostname, node.Port)
	}
	spec := HostSpec{
		Hostname: host.Hostname, Address: host.Address, Groups: append(host.Groups, group), Labels: host.Labels,
		Describe: host.Describe, Credential: host.Credential, Jump: host.Jump,
		Login: LoginSpec{Username: cmp.Or(node.User, host.Login.Username), Port: cmp.Or(node.Port, host.Login.Port), Agent: host.Login.Agent},
	}
	spec.Login.Password = node.Password
	if node.KeyPath != "" {
		spec.Login.SSHKey, err = o.readKey(node.KeyPath)
	} else if node.Password == "" && lacksLogin(host) {
		err = refusal.Invalid.Errorf(`%s has no stored login. Give it a "keyPath" or a "password".`, name)
	}
	return spec, err
}

// readKey reads a file of the keys folder. Neither ".." nor a link leads out of it.
func (o *Ops) readKey(path string) (string, error) {
	if o.config.SSH.KeysDir == "" {
		return "", refusal.Invalid.Errorf("keyPath must lie in the server's keys folder, and the config names none. Set ssh.keysDir.")
	}
	dir, err := filepath.Abs(o.config.SSH.KeysDir)
	if err != nil {
		return "", err
	}
	inside, _ := strings.CutPrefix(filepath.Clean(path), dir+string(filepath.Separator))
	file, err := os.OpenInRoot(dir, inside)
	var key []byte
	if err == nil {
		defer file.Close()
		key, err = io.ReadAll(io.LimitReader(file, maxKeyFile))
	}
	if err != nil {
		return "", refusal.Invalid.Errorf("keyPath %.200q is not a readable file in the keys folder, %s. Put the key there.", path, dir)
	}
	return string(key), nil
}
