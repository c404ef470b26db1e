// Package property runs the suite's property tests from one fixed seed, so that
// a commit passes or fails the same way everywhere.
package property

import (
	"flag"
	"os"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

const seed = "1"

// fixSeed runs once, because parallel tests read the flag.
var fixSeed = sync.OnceValue(func() error {
	_, chosen := os.LookupEnv("RAPID_SEED")
	flag.Visit(func(f *flag.Flag) { chosen = chosen || f.Name == "rapid.seed" })
	if chosen {
		return nil
	}
	return flag.Set("rapid.seed", seed)
})

// Check is [rapid.Check] with the suite's seed, unless RAPID_SEED or -rapid.seed gives another. 0 is a random one.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := fixSeed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}
