package store

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store/docdb"
)

// Restore fills an empty database, of either engine, from a backup. It checks
// the whole file, its format and the key before it calls open, so a refused
// backup changes nothing. An interrupted restore leaves a store that no server
// will open, and can be repeated.
//
// If runs were active or triggers in use, the store is restored paused: they
// may have gone on after the backup, and would then repeat their work.
func Restore(ctx context.Context, file io.ReadSeeker, key string, open func() (docdb.DB, error)) (summary BackupSummary, err error) {
	box, err := secret.NewBox(key)
	if err != nil {
		return summary, err
	}
	header, err := readBackup(file, box, func(r backupRecord) error {
		summary.count(r)
		return ctx.Err()
	})
	if err != nil {
		return summary, err
	}
	summary.Taken = header.Taken
	db, err := open()
	if err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	s := &Store{db: db}
	meta := s.identities()
	if err := beginRestore(ctx, meta); err != nil {
		return summary, err
	}
	loader := batchLoader{db: db}
	_, err = readBackup(file, box, func(r backupRecord) error { return loader.add(ctx, r) })
	if err == nil {
		err = loader.flush(ctx)
	}
	if reason := summary.PauseReason(); err == nil && reason != "" {
		err = s.pauses().Put(ctx, Pause{Paused: true, By: restorer, Reason: reason, Since: time.Now()})
	}
	if err != nil {
		return summary, fmt.Errorf("the restore did not finish, and can be run again: %w", err)
	}
	return summary, meta.Put(ctx, header.Identity)
}

// beginRestore marks the database as being restored, and clears away an earlier attempt.
func beginRestore(ctx context.Context, meta Collection[identity]) error {
	id, _, err := readIdentity(ctx, meta.db)
	if err != nil {
		return err
	}
	collections, err := meta.db.Collections(ctx)
	if err != nil {
		return err
	}
	if !id.Restoring {
		if len(collections) == 0 {
			err = meta.Insert(ctx, identity{Format: Format, Restoring: true})
		}
		if len(collections) > 0 || errors.Is(err, ErrDuplicate) {
			return refusal.Conflict.Errorf("The database already holds a muster store, and a restore overwrites nothing. Point dataDir at an empty folder, or database.basename at a new database, and restore before starting the server.")
		}
		return err
	}
	for _, name := range collections {
		ranges := []Query{{}}
		if name == meta.name {
			ranges = []Query{{Before: identityID}, {After: identityID}}
		}
		for _, q := range ranges {
			if err := meta.db.DeleteAll(ctx, name, q); err != nil {
				return err
			}
		}
	}
	return nil
}

// readBackup visits each record, and returns nil only for a whole and undamaged
// backup that this build can read and box can decrypt.
func readBackup(file io.ReadSeeker, box *secret.Box, visit func(backupRecord) error) (header backupHeader, err error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return header, refusal.Invalid.Errorf("A backup is read twice, so it must be a file and not a pipe: %w", err)
	}
	header, zipped := openBackup(file)
	if zipped == nil {
		return header, refusal.Invalid.Errorf("That is not a muster backup. Give a file as muster backup wrote it.")
	}
	if err := header.Identity.check(box); err != nil {
		return header, err
	}
	records := bufio.NewReader(zipped)
	for count := 0; ; count++ {
		var record backupRecord
		if err := readDocument(records, &record); err != nil {
			return header, damaged(err)
		}
		if record.Collection == "" {
			// gzip checks its sum on reaching the end.
			if extra, err := io.Copy(io.Discard, records); err != nil || extra > 0 || record.Count != count {
				return header, damaged(cmp.Or(err, errors.New("its records do not add up")))
			}
			return header, nil
		}
		if err := visit(record); err != nil {
			return header, err
		}
	}
}

// openBackup returns no records for a file that is not a backup.
func openBackup(file io.Reader) (header backupHeader, records io.Reader) {
	zipped, err := gzip.NewReader(file)
	if err != nil || readDocument(zipped, &header) != nil || header.Magic != backupMagic {
		return header, nil
	}
	return header, zipped
}

// IsBackup reports whether a file starts as a backup does.
func IsBackup(file io.Reader) bool {
	_, records := openBackup(file)
	return records != nil
}

func damaged(cause error) error {
	return refusal.Invalid.Errorf("The backup is damaged or cut short (%w). Copy it again, or use another.", cause)
}

// readDocument refuses an absurd length before allocating for it.
func readDocument[T any](r io.Reader, into *T) error {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return err
	}
	length := int(binary.LittleEndian.Uint32(prefix[:]))
	if length <= len(prefix) || length > 2*docdb.MaxDocSize {
		return errors.New("a record has an impossible length")
	}
	raw := append(make([]byte, 0, length), prefix[:]...)[:length]
	if _, err := io.ReadFull(r, raw[len(prefix):]); err != nil {
		return err
	}
	return bson.Unmarshal(raw, into)
}

// batchLoader inserts records many at a time.
type batchLoader struct {
	db         docdb.DB
	collection string
	docs       []docdb.Doc
	weight     int
}

func (l *batchLoader) add(ctx context.Context, r backupRecord) error {
	const batchBytes, keyBytes = 2 << 20, 300 // a key costs an index write
	if r.Collection != l.collection || l.weight > batchBytes {
		if err := l.flush(ctx); err != nil {
			return err
		}
	}
	l.collection, l.weight = r.Collection, l.weight+len(r.Body)+keyBytes*(1+len(r.Tags))
	l.docs = append(l.docs, docdb.Doc{ID: r.ID, Tags: r.Tags, Unique: r.Unique, Rank: r.Rank, Body: r.Body})
	return nil
}

func (l *batchLoader) flush(ctx context.Context) error {
	docs := l.docs
	l.docs, l.weight = nil, 0
	return l.db.Insert(ctx, l.collection, docs...)
}
