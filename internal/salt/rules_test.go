package salt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/lab/saltlab"
)

func newKey(t testing.TB) Key {
	key, err := ParseKey(saltlab.NewKey(t))
	wantError(t, err, "")
	return key
}

// listings returns a master whose salt-key prints these listings in turn, and does nothing else.
func listings(replies ...string) *Master {
	return OverCommands(func(_ context.Context, script string) (stdout, _ []byte, _ int, _ error) {
		if strings.Contains(script, " -p ") {
			stdout, replies = []byte(replies[0]), replies[1:]
		}
		return stdout, nil, 0, nil
	}, "")
}

func TestAChangeIsBelievedOnlyWhenItIsReadBack(t *testing.T) {
	ours, theirs := newKey(t), newKey(t)
	in := func(list string, key Key) string { return fmt.Sprintf(`{%q: {"n": %s}}`, list, JSON(key.PEM())) }
	record := func() error { return nil }

	_, err := listings(in("minions_pre", ours), in("minions", theirs)).Accept(t.Context(), "n", ours, record)
	wantError(t, err, "changed while it was being accepted")
	_, err = listings(in("minions_pre", ours), in("minions_pre", ours)).Accept(t.Context(), "n", ours, record)
	wantError(t, err, "did not accept")
	_, err = listings(in("minions", ours), in("minions", ours)).Delete(t.Context(), map[string]Key{"n": ours})
	wantError(t, err, "still trusts")
}

func TestWaitersShareARequestThatBeganAfterTheyAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		s := newSharer(0, func(ctx context.Context, ids []string) ([]string, error) {
			requests.Add(1)
			time.Sleep(time.Second)
			return ids, ctx.Err()
		})
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				if ids, err := s.Do(t.Context(), fmt.Sprint(i)); err != nil || !slices.Contains(ids, fmt.Sprint(i)) {
					t.Errorf("caller %d got %v, %v", i, ids, err)
				}
			})
		}
		if callers.Wait(); requests.Load() != 2 {
			t.Errorf("50 callers made %d requests, want 2", requests.Load())
		}
	})
}

func TestACancelledCallerDoesNotFailTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSharer(time.Minute, func(ctx context.Context, _ []string) (bool, error) { return true, ctx.Err() })
		_, _ = s.Do(t.Context()) // so that the next sender waits out the gap, and is joined
		hasty, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		result := make(chan error)
		go func() { _, err := s.Do(hasty); result <- err }()
		synctest.Wait()
		_, err := s.Do(t.Context())
		if wantError(t, err, ""); !errors.Is(<-result, context.DeadlineExceeded) {
			t.Error("the cancelled caller got an answer")
		}
	})
}

func TestALostPingDoesNotDelayTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		m := OverCommands(func(ctx context.Context, _ string) ([]byte, []byte, int, error) {
			if time.Since(start) > 0 {
				return []byte(`{"n": true}`), nil, 0, nil
			}
			<-ctx.Done()
			return nil, nil, 0, ctx.Err()
		}, "")
		if wantError(t, m.AwaitPing(t.Context(), "n"), ""); time.Since(start) != time.Second {
			t.Errorf("took %s on the test's own clock, want one gap", time.Since(start))
		}
	})
}

func TestWhoseMinionItIs(t *testing.T) {
	ours, theirs := newKey(t), newKey(t)
	for name, c := range map[string]struct {
		minion  Minion
		serves  bool
		refusal string
	}{
		"never set up":             {Minion{CachedID: "golden"}, false, ""},
		"trusts us by any name":    {Minion{Pinned: ours, Masters: []string{"10.0.0.1"}}, true, ""},
		"names us":                 {Minion{Masters: []string{"other", "SALT.example.org:4506"}}, true, ""},
		"names another":            {Minion{Masters: []string{"other"}}, false, "salt.aliases"},
		"names us, trusts another": {Minion{Pinned: theirs, Masters: []string{"salt.example.org"}}, false, theirs.Fingerprint()},
	} {
		t.Run(name, func(t *testing.T) {
			serves, err := c.minion.Serves(ours, "salt.example.org")
			if wantError(t, err, c.refusal); serves != c.serves {
				t.Errorf("serves is %v", serves)
			}
		})
	}
}

func TestMinionConfigIsReadHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{
		"master: m\nid: 007\nmaster_port: 14506\n",
		"\ufeffmaster: m  \r\nid: '007'\r\nmaster_port: \"14506\"\r\n",
		"master: 'm'#old\nid: 007\nmaster_port: 14506\nargs: [-f, -]",
		"# note\nmaster:\n  - m\nid: 007\nmaster_port: 14506\ngrains: {a: [1]}",
	} {
		var c minionConfig
		wantError(t, c.parse("minion\x00master: old\nid: old\x00minion.d/a.conf\x00"+text+"\x00minion.d/b.conf\x00# empty\x00"), "")
		if c.ID != "007" || !slices.Equal(c.Master, texts{"m"}) || c.RequestPort != "14506" {
			t.Errorf("%q gave %+v", text, c)
		}
	}
	wantError(t, new(minionConfig).parse("minion.d/a.conf\x00master: [\x00"), `"minion.d/a.conf" on this host cannot be read`)
}

func TestTextStaysTextOnSaltsCommandLine(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[ -~\n\téü😀]{0,20}`).Draw(t, "text")
		written := word(JSON(text))
		var read string
		if err := yaml.Unmarshal([]byte(written), &read); err != nil || read != text || strings.ContainsAny(written, "#\n\t") {
			t.Fatalf("%q is written %s and read as %q: %v", text, written, read, err)
		}
	})
	wantError(t, Job{Function: "cmd.run", Args: []json.RawMessage{JSON("A=b make")}}.Validate(), "Pass it under kwargs")
}
