package docdb

import (
	"context"
	"slices"
)

// keyIndex is the SQL that keeps one of the two key tables in step with docs.
type keyIndex struct{ insert, delete string }

var (
	tagIndex = keyIndex{
		insert: "INSERT INTO tags (collection, key, id) VALUES (?, ?, ?)",
		delete: "DELETE FROM tags WHERE collection = ? AND key = ? AND id = ?",
	}
	uniqueIndex = keyIndex{
		insert: "INSERT INTO uniques (collection, key, id) VALUES (?, ?, ?)",
		delete: "DELETE FROM uniques WHERE collection = ? AND key = ? AND id = ?",
	}
)

func (db *sqliteDB) Insert(ctx context.Context, collection string, docs ...Doc) error {
	if err := check(collection, docs...); err != nil || len(docs) == 0 {
		return err
	}
	return db.write(ctx, func(ctx context.Context, tx *statements) error {
		for _, doc := range docs {
			err := tx.exec(ctx, "INSERT INTO docs (collection, id, rev, rank, uniques, tags, body) VALUES (?, ?, 1, ?, ?, ?, ?)",
				collection, doc.ID, doc.Rank, keyList(doc.Unique).pack(), keyList(doc.Tags).pack(), doc.Body)
			if err != nil {
				return err
			}
			if err := reindex(ctx, tx, collection, Doc{}, doc); err != nil {
				return err
			}
		}
		return nil
	})
}

func (db *sqliteDB) Replace(ctx context.Context, collection string, docs ...Doc) error {
	if err := check(collection, docs...); err != nil || len(docs) == 0 {
		return err
	}
	return db.write(ctx, func(ctx context.Context, tx *statements) error {
		stored, err := keysAsRead(ctx, tx, collection, docs)
		if err != nil {
			return err
		}
		for i, doc := range docs {
			err = tx.exec(ctx, "UPDATE docs SET rev = rev + 1, rank = ?, uniques = ?, tags = ?, body = ? WHERE collection = ? AND id = ?",
				doc.Rank, keyList(doc.Unique).pack(), keyList(doc.Tags).pack(), doc.Body, collection, doc.ID)
			if err != nil {
				return err
			}
			if err := reindex(ctx, tx, collection, stored[i], doc); err != nil {
				return err
			}
		}
		return nil
	})
}

func (db *sqliteDB) Delete(ctx context.Context, collection string, docs ...Doc) error {
	if len(docs) == 0 {
		return nil
	}
	return db.write(ctx, func(ctx context.Context, tx *statements) error {
		stored, err := keysAsRead(ctx, tx, collection, docs)
		if err != nil {
			return err
		}
		return remove(ctx, tx, collection, stored)
	})
}

// keysAsRead returns the stored keys of docs, or ErrStale unless each still has its Rev.
func keysAsRead(ctx context.Context, tx *statements, collection string, docs []Doc) ([]Doc, error) {
	stored, err := tx.byID(ctx, keyColumns, collection, idsOf(docs))
	if err == nil && !slices.EqualFunc(stored, docs, func(a, b Doc) bool { return a.Rev == b.Rev }) {
		err = ErrStale
	}
	return stored, err
}

func (db *sqliteDB) DeleteAll(ctx context.Context, collection string, q Query) error {
	return deleteInPages(q, func(page Query) (deleted int, err error) {
		err = db.write(ctx, func(ctx context.Context, tx *statements) error {
			query, args := rangeSQL(keyColumns, collection, page)
			stored, err := tx.docs(ctx, query, args...)
			if err != nil {
				return err
			}
			deleted = len(stored)
			return remove(ctx, tx, collection, stored)
		})
		return deleted, err
	})
}

func remove(ctx context.Context, tx *statements, collection string, docs []Doc) error {
	for _, doc := range docs {
		if err := tx.exec(ctx, "DELETE FROM docs WHERE collection = ? AND id = ?", collection, doc.ID); err != nil {
			return err
		}
		if err := reindex(ctx, tx, collection, doc, Doc{ID: doc.ID}); err != nil {
			return err
		}
	}
	return nil
}

// reindex touches only the keys that differ between two versions of a document.
func reindex(ctx context.Context, tx *statements, collection string, before, after Doc) error {
	if err := uniqueIndex.update(ctx, tx, collection, after.ID, before.Unique, after.Unique); err != nil {
		return err
	}
	return tagIndex.update(ctx, tx, collection, after.ID, before.Tags, after.Tags)
}

func (index keyIndex) update(ctx context.Context, tx *statements, collection, id string, before, after []string) error {
	if slices.Equal(before, after) {
		return nil
	}
	for _, key := range onlyIn(before, after) {
		if err := tx.exec(ctx, index.delete, collection, key, id); err != nil {
			return err
		}
	}
	for _, key := range onlyIn(after, before) {
		if err := tx.exec(ctx, index.insert, collection, key, id); err != nil {
			return err
		}
	}
	return nil
}

// onlyIn returns the keys that others lacks, each once.
func onlyIn(keys, others []string) (missing []string) {
	seen := make(map[string]bool, len(others))
	for _, key := range others {
		seen[key] = true
	}
	for _, key := range keys {
		if !seen[key] {
			seen[key] = true
			missing = append(missing, key)
		}
	}
	return missing
}
