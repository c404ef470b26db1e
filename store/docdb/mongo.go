package docdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/singleflight"

	"github.com/muster-ops/muster/internal/refusal"
)

// mongoPrefix lets muster's collections share a database with another program's.
const mongoPrefix = "muster_"

// MongoOptions says where a MongoDB database is.
type MongoOptions struct {
	// URI is a connection string. Its read and write concerns are overridden.
	URI string
	// Database defaults to "muster".
	Database string
	// Username, Password and AuthSource apply when the URI has no credentials.
	Username, Password, AuthSource string
	// Timeout bounds each operation, and half of it the wait for a primary.
	// It defaults to 5 s.
	Timeout time.Duration
}

func (o MongoOptions) timeout() time.Duration { return cmp.Or(o.Timeout, 5*time.Second) }

// Connect returns the database once its primary has answered. Reads and writes
// are those of a majority. The caller disconnects the database's client.
func (o MongoOptions) Connect(ctx context.Context) (*mongo.Database, error) {
	settings := options.Client().SetAppName("muster").SetConnectTimeout(o.timeout()).ApplyURI(o.URI).
		SetServerSelectionTimeout(o.timeout() / 2).
		SetReadPreference(readpref.Primary()).
		SetReadConcern(readconcern.Majority()).
		SetWriteConcern(&writeconcern.WriteConcern{W: writeconcern.WCMajority, Journal: new(true)})
	if o.Username != "" && (settings.Auth == nil || settings.Auth.Username == "") {
		var credential options.Credential
		if settings.Auth != nil {
			credential = *settings.Auth
		}
		credential.Username, credential.Password, credential.PasswordSet = o.Username, o.Password, true
		credential.AuthSource = cmp.Or(o.AuthSource, credential.AuthSource)
		settings.SetAuth(credential)
	}
	client, err := mongo.Connect(settings)
	if err != nil {
		return nil, refusal.Invalid.Errorf("The MongoDB address cannot be used: %w. Write database.connPath like mongodb://db.example.org:27017.", err)
	}
	pingCtx, cancel := context.WithTimeout(ctx, o.timeout())
	defer cancel()
	if err := client.Ping(pingCtx, nil); err != nil {
		return nil, errors.Join(explainMongo(ctx, err), client.Disconnect(context.WithoutCancel(ctx)))
	}
	return client.Database(cmp.Or(o.Database, "muster")), nil
}

type mongoDB struct {
	database *mongo.Database
	timeout  time.Duration
	indexed  *sync.Map // names of the collections whose indexes exist
	indexing *singleflight.Group
	queue    *mongoQueue
	snapshot *mongo.Session // set in the copy that Snapshot hands out
}

// mongoDoc is a Doc as MongoDB holds it. Empty keys are left out, which keeps
// the document out of the matching index.
type mongoDoc struct {
	ID     string   `bson:"_id"`
	Rev    int64    `bson:"rev"`
	Tags   []string `bson:"tags,omitempty"`
	Unique []string `bson:"unique,omitempty"`
	Rank   int64    `bson:"rank,omitempty"`
	Body   bson.Raw `bson:"body,omitempty"`
}

func toMongo(doc Doc, rev int64) mongoDoc {
	return mongoDoc{ID: doc.ID, Rev: rev, Tags: doc.Tags, Unique: doc.Unique, Rank: doc.Rank, Body: doc.Body}
}

// OpenMongo connects to a replica set or a standalone server. Opening it and
// calling Get change nothing in the database.
func OpenMongo(ctx context.Context, o MongoOptions) (DB, error) {
	database, err := o.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &mongoDB{database: database, timeout: o.timeout(), indexed: &sync.Map{}, indexing: &singleflight.Group{}, queue: &mongoQueue{}}, nil
}

// call runs one operation under the timeout, and explains its error.
func (db *mongoDB) call(ctx context.Context, operation func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, db.timeout)
	defer cancel()
	if db.snapshot != nil {
		bounded = mongo.NewSessionContext(bounded, db.snapshot)
	}
	return explainMongo(ctx, operation(bounded))
}

