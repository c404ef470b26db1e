package inventory

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
)

const (
	groupAll       = "all"
	groupUngrouped = "ungrouped"

	// maxWork bounds the memberships and variables that ranges, aliases and
	// nested groups may multiply a small file into.
	maxWork  = 5_000_000
	maxDepth = 100
	maxName  = 253
	// bytesPerWork makes long values count for more, as each host stores its own copy.
	bytesPerWork = 32
)

var hostName = regexp.MustCompile(`^\w[\w.-]*$`)

// tree is an inventory as Ansible holds it. Every format is read into one.
type tree struct {
	groups map[string]*group
	hosts  map[string]*host // by name in lower case
	work   int
}

type group struct {
	name     string
	parents  map[*group]bool
	vars     map[string]value
	priority int
	depth    int // the longest way down from "all"; 0 until worked out
}

type host struct {
	name   string
	groups map[*group]bool
	vars   map[string]value
}

func newTree() *tree {
	t := &tree{groups: map[string]*group{}, hosts: map[string]*host{}}
	t.group(groupAll)
	t.group(groupUngrouped)
	return t
}

func (t *tree) spend(work int) error {
	if t.work += work; t.work > maxWork {
		return refusal.TooLarge.Errorf("The inventory expands to more than %d group memberships and variables. Split it.", maxWork)
	}
	return nil
}

// group returns the named group, making it if need be.
func (t *tree) group(name string) *group {
	if t.groups[name] == nil {
		t.groups[name] = &group{name: name, parents: map[*group]bool{}, vars: map[string]value{}, priority: 1}
	}
	return t.groups[name]
}

func (g *group) set(name string, v value) (err error) {
	if name != "ansible_group_priority" {
		g.vars[name] = v
	} else if g.priority, err = strconv.Atoi(v.text); err != nil {
		return mistake(v.line, "ansible_group_priority of group %s must be a whole number.", g.name)
	}
	return nil
}

// addPattern puts the hosts of a pattern such as web[01:20]:2222 in a group.
func (t *tree) addPattern(line int, in *group, pattern string, vars map[string]value) error {
	pattern, port := splitPort(pattern)
	names, err := expand(line, pattern)
	if err != nil {
		return err
	}
	return t.addHosts(line, in, names, port, vars)
}

func (t *tree) addHosts(line int, in *group, names []string, port string, vars map[string]value) error {
	if err := t.spend(len(names) * (1 + len(vars))); err != nil {
		return err
	}
	for _, name := range names {
		h := t.hosts[strings.ToLower(name)]
		switch {
		case h != nil && h.name != name:
			return mistake(line, "hosts %s and %s differ only in letter case, which muster ignores. Spell them alike, or rename one.", h.name, name)
		case h != nil:
			// As in Ansible, a port after the name counts only where the host first appears.
		case !validHost(name):
			return mistake(line, "%.60q is not a host name. Use letters, digits, dots, hyphens and underscores, or an IP address.", name)
		case len(t.hosts) == hostlist.MaxHosts:
			return tooManyHosts()
		default:
			h = &host{name: name, groups: map[*group]bool{}, vars: map[string]value{}}
			if port != "" {
				h.vars["ansible_port"] = textValue(line, port)
			}
			t.hosts[strings.ToLower(name)] = h
		}
		h.groups[in] = true
		// Ansible gives the variables to a group of the same name, if there is one by now.
		if namesake := t.groups[name]; namesake != nil {
			maps.Copy(namesake.vars, vars)
		} else {
			maps.Copy(h.vars, vars)
		}
	}
	return nil
}

func validHost(name string) bool {
	return len(name) <= maxName && hostName.MatchString(name) || isAddress(name)
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func tooManyHosts() error {
	return refusal.TooLarge.Errorf("The inventory has more than %d hosts, which is the limit. Check its ranges, or split it.", hostlist.MaxHosts)
}

// measure works out g's depth. below counts the groups that led here.
func (g *group) measure(below int) error {
	if below > maxDepth {
		return mistake(0, "group %s is among its own children, or groups nest more than %d deep. Break the loop.", g.name, maxDepth)
	}
	if g.depth > 0 || (g.name == groupAll && len(g.parents) == 0) {
		return nil
	}
	if g.name == groupAll {
		return mistake(0, "group all is listed as a child. It holds every group, so it can have no parent.")
	}
	depth := 1
	for parent := range g.parents {
		if err := parent.measure(below + 1); err != nil {
			return err
		}
		depth = max(depth, parent.depth+1)
	}
	g.depth = depth
	return nil
}

// lineage returns h's groups and their ancestors, weakest variables first.
func (t *tree) lineage(h *host) ([]*group, error) {
	all, ungrouped := t.groups[groupAll], t.groups[groupUngrouped]
	seen := map[*group]bool{all: true, ungrouped: true}
	line := []*group{all}
	for queue := slices.Collect(maps.Keys(h.groups)); len(queue) > 0; queue = queue[1:] {
		if g := queue[0]; !seen[g] {
			seen[g] = true
			line = append(line, g)
			queue = slices.AppendSeq(queue, maps.Keys(g.parents))
			if err := t.spend(1 + len(g.parents) + len(g.vars)); err != nil {
				return nil, err
			}
		}
	}
	if len(line) == 1 {
		line = append(line, ungrouped)
	}
	slices.SortFunc(line, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})
	return line, t.spend(len(all.vars) + len(ungrouped.vars))
}

// resolve flattens the tree into hosts.
func (t *tree) resolve() ([]Host, []Note, error) {
	for _, name := range slices.Sorted(maps.Keys(t.groups)) {
		if err := t.groups[name].measure(0); err != nil {
			return nil, nil, err
		}
	}
	hosts, notes := make([]Host, 0, len(t.hosts)), notebook{}
	for _, h := range slices.SortedFunc(maps.Values(t.hosts), func(a, b *host) int { return hostlist.Compare(a.name, b.name) }) {
		line, err := t.lineage(h)
		if err != nil {
			return nil, nil, err
		}
		flat, vars := Host{Name: h.name}, map[string]value{}
		for _, g := range line {
			maps.Copy(vars, g.vars)
			if g.name != groupAll && g.name != groupUngrouped {
				flat.Groups = append(flat.Groups, g.name)
			}
		}
		maps.Copy(vars, h.vars)
		slices.Sort(flat.Groups)
		if err := flat.take(vars, notes); err != nil {
			return nil, nil, err
		}
		for _, v := range vars {
			t.work += len(v.json) / bytesPerWork
		}
		hosts = append(hosts, flat)
	}
	return hosts, notes.list(), t.spend(0)
}
