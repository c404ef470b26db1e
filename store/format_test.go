package store

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

// Write the fixture of a new format, and never that of a released one, with:
//
//	go test ./store -run TestEveryFormatStillOpens -write-fixture
var writeFixture = flag.Bool("write-fixture", false, "write testdata/formatN for the current format")

const (
	fixtureKey    = "the key of the test fixtures"
	fixtureBackup = "muster.backup"
)

var longOutput = strings.Repeat("\x00\xffoutput\n", 100)

func TestEveryFormatStillOpens(t *testing.T) {
	if *writeFixture {
		generateFixture(t, fmt.Sprint("testdata/format", Format))
	}
	for format := 1; format <= Format; format++ {
		fixture := fmt.Sprint("testdata/format", format)
		t.Run(fixture, func(t *testing.T) {
			dir := t.TempDir()
			noError(t, os.CopyFS(dir, os.DirFS(fixture)))
			db, err := docdb.OpenSQLite(t.Context(), dir)
			noError(t, err)
			wantFixture(t, db)
			noError(t, db.Close())

			backup, err := os.ReadFile(filepath.Join(dir, fixtureBackup))
			noError(t, err)
			docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
				noError(t, restoreInto(t, db, backup, fixtureKey))
				wantFixture(t, db)
			})
		})
	}
}

func generateFixture(t *testing.T, dir string) {
	noError(t, os.RemoveAll(dir))
	db, err := docdb.OpenSQLite(t.Context(), dir)
	noError(t, err)
	s := smallSite(t, db)
	for _, c := range recordTypes(s) {
		c.insertSample(t)
	}
	noError(t, os.WriteFile(filepath.Join(dir, fixtureBackup), backupOf(t, db), 0o600))
	noError(t, db.Close())
	noError(t, os.Remove(filepath.Join(dir, "muster.lock")))
}

// smallSite stores a host with a password, a secret, and a finished run with output.
func smallSite(t *testing.T, db docdb.DB) *Store {
	ctx := t.Context()
	s, err := Open(ctx, db, fixtureKey)
	noError(t, err)
	sealed, err := s.SealLogin(LoginSecrets{Password: "hunter2"})
	noError(t, err)
	noError(t, s.Hosts().Insert(ctx, Host{Hostname: "gpu1", Groups: []string{"gpu"}, Login: Login{Sealed: sealed}}))
	noError(t, s.Secrets().Insert(ctx, Secret{Name: "licence", Sealed: s.Seal("open sesame")}))
	finishRun(t, s, startRun(t, s), time.Now())
	return s
}

func startRun(t *testing.T, s *Store) int64 {
	run, _, err := s.CreateRun(t.Context(), "", func() (Run, Plan, error) {
		return Run{Task: "patch", Hosts: "gpu1"}, Plan{Stages: []PlanStage{{Name: "apt", Hosts: "gpu1"}}}, nil
	})
	noError(t, err)
	noError(t, s.AppendEvents(t.Context(), run.ID,
		Event{Type: EventOutput, Host: "gpu1", Stage: "apt", Output: Output(longOutput)}, Event{Type: EventSucceeded, Host: "gpu1", Stage: "apt"}))
	return run.ID
}

func finishRun(t *testing.T, s *Store, id int64, at time.Time) {
	_, err := s.UpdateRun(t.Context(), id, func(r *Run) error {
		r.Status, r.Finished = Succeeded, at
		return nil
	})
	noError(t, err)
}

func eventsOf(t *testing.T, s *Store, id int64) (events []Event) {
	noError(t, s.Log(id, 0).Read(t.Context(), true, func(e Event) error {
		events = append(events, e)
		return nil
	}))
	return events
}

