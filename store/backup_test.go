package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
	"github.com/muster-ops/muster/store/docdb/docdbtest"
)

func backupOf(t *testing.T, db docdb.DB) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := Backup(t.Context(), db, &file)
	noError(t, err)
	return file.Bytes()
}

// unzipped returns nil for a damaged file.
func unzipped(file []byte) []byte {
	zipped, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return nil
	}
	plain, err := io.ReadAll(zipped)
	if err != nil {
		return nil
	}
	return plain
}

// keptOpen lets a test go on using a database that Restore closes.
type keptOpen struct{ docdb.DB }

func (keptOpen) Close() error { return nil }

func restoreInto(t *testing.T, db docdb.DB, backup []byte, key string) error {
	_, err := Restore(t.Context(), bytes.NewReader(backup), key, func() (docdb.DB, error) { return keptOpen{db}, nil })
	return err
}

func wantRefused(t *testing.T, err error, text string) {
	t.Helper()
	if refusal.As(err) == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestBackupCarriesAStoreToTheOtherEngineAndBack(t *testing.T) {
	embedded, mongo, back := docdbtest.SQLite(t), docdbtest.Mongo(t), docdbtest.SQLite(t)
	original := smallSite(t, embedded)
	backup := backupOf(t, embedded)
	noError(t, restoreInto(t, mongo, backup, fixtureKey))
	noError(t, restoreInto(t, back, backupOf(t, mongo), fixtureKey))
	for _, db := range []docdb.DB{mongo, back} {
		s := wantSmallSite(t, db)
		if pause, err := s.Pause(t.Context()); err != nil || pause.Paused || s.ID() != original.ID() || startRun(t, s) != 2 {
			t.Errorf("the restored store is not as it was: %+v, %v", pause, err)
		}
	}
	if plain := unzipped(backup); plain == nil || bytes.Contains(plain, []byte("hunter2")) || bytes.Contains(plain, []byte(fixtureKey)) {
		t.Error("the backup holds a secret in clear")
	}
}

// busy starts a run each time that it is listed, as a working server might.
type busy struct {
	docdb.DB
	work func()
}

type busyView struct {
	docdb.Reader
	work func()
}

func (b busy) Snapshot(ctx context.Context, read func(docdb.Reader) error) error {
	return b.DB.Snapshot(ctx, func(view docdb.Reader) error { return read(busyView{view, b.work}) })
}

func (b busy) List(ctx context.Context, collection string, q Query) ([]docdb.Doc, error) {
	return busyView{b.DB, b.work}.List(ctx, collection, q)
}

func (b busyView) List(ctx context.Context, collection string, q Query) ([]docdb.Doc, error) {
	b.work()
	return b.Reader.List(ctx, collection, q)
}

func TestBackupOfABusyStoreIsWholeAndRestoresPaused(t *testing.T) {
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		live, target := smallSite(t, db), docdbtest.SQLite(t)
		for range 20 {
			startRun(t, live)
		}
		work := func() {
			id := startRun(t, live)
			noError(t, live.Threads().Put(t.Context(), Thread{Run: id}))
			noError(t, live.PostNotice(t.Context(), Notice{Text: RunKey(id)}))
		}
		work()
		noError(t, restoreInto(t, target, backupOf(t, busy{db, work}), fixtureKey))
		s := wantSmallSite(t, target)
		runs, err := s.Runs().List(t.Context(), AllRuns())
		noError(t, err)
		for _, run := range runs {
			_, err := s.PlanOf(t.Context(), run)
			if events := eventsOf(t, s, run.ID); err != nil || len(events) != 2 || len(events[0].Output) == 0 {
				t.Errorf("run %d: %v, events %v", run.ID, err, events)
			}
		}
		next := startRun(t, s)
		if len(runs) < 21 || len(eventsOf(t, s, next)) != 2 {
			t.Errorf("of %d runs, new run %d inherited a log", len(runs), next)
		}
		if _, err := s.Threads().Get(t.Context(), RunKey(next)); err == nil {
			t.Errorf("new run %d inherited a Slack thread", next)
		}
		if notice, err := s.Notices().List(t.Context(), Query{Descending: true, Limit: 1}); err != nil || notice[0].Text >= RunKey(next) {
			t.Errorf("new run %d has a number that a record already names: %v, %v", next, notice, err)
		}
		if pause, err := s.Pause(t.Context()); !pause.Paused {
			t.Errorf("active runs could start again unseen: %v", err)
		}
	})
}

func TestBackupThatNoRestoreCouldLoadIsRefused(t *testing.T) {
	db := docdbtest.SQLite(t)
	live, ctx := smallSite(t, db), t.Context()
	for i := range 20 {
		noError(t, live.Hosts().Insert(ctx, Host{Hostname: fmt.Sprintf("a%02d", i)}))
	}
	place := func(host string, node Node) {
		_, err := live.Hosts().Update(ctx, host, func(h *Host) error { h.Node = node; return nil })
		noError(t, err)
	}
	place("a00", Node{Name: "n1"})
	_, err := Backup(ctx, paging{db, func() { place("a00", Node{}); place("a19", Node{Name: "n1"}) }}, io.Discard)
	wantRefused(t, err, "Take the backup again")
}