// on is call for an operation on one collection. If the operation relies on
// the collection's indexes, the first such call makes them.
func (db *mongoDB) on(ctx context.Context, name string, needsIndexes bool, operation func(context.Context, *mongo.Collection) error) error {
	collection := db.database.Collection(mongoPrefix + name)
	if _, done := db.indexed.Load(name); needsIndexes && !done && db.snapshot == nil {
		// Callers share one attempt, so none of them may cancel it.
		attempt := db.indexing.DoChan(name, func() (any, error) { return nil, db.index(context.WithoutCancel(ctx), name, collection) })
		select {
		case result := <-attempt:
			if result.Err != nil {
				return result.Err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return db.queue.run(ctx, name, db.timeout, func() error {
		return db.call(ctx, func(ctx context.Context) error { return operation(ctx, collection) })
	})
}

// index makes a collection's indexes. That syncs the disk several times, so it
// gets longer than other operations; the ping keeps an outage quick to show.
func (db *mongoDB) index(ctx context.Context, name string, collection *mongo.Collection) error {
	if err := db.Ping(ctx); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, max(db.timeout, time.Minute))
	defer cancel()
	if _, err := collection.Indexes().CreateMany(bounded, mongoIndexes()); err != nil {
		return explainMongo(ctx, fmt.Errorf("index %s: %w", collection.Name(), err))
	}
	db.indexed.Store(name, true)
	return nil
}

func mongoIndexes() []mongo.IndexModel {
	having := func(field string) *options.IndexOptionsBuilder {
		return options.Index().SetName(field).SetPartialFilterExpression(bson.M{field: bson.M{"$exists": true}})
	}
	return []mongo.IndexModel{
		{Keys: bson.D{{Key: "tags", Value: 1}, {Key: "_id", Value: 1}}, Options: having("tags")},
		{Keys: bson.M{"unique": 1}, Options: having("unique").SetUnique(true)},
		{Keys: bson.M{"rank": 1}, Options: having("rank").SetUnique(true)},
	}
}

// explainMongo turns the driver's errors into this package's.
func explainMongo(ctx context.Context, err error) error {
	// A duplicate is certain only if a majority holds the document it met.
	one, _ := errors.AsType[mongo.WriteException](err)
	many, _ := errors.AsType[mongo.BulkWriteException](err)
	confirmed := one.WriteConcernError == nil && many.WriteConcernError == nil
	switch {
	case err == nil, errors.Is(err, ErrStale):
		return err
	case mongo.IsDuplicateKeyError(err) && confirmed:
		return ErrDuplicate
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return refusal.Unavailable.Errorf("MongoDB cannot be used: %w. Check that it is up and has a primary, and the address and credentials under database.", err)
}

func (db *mongoDB) Insert(ctx context.Context, collection string, docs ...Doc) error {
	if err := check(collection, docs...); err != nil || len(docs) == 0 {
		return err
	}
	stored := make([]mongoDoc, len(docs))
	for i, doc := range docs {
		stored[i] = toMongo(doc, 1)
	}
	return db.on(ctx, collection, true, func(ctx context.Context, c *mongo.Collection) error {
		_, err := c.InsertMany(ctx, stored)
		return err
	})
}

func (db *mongoDB) Replace(ctx context.Context, collection string, docs ...Doc) error {
	if err := check(collection, docs...); err != nil {
		return err
	}
	return db.ifAsRead(ctx, collection, docs, func(doc Doc, asRead bson.D) mongo.WriteModel {
		return mongo.NewReplaceOneModel().SetFilter(asRead).SetReplacement(toMongo(doc, doc.Rev+1))
	})
}

func (db *mongoDB) Delete(ctx context.Context, collection string, docs ...Doc) error {
	return db.ifAsRead(ctx, collection, docs, func(_ Doc, asRead bson.D) mongo.WriteModel {
		return mongo.NewDeleteOneModel().SetFilter(asRead)
	})
}

// ifAsRead makes one write for each document, on condition that it still has its Rev.
func (db *mongoDB) ifAsRead(ctx context.Context, collection string, docs []Doc, write func(doc Doc, asRead bson.D) mongo.WriteModel) error {
	if len(docs) == 0 {
		return nil
	}
	writes := make([]mongo.WriteModel, len(docs))
	for i, doc := range docs {
		writes[i] = write(doc, bson.D{{Key: "_id", Value: doc.ID}, {Key: "rev", Value: doc.Rev}})
	}
	return db.on(ctx, collection, true, func(ctx context.Context, c *mongo.Collection) error {
		result, err := c.BulkWrite(ctx, writes)
		if err == nil && result.MatchedCount+result.DeletedCount < int64(len(docs)) {
			return ErrStale
		}
		return err
	})
}

func (db *mongoDB) DeleteAll(ctx context.Context, collection string, q Query) error {
	return deleteInPages(q, func(page Query) (int, error) {
		filter, _ := mongoRange(page)
		docs, err := db.find(ctx, collection, q.Tag != "", filter, mongoOrder(page).SetProjection(partFields[NeitherPart]))
		if err != nil || len(docs) == 0 {
			return 0, err
		}
		filter["_id"] = bson.M{"$in": idsOf(docs)}
		return len(docs), db.on(ctx, collection, false, func(ctx context.Context, c *mongo.Collection) error {
			_, err := c.DeleteMany(ctx, filter)
			return err
		})
	})
}

func (db *mongoDB) Shared() bool { return true }

func (db *mongoDB) Ping(ctx context.Context) error {
	return db.call(ctx, func(ctx context.Context) error { return db.database.Client().Ping(ctx, nil) })
}

func (db *mongoDB) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), db.timeout)
	defer cancel()
	if err := db.database.Client().Disconnect(ctx); !errors.Is(err, mongo.ErrClientDisconnected) {
		return err
	}
	return nil
}
