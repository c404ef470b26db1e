// Package gslave knows the records of gslave, the job runner that muster can
// replace: how they lie in its MongoDB database, and how its API shows a run.
package gslave

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store/docdb"
)

// Host is a host as gslave takes and stores it, less the facts that it gathers.
type Host struct {
	Hostname string `json:"hostname" bson:"hostname"`
	Address  string `json:"address" bson:"address"`
	Group    string `json:"group" bson:"group"`
	Login    struct {
		Username string `json:"username" bson:"username"`
		Password string `json:"password" bson:"password"`
		Port     int    `json:"port" bson:"port"`
		SSHKey   string `json:"sshKey" bson:"sshKey"`
	} `json:"login" bson:"login"`
}

// Task is a task as gslave takes and stores it.
type Task struct {
	Name     string `json:"taskName" bson:"taskName"`
	Template string `json:"template" bson:"template"`
	Values   string `json:"values" bson:"values"`
}

// Database is gslave's database. It is only ever read.
type Database struct{ db *mongo.Database }

// Open connects to gslave's database, and refuses one that holds nothing of gslave's.
func Open(ctx context.Context, where docdb.MongoOptions) (*Database, error) {
	db, err := where.Connect(ctx)
	if err != nil {
		return nil, err
	}
	d := &Database{db: db}
	found, err := db.ListCollectionNames(ctx, bson.M{"name": bson.M{"$in": bson.A{"hosts", "tasks", "stageexecutionresults", "taskNumber"}}})
	if err != nil {
		err = unreadable(err)
	} else if len(found) == 0 {
		err = refusal.NotFound.Errorf("The MongoDB database %q has none of gslave's collections. Check database.basename; gslave's example calls it mncet.", db.Name())
	}
	if err != nil {
		d.Close(ctx)
		return nil, err
	}
	return d, nil
}

// Close disconnects.
func (d *Database) Close(ctx context.Context) {
	_ = d.db.Client().Disconnect(ctx) // nothing was written
}

// Hosts returns every host, oldest first.
func (d *Database) Hosts(ctx context.Context) ([]Host, error) {
	return find[Host](ctx, d.db.Collection("hosts"), bson.M{}, options.Find().SetSort(bson.M{"_id": 1}))
}

// Tasks returns every task, oldest first.
func (d *Database) Tasks(ctx context.Context) ([]Task, error) {
	return find[Task](ctx, d.db.Collection("tasks"), bson.M{}, options.Find().SetSort(bson.M{"_id": 1}))
}

// Records returns the first runs numbered above after, in order.
func (d *Database) Records(ctx context.Context, after, limit int64) ([]Record, error) {
	return find[Record](ctx, d.db.Collection("stageexecutionresults"), bson.M{"ID": bson.M{"$gt": after}},
		options.Find().SetSort(bson.M{"ID": 1}).SetLimit(limit).SetAllowDiskUse(true))
}

// LastRunNumber returns the highest number that gslave has given to a run.
func (d *Database) LastRunNumber(ctx context.Context) (last int64, err error) {
	type numbered struct {
		Counter int64 `bson:"sequence_value"`
		Run     int64 `bson:"ID"`
	}
	for collection, field := range map[string]string{"taskNumber": "sequence_value", "stageexecutionresults": "ID"} {
		top, err := find[numbered](ctx, d.db.Collection(collection), bson.M{}, options.Find().SetProjection(bson.M{field: 1}).SetSort(bson.M{field: -1}).SetLimit(1))
		if err != nil {
			return 0, err
		}
		for _, n := range top {
			last = max(last, n.Counter, n.Run)
		}
	}
	return last, nil
}

func find[T any](ctx context.Context, c *mongo.Collection, filter bson.M, settings *options.FindOptionsBuilder) (found []T, err error) {
	cursor, err := c.Find(ctx, filter, settings)
	if err == nil {
		err = cursor.All(ctx, &found)
	}
	if err != nil {
		return nil, unreadable(fmt.Errorf("%s: %w", c.Name(), err))
	}
	return found, nil
}

func unreadable(err error) error {
	return refusal.Unavailable.Errorf("gslave's database cannot be read: %w. Check that the user may read it, and run the import again.", err)
}