// paging has no snapshots, and works between two pages of hosts.
type paging struct {
	docdb.DB
	work func()
}

func (paging) Snapshot(context.Context, func(docdb.Reader) error) error { return docdb.ErrNoSnapshot }

func (p paging) List(ctx context.Context, collection string, q Query) ([]docdb.Doc, error) {
	if collection == "hosts" && q.After != "" {
		p.work()
	}
	return p.DB.List(ctx, collection, q)
}

func TestRestoreHoldsBackSchedulesThatMayHaveFiredSince(t *testing.T) {
	source, target := docdbtest.SQLite(t), docdbtest.SQLite(t)
	noError(t, smallSite(t, source).Schedules().Put(t.Context(), Schedule{Spec: config.Schedule{Name: "nightly"}}))
	noError(t, restoreInto(t, target, backupOf(t, source), fixtureKey))
	if pause, err := wantSmallSite(t, target).Pause(t.Context()); !pause.AfterRestore() {
		t.Errorf("the restored store is not paused: %v", err)
	}
}

func TestRefusedRestoreChangesNothing(t *testing.T) {
	source := docdbtest.SQLite(t)
	smallSite(t, source)
	backup := backupOf(t, source)
	refused := func(file []byte, key, text string) {
		t.Helper()
		_, err := Restore(t.Context(), bytes.NewReader(file), key, func() (docdb.DB, error) { return nil, errors.New("the database was opened") })
		wantRefused(t, err, text)
	}
	refused(backup, "quite another long key", "another encryption key")
	refused([]byte("SQLite format 3"), fixtureKey, "not a muster backup")
	for at := 10; at < len(backup)-1; at += 7 { // the first bytes of gzip hold nothing that matters
		refused(backup[:at], fixtureKey, "")
		flipped := bytes.Clone(backup)
		flipped[at] ^= 0xff
		if !bytes.Equal(unzipped(flipped), unzipped(backup)) { // padding bits, for one, change nothing
			refused(flipped, fixtureKey, "")
		}
	}
	var newer bytes.Buffer
	zipped := gzip.NewWriter(&newer)
	noError(t, bson.NewEncoder(bson.NewDocumentWriter(zipped)).Encode(backupHeader{Magic: backupMagic, Identity: identity{Format: Format + 1}}))
	noError(t, zipped.Close())
	refused(newer.Bytes(), fixtureKey, "newer muster")

	wantRefused(t, restoreInto(t, source, backup, fixtureKey), "overwrites nothing")
	wantSmallSite(t, source)
	_, err := Backup(t.Context(), docdbtest.SQLite(t), io.Discard)
	wantRefused(t, err, "holds no muster store")
}

// failing loses its disk on reaching one collection.
type failing struct {
	docdb.DB
	at string
}

func (f failing) Insert(ctx context.Context, collection string, docs ...docdb.Doc) error {
	if collection == f.at {
		return io.ErrShortWrite
	}
	return f.DB.Insert(ctx, collection, docs...)
}

func TestInterruptedRestoreIsNeverServedAndCanBeRepeated(t *testing.T) {
	source := docdbtest.SQLite(t)
	smallSite(t, source)
	backup := backupOf(t, source)
	docdbtest.Each(t, func(t *testing.T, db docdb.DB) {
		if err := restoreInto(t, failing{db, "hosts"}, backup, fixtureKey); !errors.Is(err, io.ErrShortWrite) {
			t.Fatalf("got %v", err)
		}
		_, err := Open(t.Context(), db, fixtureKey)
		wantRefused(t, err, "did not finish")
		noError(t, restoreInto(t, db, backup, fixtureKey))
		wantSmallSite(t, db)
	})
}

func TestRetentionDropsOnlyOldOutput(t *testing.T) {
	s := smallSite(t, docdbtest.SQLite(t))
	active, endedLate, old := startRun(t, s), startRun(t, s), startRun(t, s)
	cutoff := time.Now().Add(time.Hour)
	finishRun(t, s, endedLate, cutoff.Add(time.Second))
	finishRun(t, s, old, time.Now())
	for _, pass := range []struct {
		cutoff time.Time
		want   int
	}{{time.Now().Add(-time.Hour), 0}, {cutoff, 2}, {cutoff, 0}} {
		if dropped, err := s.DropOutputBefore(t.Context(), pass.cutoff); err != nil || dropped != pass.want {
			t.Fatalf("dropped %d (%v), want %d", dropped, err, pass.want)
		}
	}
	for id, kept := range map[int64]bool{1: false, active: true, endedLate: true, old: false} {
		if events := eventsOf(t, s, id); len(events) != 2 || (len(events[0].Output) > 0) != kept {
			t.Errorf("run %d has %d events, and its output should be kept: %v", id, len(events), kept)
		}
	}
}
