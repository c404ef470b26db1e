package docdb

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
)

// partColumns lists the columns of each of the Parts, in the order that docs scans them.
var partColumns = map[Parts]string{
	NeitherPart: "d.id, d.rev",
	BodyOnly:    "d.id, d.rev, d.body",
	BodyAndKeys: "d.id, d.rev, d.body, d.rank, d.uniques, d.tags",
}

const (
	// keyColumns reads a document without its body.
	keyColumns = "d.id, d.rev, NULL, d.rank, d.uniques, d.tags"

	fromOneID  = " FROM docs d WHERE d.collection = ? AND d.id = ?"
	fromIDList = " FROM json_each(?2) j CROSS JOIN docs d ON d.collection = ?1 AND d.id = j.value"
	topRankSQL = "SELECT rank FROM docs WHERE collection = ? AND rank != 0 AND rank > 0 ORDER BY rank DESC LIMIT 1"
	// collectionsSQL hops from name to name, where DISTINCT would read every entry.
	collectionsSQL = `WITH RECURSIVE names(name) AS (
		SELECT min(collection) FROM docs
		UNION ALL SELECT (SELECT min(collection) FROM docs WHERE collection > name) FROM names WHERE name IS NOT NULL
	) SELECT name FROM names WHERE name IS NOT NULL`
)

// sqliteReader reads through the pool, a snapshot or the writer's transaction.
type sqliteReader struct {
	*statements
	path string
}

func (r sqliteReader) Get(ctx context.Context, collection string, ids ...string) ([]Doc, error) {
	docs, err := r.byID(ctx, partColumns[BodyOnly], collection, ids)
	return docs, r.explain(err)
}

func (s *statements) byID(ctx context.Context, columns, collection string, ids []string) ([]Doc, error) {
	switch len(ids) {
	case 0:
		return nil, nil
	case 1:
		return s.docs(ctx, "SELECT "+columns+fromOneID, collection, ids[0])
	}
	list, err := json.Marshal(ids)
	if err != nil {
		return nil, fmt.Errorf("encode ids: %w", err)
	}
	docs, err := s.docs(ctx, "SELECT "+columns+fromIDList, collection, string(list))
	return inOrder(ids, docs), err
}

func (r sqliteReader) List(ctx context.Context, collection string, q Query) ([]Doc, error) {
	query, args := rangeSQL(partColumns[q.Parts], collection, q)
	docs, err := r.docs(ctx, query, args...)
	return docs, r.explain(err)
}

func (r sqliteReader) Count(ctx context.Context, collection string, q Query) (count int, err error) {
	query, args := rangeSQL("", collection, q)
	err = r.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&count) }, "SELECT count(*) FROM ("+query+")", args...)
	return count, r.explain(err)
}

func (r sqliteReader) TopRank(ctx context.Context, collection string) (rank int64, err error) {
	err = r.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&rank) }, topRankSQL, collection)
	return rank, r.explain(err)
}

func (r sqliteReader) Collections(ctx context.Context) (names []string, err error) {
	err = r.each(ctx, func(rows *sql.Rows) error {
		names = append(names, "")
		return rows.Scan(&names[len(names)-1])
	}, collectionsSQL)
	return names, r.explain(err)
}

// rangeSQL selects columns of the documents that match q. With no columns it
// reads only the index.
func rangeSQL(columns, collection string, q Query) (query string, args []any) {
	low, high := q.idRange()
	limit := q.Limit
	if limit <= 0 {
		limit = -1
	}
	args = []any{collection, low, high, limit}
	index, from, tagged := "d", "docs d", ""
	if q.Tag != "" {
		index, from, tagged = "t", "tags t", " AND t.key = ?5"
		args = append(args, q.Tag)
		if columns != "" {
			// CROSS JOIN fixes the order: the tag index drives.
			from += " CROSS JOIN docs d ON d.collection = t.collection AND d.id = t.id"
		}
	}
	if columns == "" {
		columns = "1"
	}
	direction := "ASC"
	if q.Descending {
		direction = "DESC"
	}
	// "+ 0" hides the limit from the planner, which would otherwise compile the
	// statement again each time a value is bound.
	return fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[3]s.collection = ?1%[4]s AND %[3]s.id >= ?2 AND %[3]s.id < ?3 ORDER BY %[3]s.id %[5]s LIMIT ?4 + 0",
		columns, from, index, tagged, direction), args
}

func (s *statements) docs(ctx context.Context, query string, args ...any) (docs []Doc, err error) {
	var doc Doc
	into := []any{&doc.ID, &doc.Rev, &doc.Body, &doc.Rank, (*keyList)(&doc.Unique), (*keyList)(&doc.Tags)}
	err = s.each(ctx, func(rows *sql.Rows) error {
		if docs == nil {
			columns, _ := rows.Columns() // fails only once rows is closed
			into = into[:len(columns)]
		}
		doc = Doc{}
		err := rows.Scan(into...)
		if len(doc.Body) == 0 {
			doc.Body = nil
		}
		docs = append(docs, doc)
		return err
	}, query, args...)
	return docs, err
}

// keyList is a list of keys in one column, each preceded by its length.
type keyList []string

func (l keyList) pack() []byte {
	var packed []byte
	for _, key := range l {
		packed = append(binary.AppendUvarint(packed, uint64(len(key))), key...)
	}
	return packed
}

// Scan undoes pack.
func (l *keyList) Scan(column any) error {
	packed, _ := column.([]byte)
	text := string(packed) // the keys share this one copy
	for at := 0; at < len(packed); {
		length, width := binary.Uvarint(packed[at:])
		if width <= 0 || length > uint64(len(packed)-at-width) {
			return errors.New("damaged key list")
		}
		at += width
		*l = append(*l, text[at:at+int(length)])
		at += int(length)
	}
	return nil
}
