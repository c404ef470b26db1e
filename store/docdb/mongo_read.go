package docdb

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

var partFields = map[Parts]bson.M{
	NeitherPart: {"rev": 1},
	BodyOnly:    {"rev": 1, "body": 1},
	BodyAndKeys: {"rev": 1, "body": 1, "rank": 1, "unique": 1, "tags": 1},
}

func (db *mongoDB) Get(ctx context.Context, collection string, ids ...string) ([]Doc, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	docs, err := db.find(ctx, collection, false, bson.M{"_id": bson.M{"$in": ids}}, options.Find().SetProjection(partFields[BodyOnly]))
	return inOrder(ids, docs), err
}

func (db *mongoDB) List(ctx context.Context, collection string, q Query) ([]Doc, error) {
	filter, _ := mongoRange(q)
	return db.find(ctx, collection, q.Tag != "", filter, mongoOrder(q).SetProjection(projection(q)))
}

func projection(q Query) bson.M {
	fields := partFields[q.Parts]
	if len(q.Fields) == 0 || q.Parts == NeitherPart {
		return fields
	}
	fields = maps.Clone(fields)
	delete(fields, "body")
	for _, path := range q.Fields {
		fields["body."+path] = 1
	}
	return fields
}

func (db *mongoDB) Count(ctx context.Context, collection string, q Query) (int, error) {
	filter, index := mongoRange(q)
	settings := options.Count().SetHint(index)
	if q.Limit > 0 {
		settings.SetLimit(int64(q.Limit))
	}
	var count int64
	err := db.on(ctx, collection, q.Tag != "", func(ctx context.Context, c *mongo.Collection) (err error) {
		count, err = c.CountDocuments(ctx, filter, settings)
		return err
	})
	return int(count), err
}

func (db *mongoDB) TopRank(ctx context.Context, collection string) (int64, error) {
	top, err := db.find(ctx, collection, true, bson.M{"rank": bson.M{"$gt": 0}},
		options.Find().SetHint("rank").SetSort(bson.M{"rank": -1}).SetLimit(1).SetProjection(bson.M{"_id": 0, "rank": 1}))
	if err != nil || len(top) == 0 {
		return 0, err
	}
	return top[0].Rank, nil
}

func (db *mongoDB) Collections(ctx context.Context) ([]string, error) {
	// The catalogue cannot be read in a snapshot. It only grows, so today's
	// covers any earlier instant.
	live := *db
	live.snapshot = nil
	var all, names []string
	err := live.call(ctx, func(ctx context.Context) (err error) {
		all, err = db.database.ListCollectionNames(ctx, bson.M{"name": bson.M{"$regex": "^" + mongoPrefix}})
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range all {
		name = strings.TrimPrefix(name, mongoPrefix)
		count, err := db.Count(ctx, name, Query{Limit: 1})
		if err != nil {
			return nil, err
		}
		if count > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Snapshot needs a replica set or sharded cluster of version 5.0 or later. The
// view lasts for the server's minSnapshotHistoryWindowInSeconds.
func (db *mongoDB) Snapshot(ctx context.Context, read func(Reader) error) error {
	const wireVersionOf5 = 13
	var hello struct {
		SetName     string `bson:"setName"`
		Message     string `bson:"msg"`
		WireVersion int    `bson:"maxWireVersion"`
	}
	err := db.call(ctx, func(ctx context.Context) error {
		return db.database.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello)
	})
	if err != nil {
		return err
	}
	if hello.WireVersion < wireVersionOf5 || (hello.SetName == "" && hello.Message != "isdbgrid") {
		return ErrNoSnapshot
	}
	view := *db
	if view.snapshot, err = db.database.Client().StartSession(options.Session().SetSnapshot(true)); err != nil {
		return explainMongo(ctx, err)
	}
	defer view.snapshot.EndSession(ctx)
	// A session's instant is that of its first read.
	if _, err := view.Collections(ctx); err != nil {
		return err
	}
	return read(&view)
}

// mongoRange returns q's filter and the name of the index that serves it.
func mongoRange(q Query) (filter bson.M, index string) {
	low, high := q.idRange()
	filter = bson.M{"_id": bson.M{"$gte": low, "$lt": high}}
	if q.Tag == "" {
		return filter, "_id_"
	}
	filter["tags"] = q.Tag
	return filter, "tags"
}

func mongoOrder(q Query) *options.FindOptionsBuilder {
	_, index := mongoRange(q)
	direction := 1
	if q.Descending {
		direction = -1
	}
	return options.Find().SetHint(index).SetSort(bson.M{"_id": direction}).SetLimit(int64(max(q.Limit, 0)))
}

func (db *mongoDB) find(ctx context.Context, collection string, needsIndexes bool, filter bson.M, settings *options.FindOptionsBuilder) ([]Doc, error) {
	// The default first batch of 101 would cost most lists a second round trip.
	settings.SetBatchSize(100_000)
	var docs []Doc
	err := db.on(ctx, collection, needsIndexes, func(ctx context.Context, c *mongo.Collection) error {
		cursor, err := c.Find(ctx, filter, settings)
		if err != nil {
			return err
		}
		defer func() { _ = cursor.Close(ctx) }() // cursor.Err reports
		for cursor.Next(ctx) {
			doc, err := fromMongo(cursor.Current)
			if err != nil {
				return err
			}
			docs = append(docs, doc)
		}
		return cursor.Err()
	})
	if err != nil {
		return nil, err
	}
	return docs, nil
}

// fromMongo undoes toMongo.
func fromMongo(stored []byte) (doc Doc, err error) {
	err = EachField(stored, func(name []byte, value Value) {
		switch string(name) {
		case "_id":
			doc.ID = value.Text()
		case "rev":
			doc.Rev = value.Int()
		case "rank":
			doc.Rank = value.Int()
		case "tags":
			doc.Tags = value.Texts()
		case "unique":
			doc.Unique = value.Texts()
		case "body":
			doc.Body = bytes.Clone(value.Document())
		}
	})
	return doc, err
}
