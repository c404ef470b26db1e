// Package replicaset runs a real three-member MongoDB replica set on loopback.
package replicaset

import (
	"errors"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/muster-ops/muster/internal/lab"
)

const name = "lab"

// Set is a replica set that lasts until the test ends.
type Set struct {
	Members []*lab.Mongod
	// Database is an empty database on the set.
	Database lab.MongoDB
}

// New starts a set and waits for its first primary.
func New(t testing.TB) *Set {
	t.Helper()
	s := &Set{}
	var addresses []string
	var members bson.A
	for id := range 3 {
		member := lab.StartMongodInMemory(t, "--replSet", name, "--oplogSize", "128")
		s.Members, addresses = append(s.Members, member), append(addresses, member.Address)
		members = append(members, bson.M{"_id": id, "host": member.Address})
	}
	s.Database = lab.MongoDB{URI: "mongodb://" + strings.Join(addresses, ",") + "/?replicaSet=" + name, Database: "muster"}
	// Elections come sooner than by default, so that a round of faults holds many.
	config := bson.M{"_id": name, "members": members, "settings": bson.M{"electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 500}}
	if err := command(t, s.Members[0], bson.D{{Key: "replSetInitiate", Value: config}}).Err(); err != nil {
		t.Fatalf("initiate the replica set: %v", err)
	}
	s.Primary(t)
	return s
}

// Primary waits until a member takes writes, and returns it.
func (s *Set) Primary(t testing.TB) (primary *lab.Mongod) {
	t.Helper()
	lab.Eventually(t, func() error {
		for _, member := range s.Members {
			var hello struct {
				Writable bool `bson:"isWritablePrimary"`
			}
			if lab.Listening(member.Address) == nil && command(t, member, bson.D{{Key: "hello", Value: 1}}).Decode(&hello) == nil && hello.Writable {
				primary = member
				return nil
			}
		}
		return errors.New("no member is primary")
	})
	return primary
}

// StepDown makes the primary give up its role, without waiting for the others to catch up.
func (s *Set) StepDown(t testing.TB) {
	t.Helper()
	lab.Eventually(t, func() error {
		return command(t, s.Primary(t), bson.D{
			{Key: "replSetStepDown", Value: 5}, {Key: "secondaryCatchUpPeriodSecs", Value: 0}, {Key: "force", Value: true},
		}).Err()
	})
}

func command(t testing.TB, member *lab.Mongod, command bson.D) *mongo.SingleResult {
	t.Helper()
	client, err := mongo.Connect(options.Client().SetHosts([]string{member.Address}).SetDirect(true))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Disconnect(t.Context()) }() // the answer has been read
	return client.Database("admin").RunCommand(t.Context(), command)
}
