package docdb_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
)

// openMongo waits for the server, which may be starting or electing itself.
func openMongo(t *testing.T, o docdb.MongoOptions) (db docdb.DB) {
	t.Helper()
	lab.Eventually(t, func() (err error) {
		db, err = docdb.OpenMongo(t.Context(), o)
		return err
	})
	t.Cleanup(func() { wantErr(t, db.Close(), nil) })
	return db
}

// directly returns a database that bypasses the package under test.
func directly(t *testing.T, server lab.MongoDB) *mongo.Database {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(server.URI).SetDirect(true).SetServerSelectionTimeout(lab.Patience))
	wantErr(t, err, nil)
	t.Cleanup(func() { wantErr(t, client.Disconnect(context.Background()), nil) })
	return client.Database(server.Database)
}

func TestMongoDocumentsAreReadableAndIndexed(t *testing.T) {
	ctx, server := t.Context(), lab.Mongo(t)
	db, raw := openMongo(t, docdb.MongoOptions{URI: server.URI, Database: server.Database, Timeout: lab.Patience}), directly(t, server)
	_, err := db.Get(ctx, "runs", "a")
	wantErr(t, err, nil)
	if names, err := raw.ListCollectionNames(ctx, bson.M{}); err != nil || len(names) > 0 {
		t.Fatalf("opening and reading made %v (%v)", names, err)
	}
	docs := numbered(2000, "all", "other")
	for i := range docs {
		docs[i].Rank = int64(i)
	}
	docs[7].Body = body(t, bson.M{"task": "deploy"})
	wantErr(t, db.Insert(ctx, "runs", docs...), nil)
	wantErr(t, raw.Collection("muster_runs").FindOne(ctx, bson.M{"body.task": "deploy"}).Err(), nil)
	wantErr(t, db.Snapshot(ctx, nil), docdb.ErrNoSnapshot)

	wantErr(t, raw.RunCommand(ctx, bson.M{"profile": 2}).Err(), nil)
	for _, q := range []docdb.Query{{}, {Tag: "all"}, {Tag: "all", Descending: true}, {Prefix: "0005"}} {
		q.After, q.Before, q.Limit = "000400", "001500", 5
		_, err := db.List(ctx, "runs", q)
		wantErr(t, err, nil)
	}
	_, err = db.TopRank(ctx, "runs")
	wantErr(t, err, nil)
	var plans []struct {
		Summary string `bson:"planSummary"`
		Keys    int    `bson:"keysExamined"`
		Sorted  bool   `bson:"hasSortStage"`
	}
	cursor, err := raw.Collection("system.profile").Find(ctx, bson.M{"command.find": "muster_runs"})
	wantErr(t, err, nil)
	if err := cursor.All(ctx, &plans); err != nil || len(plans) != 5 {
		t.Fatalf("profiled %+v, %v", plans, err)
	}
	for _, plan := range plans {
		if !strings.HasPrefix(plan.Summary, "IXSCAN") || plan.Sorted || plan.Keys > 6 {
			t.Errorf("not a short index range: %+v", plan)
		}
	}
}

func TestMongoCredentialsApplyWhenTheURIHasNone(t *testing.T) {
	server := lab.Mongo(t)
	const password = "p@ss:w/rd%"
	create := bson.D{{Key: "createUser", Value: "ann"}, {Key: "pwd", Value: password}, {Key: "roles", Value: bson.A{"readWrite"}}}
	wantErr(t, directly(t, server).RunCommand(t.Context(), create).Err(), nil)
	o := docdb.MongoOptions{URI: server.URI, Username: "ann", Password: password, AuthSource: server.Database, Timeout: lab.Patience}
	db, err := docdb.OpenMongo(t.Context(), o)
	wantErr(t, err, nil)
	wantErr(t, db.Close(), nil)
	o.Password = "hunter2"
	if _, err := docdb.OpenMongo(t.Context(), o); refusal.As(err) == nil || strings.Contains(err.Error(), o.Password) {
		t.Errorf("wrong password: %v", err)
	}
}

// crowd makes many reads at once, and returns how many of them failed.
func crowd(t *testing.T, db docdb.DB, size int) int {
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	var failed atomic.Int32
	var reading sync.WaitGroup
	for range size {
		reading.Go(func() {
			if _, err := db.Get(ctx, "hosts", "a"); err != nil {
				failed.Add(1)
			}
		})
	}
	reading.Wait()
	wantErr(t, ctx.Err(), nil)
	return int(failed.Load())
}

func TestALongLineOfOperationsIsNoOutage(t *testing.T) {
	mongod := lab.StartMongod(t, "--setParameter", "enableTestCommands=1")
	server := mongod.Database()
	// One connection and slow reads: the last waits 3 s, and the driver gives up after 2.
	db := openMongo(t, docdb.MongoOptions{URI: "mongodb://" + mongod.Address + "/?maxPoolSize=1", Database: server.Database, Timeout: 4 * time.Second})
	slow := bson.D{
		{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: "alwaysOn"},
		{Key: "data", Value: bson.M{"failCommands": bson.A{"find"}, "blockConnection": true, "blockTimeMS": 5}},
	}
	wantErr(t, directly(t, server).Client().Database("admin").RunCommand(t.Context(), slow).Err(), nil)
	if failed := crowd(t, db, 600); failed > 0 {
		t.Errorf("%d reads failed", failed)
	}
}

func TestReplicaSetFreezesSnapshotsAndOutlivesAnOutage(t *testing.T) {
	mongod := lab.StartMongod(t, "--replSet", "test")
	server := mongod.Database()
	members := bson.M{"_id": "test", "members": bson.A{bson.M{"_id": 0, "host": mongod.Address}}}
	wantErr(t, directly(t, server).Client().Database("admin").RunCommand(t.Context(), bson.M{"replSetInitiate": members}).Err(), nil)
	o := docdb.MongoOptions{URI: server.URI, Database: server.Database, Timeout: lab.Patience}
	db := openMongo(t, o)
	wantFrozenSnapshot(t, db, db)

	o.Timeout = time.Second
	impatient := openMongo(t, o)
	mongod.Kill()
	if err := impatient.Insert(t.Context(), "later", docdb.Doc{ID: "lost"}); !refusal.Is(err, refusal.Unavailable) {
		t.Errorf("during the outage: %v", err)
	}
	// Taking turns at finding out would last longer than the crowd is given.
	if failed := crowd(t, impatient, 10_000); failed != 10_000 {
		t.Errorf("only %d reads failed during the outage", failed)
	}
	mongod.Start(t)
	lab.Eventually(t, func() error { return impatient.Ping(t.Context()) })
	wantDocs(t, db, "later", docdb.Query{}, numbered(2, "t")...)
}
