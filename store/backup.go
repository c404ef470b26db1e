package store

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
)

// A backup is gzip around a series of BSON documents: a backupHeader, a
// backupRecord for each document of the store, and a last backupRecord that has
// no collection and counts the others.
const backupMagic = "muster backup"

type backupHeader struct {
	Magic    string
	Taken    time.Time
	Identity identity
}

type backupRecord struct {
	Collection   string
	ID           string
	Tags, Unique []string
	Rank         int64
	Body         []byte
	Count        int `bson:",omitempty"`
}

// BackupSummary describes a backup.
type BackupSummary struct {
	Taken   time.Time `json:"taken"`
	Records int       `json:"records"`
	// ActiveRuns counts the runs that were not over.
	ActiveRuns int `json:"activeRuns"`
	// Triggers is set if schedules or git hooks were in use.
	Triggers bool `json:"triggers"`
}

func (s *BackupSummary) count(r backupRecord) {
	s.Records++
	if r.Collection == "runs" && slices.Contains(r.Tags, ActiveRuns().Tag) {
		s.ActiveRuns++
	}
	s.Triggers = s.Triggers || r.Collection == "schedules" && r.ID != config.FactsSchedule || r.Collection == "heads" || r.Collection == "deliveries"
}

// PauseReason says what a store restored from the backup could run a second
// time. It is empty if there is nothing.
func (s BackupSummary) PauseReason() string {
	switch {
	case s.ActiveRuns > 0:
		return fmt.Sprintf("restored from a backup in which %d runs were not over; cancel those that have run since", s.ActiveRuns)
	case s.Triggers:
		return "restored from a backup, so schedules and git hooks could repeat what has run since; cancel any such run"
	}
	return ""
}

// Backup writes all of db to w, while servers go on using it. Secrets stay
// encrypted, and the key is not included.
//
// Where the engine has snapshots, the backup is the store at one instant. On a
// standalone MongoDB, records are copied before the records that they refer to,
// so that nothing they need is missing.
func Backup(ctx context.Context, db docdb.DB, w io.Writer) (summary BackupSummary, err error) {
	write := func(view docdb.Reader) error {
		summary, err = writeBackup(ctx, view, w)
		return err
	}
	if err = db.Snapshot(ctx, write); errors.Is(err, docdb.ErrNoSnapshot) {
		err = write(db)
	}
	return summary, err
}

func writeBackup(ctx context.Context, view docdb.Reader, w io.Writer) (BackupSummary, error) {
	summary := BackupSummary{Taken: time.Now()}
	id, rev, err := readIdentity(ctx, view)
	if err != nil {
		return summary, err
	}
	if rev == 0 {
		return summary, refusal.NotFound.Errorf("The database holds no muster store. Give the config file that the server uses.")
	}
	if err := id.check(nil); err != nil {
		return summary, err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	encoder := bson.NewEncoder(bson.NewDocumentWriter(zipped))
	if err := encoder.Encode(backupHeader{Magic: backupMagic, Taken: summary.Taken, Identity: id}); err != nil {
		return summary, fmt.Errorf("write the backup: %w", err)
	}
	lastRun, nodes := "", map[string]bool{}
	write := func(collection string, doc docdb.Doc) error {
		record := backupRecord{Collection: collection, ID: doc.ID, Tags: doc.Tags, Unique: doc.Unique, Rank: doc.Rank, Body: doc.Body}
		summary.count(record)
		return encoder.Encode(record)
	}
	err = eachDocument(ctx, view, func(collection string, doc docdb.Doc) error {
		switch {
		case collection == "leases", collection == "tallies", collection == "meta" && doc.ID == identityID:
			return nil
		case collection == "runs":
			lastRun = doc.ID
		case (collection == "threads" || collection == "events" || collection == "output") && doc.ID > lastRun+"/\xff":
			return nil // of a run that is too new for the backup
		case collection == "hosts":
			for _, node := range doc.Unique {
				if nodes[node] { // no restore could load both hosts
					return refusal.Conflict.Errorf("A Slurm node moved to the host %s while the backup was read. Take the backup again.", doc.ID)
				}
				nodes[node] = true
			}
		}
		return write(collection, doc)
	})
	if err == nil {
		err = reserveNumbers(ctx, view, lastRun, write)
	}
	if err == nil {
		err = errors.Join(encoder.Encode(backupRecord{Count: summary.Records}), zipped.Close())
	}
	if err != nil {
		return summary, fmt.Errorf("write the backup: %w", err)
	}
	return summary, nil
}

// reserveNumbers keeps the numbers of the runs after lastRun from being given
// out again, since records that were read later may name them.
func reserveNumbers(ctx context.Context, view docdb.Reader, lastRun string, write func(string, docdb.Doc) error) error {
	newest, err := view.List(ctx, "runs", Query{Descending: true, Limit: 1})
	if err != nil || len(newest) == 0 || newest[0].ID <= lastRun {
		return err
	}
	var run Run
	if err := bson.Unmarshal(newest[0].Body, &run); err != nil {
		return err
	}
	body, err := bson.Marshal(placeholder(run.ID))
	if err != nil {
		return err
	}
	return write("runs", docdb.Doc{ID: newest[0].ID, Body: body})
}

func readIdentity(ctx context.Context, view docdb.Reader) (id identity, rev int64, err error) {
	docs, err := view.Get(ctx, "meta", identityID)
	if err != nil || len(docs) == 0 {
		return id, 0, err
	}
	return id, docs[0].Rev, bson.Unmarshal(docs[0].Body, &id)
}

// eachDocument visits the collections that refer to others first.
func eachDocument(ctx context.Context, view docdb.Reader, visit func(collection string, doc docdb.Doc) error) error {
	first := []string{"runs", "threads", "plans", "events", "output", "hosts", "inventories"}
	for _, collection := range first {
		if err := eachIn(ctx, view, collection, visit); err != nil {
			return err
		}
	}
	all, err := view.Collections(ctx)
	for _, collection := range all {
		if err == nil && !slices.Contains(first, collection) {
			err = eachIn(ctx, view, collection, visit)
		}
	}
	return err
}

// eachIn sizes each page by the weight of the last, since a document may be a
// hundred bytes or several megabytes.
func eachIn(ctx context.Context, view docdb.Reader, collection string, visit func(string, docdb.Doc) error) error {
	const pageBytes, mostDocs = 4 << 20, 256
	for q := (Query{Limit: 8, Parts: docdb.BodyAndKeys}); ; {
		page, err := view.List(ctx, collection, q)
		if err != nil {
			return err
		}
		weight := 1
		for _, doc := range page {
			if err := visit(collection, doc); err != nil {
				return err
			}
			q.After, weight = doc.ID, weight+len(doc.Body)
		}
		if len(page) < q.Limit {
			return nil
		}
		q.Limit = max(1, min(q.Limit*pageBytes/weight, mostDocs))
	}
}