func wantSmallSite(t *testing.T, db docdb.DB) *Store {
	t.Helper()
	ctx := t.Context()
	s, err := Open(ctx, db, fixtureKey)
	noError(t, err)
	hosts, err := s.Hosts().List(ctx, HostsInGroup("gpu"))
	if len(hosts) != 1 {
		t.Fatalf("hosts: %v, %v", hosts, err)
	}
	if login, err := s.UnsealLogin(hosts[0].Login); login.Password != "hunter2" {
		t.Errorf("login: %+v, %v", login, err)
	}
	licence, err := s.Secrets().Get(ctx, "licence")
	noError(t, err)
	if value, err := s.Unseal(licence.Sealed); value != "open sesame" {
		t.Errorf("secret: %q, %v", value, err)
	}
	run, err := s.Run(ctx, 1)
	noError(t, err)
	plan, err := s.PlanOf(ctx, run)
	noError(t, err)
	if events := eventsOf(t, s, 1); run.Status != Succeeded || plan.Stages[0].Name != "apt" || len(events) != 2 || string(events[0].Output) != longOutput {
		t.Errorf("run %+v, plan %+v, events %+v", run, plan, events)
	}
	return s
}

// wantFixture also checks that no stored field or index key has been dropped or renamed.
func wantFixture(t *testing.T, db docdb.DB) {
	types := recordTypes(wantSmallSite(t, db))
	noError(t, eachDocument(t.Context(), db, func(collection string, doc docdb.Doc) error {
		if collection == "meta" && doc.ID == identityID {
			return nil
		}
		var complaints []string
		for _, c := range types {
			if ours, complaint := c.rewrite(collection, doc); ours && complaint == "" {
				return nil
			} else if ours {
				complaints = append(complaints, complaint)
			}
		}
		t.Errorf("%s/%s no longer reads back whole: %v", collection, doc.ID, complaints)
		return nil
	}))
}

// recordType is any Collection.
type recordType interface {
	insertSample(t *testing.T)
	rewrite(collection string, doc docdb.Doc) (ours bool, complaint string)
}

// recordTypes finds the exported collections by itself, so that a new one cannot be forgotten.
func recordTypes(s *Store) []recordType {
	types := []recordType{s.entries(), s.spills(), s.pauses()}
	for method, call := range reflect.ValueOf(s).Methods() {
		if method.Type.NumIn() == 1 && method.Type.NumOut() == 1 && method.Type.Out(0).Implements(reflect.TypeFor[recordType]()) {
			types = append(types, call.Call(nil)[0].Interface().(recordType))
		}
	}
	return types
}

func (c Collection[T]) insertSample(t *testing.T) {
	var record T
	fill(reflect.ValueOf(&record).Elem(), 0)
	noError(t, c.Put(t.Context(), record))
}

// fill sets every field, so that each has its name in the fixture.
func fill(v reflect.Value, depth int) {
	const recursionLimit = 8
	if !v.CanSet() || depth > recursionLimit {
		return
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, depth+1)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth+1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), depth+1)
	case v.Kind() == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, depth+1)
		fill(value, depth+1)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		v.SetString("sample")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt(), v.CanUint(), v.CanFloat():
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}

func (c Collection[T]) rewrite(collection string, doc docdb.Doc) (ours bool, complaint string) {
	if collection != c.name {
		return false, ""
	}
	var record T
	if err := c.decode(doc, &record); err != nil {
		return true, err.Error()
	}
	again, err := c.encode(&record, doc.Rev)
	sorted := func(keys []string) []string { return slices.Sorted(slices.Values(keys)) }
	switch {
	case err != nil:
		return true, err.Error()
	case again.ID != doc.ID || again.Rank != doc.Rank || !slices.Equal(sorted(again.Tags), sorted(doc.Tags)) || !slices.Equal(sorted(again.Unique), sorted(doc.Unique)):
		return true, fmt.Sprintf("it is now indexed as %s %v %v, and was as %v %v", again.ID, again.Tags, again.Unique, doc.Tags, doc.Unique)
	}
	return true, lostField(doc.Body, again.Body)
}

// lostField names a field of before that after lacks or holds differently.
func lostField(before, after bson.Raw) string {
	elements, _ := before.Elements() // docdb stores only valid documents
	for _, element := range elements {
		was, is := element.Value(), after.Lookup(element.Key())
		nested := was.Type == is.Type && (was.Type == bson.TypeEmbeddedDocument || was.Type == bson.TypeArray)
		if nested {
			if lost := lostField(was.Value, is.Value); lost != "" {
				return element.Key() + "." + lost
			}
		} else if was.Type != is.Type || !bytes.Equal(was.Value, is.Value) {
			return element.Key()
		}
	}
	return ""
}
