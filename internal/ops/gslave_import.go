package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/gslave"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/inventory"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/templates"
)

// gslaveRunsAPage bounds the work and memory of one ImportGslave call.
const gslaveRunsAPage = 1000

// GslaveImportRequest says where gslave's database is. With no URI it is the
// database of the server's own config.
type GslaveImportRequest struct {
	URI        string `json:"uri,omitempty"`
	Database   string `json:"database,omitempty"`
	Username   string `json:"username,omitempty"`
	Password   string `json:"password,omitempty"`
	AuthSource string `json:"authSource,omitempty"`
	// After is the Next of the call before, or 0 for the first call.
	After int64 `json:"after,omitempty"`
}

// GslaveImport counts what an import added, and what muster had already.
type GslaveImport struct {
	Hosts int `json:"hosts"`
	Tasks int `json:"tasks"`
	Runs  int `json:"runs"`
	Known int `json:"known"`
	// LastRun is gslave's run counter. New runs get higher numbers.
	LastRun int64 `json:"lastRun"`
	// Problems lists what was left out, or came over but needs attention.
	Problems []string `json:"problems"`
	// Next, unless it is 0, means that there is more history: call again with it as After.
	Next int64 `json:"next,omitempty"`
}

func (r *GslaveImport) problem(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

// ImportGslave copies gslave's hosts, tasks, history and run counter. It only
// reads gslave's collections, overwrites nothing in muster and contacts no
// host, so it can be repeated.
func (o *Ops) ImportGslave(ctx context.Context, c Caller, r GslaveImportRequest) (GslaveImport, error) {
	return o.asAdmin(ctx, c, act{verb: "gslave.import"}, func(*act) (GslaveImport, error) {
		result := GslaveImport{Problems: []string{}}
		where := docdb.MongoOptions{URI: r.URI, Database: cmp.Or(r.Database, "mncet"), Username: r.Username, Password: r.Password, AuthSource: r.AuthSource}
		if r.URI == "" {
			own, configured := o.config.Mongo()
			if !configured {
				return result, refusal.Invalid.Errorf("This server uses the embedded store, so it does not know where gslave's database is. Give gslave's config file with --from.")
			}
			where = docdb.MongoOptions{URI: own.URI, Database: cmp.Or(r.Database, own.Database), Username: own.Username, Password: own.Password, AuthSource: own.AuthSource}
		}
		source, err := gslave.Open(ctx, where)
		if err != nil {
			return result, err
		}
		defer source.Close(ctx)
		hosts, err := source.Hosts(ctx)
		if err != nil {
			return result, err
		}
		if result.LastRun, err = source.LastRunNumber(ctx); err == nil && result.LastRun > 0 {
			err = o.store.ReserveRunNumbers(ctx, result.LastRun)
		}
		if err == nil && r.After == 0 {
			err = errors.Join(o.importHosts(ctx, hosts, &result), o.importTasks(ctx, c, source, &result))
		}
		if err == nil {
			err = o.importHistory(ctx, source, hosts, r.After, &result)
		}
		return result, err
	})
}

func (o *Ops) importHosts(ctx context.Context, theirs []gslave.Host, result *GslaveImport) error {
	var names []string
	for _, h := range theirs {
		names = append(names, strings.TrimSpace(cmp.Or(h.Hostname, h.Address)))
	}
	known, err := o.findHosts(ctx, names)
	if err != nil {
		return err
	}
	var hosts []store.Host
	logins, seen := o.newSealer(), map[string]bool{}
	for i, h := range theirs {
		id := store.HostID(names[i])
		if seen[id] {
			result.problem("The host %q at %s was left out: an earlier one has that name.", names[i], h.Address)
			continue
		}
		if seen[id] = true; known[id].Hostname != "" {
			result.Known++
			continue
		}
		if group := strings.TrimSpace(h.Group); inventory.GroupName(group) != group {
			h.Group = inventory.GroupName(group)
			result.problem("The group %q of %s is now %s.", group, names[i], h.Group)
		}
		switch expanded, err := gslaveSpec(h).expand(logins); {
		case err != nil:
			result.problem("The host %q was left out. %v", names[i], err)
		case len(expanded) != 1:
			result.problem("The host %q was left out, as its name is not one word.", names[i])
		default:
			hosts = append(hosts, expanded...)
		}
	}
	stored, err := o.storeHosts(ctx, hosts)
	result.Hosts, result.Problems = len(hosts), append(result.Problems, stored.Notes...)
	return err
}

func (o *Ops) importTasks(ctx context.Context, c Caller, source *gslave.Database, result *GslaveImport) error {
	theirs, err := source.Tasks(ctx)
	if err != nil {
		return err
	}
	for _, t := range theirs {
		stored := store.Task{Name: strings.TrimSpace(t.Name), Template: t.Template, Values: t.Values, Updated: time.Now(), UpdatedBy: c.ID}
		if slices.Contains(templates.Names(), stored.Name) || checkTaskName(stored.Name) != nil {
			stored.Name = strings.TrimSuffix("gslave-"+inventory.GroupName(fmt.Sprintf("%.40s", stored.Name)), "-")
		}
		if err := o.store.Tasks().Insert(ctx, stored); errors.Is(err, store.ErrDuplicate) {
			result.Known++
			continue
		} else if err != nil {
			return err
		}
		if result.Tasks++; stored.Name != strings.TrimSpace(t.Name) {
			result.problem("The task %q is now %s, as muster cannot use that name.", t.Name, stored.Name)
		}
		// A task with mistakes is kept, so that it can be corrected here.
		if _, err := o.summarise(stored); err != nil {
			result.problem("The task %q cannot run until it is corrected:\n%v", stored.Name, err)
		}
	}
	return nil
}

func (o *Ops) importHistory(ctx context.Context, source *gslave.Database, hosts []gslave.Host, after int64, result *GslaveImport) error {
	records, err := source.Records(ctx, after, gslaveRunsAPage)
	if err != nil {
		return err
	}
	if len(records) == gslaveRunsAPage {
		result.Next = records[len(records)-1].ID
	}
	names := map[string]string{}
	for _, h := range hosts {
		names[h.Address] = strings.TrimSpace(h.Hostname)
	}
	added, clashes := make([]bool, len(records)), make([]bool, len(records))
	err = o.store.RewriteHistory(ctx, func() error {
		const atOnce = 64 // so that they share commits
		writers, ctx := errgroup.WithContext(ctx)
		writers.SetLimit(atOnce)
		for i, record := range records {
			if i > 0 && records[i-1].ID == record.ID {
				continue // gslave has no unique index
			}
			writers.Go(func() (err error) {
				run, plan, events := record.History(names)
				added[i], err = o.store.ImportRun(ctx, run, plan, events)
				if clashes[i] = errors.Is(err, store.ErrNumberTaken); clashes[i] {
					return nil
				}
				return err
			})
		}
		return writers.Wait()
	})
	if err != nil {
		return err
	}
	var taken []string
	for i, record := range records {
		switch {
		case added[i]:
			result.Runs++
		case clashes[i]:
			taken = append(taken, fmt.Sprint(record.ID))
		default:
			result.Known++
		}
	}
	if len(taken) > 0 {
		result.problem("The runs %s were left out, as muster's own runs have those numbers. For the whole history, import into a store that has run nothing.", hostlist.Fold(taken))
	}
	return nil
}
