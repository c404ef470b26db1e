package hostlist

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/refusal"
)

func TestExpandReadsListsAsPeopleTypeThem(t *testing.T) {
	for list, want := range map[string]string{
		"gpu[01-03,7],login1":    "gpu01 gpu02 gpu03 gpu7 login1",
		"n[8-11]":                "n8 n9 n10 n11",
		"n[098-101]":             "n098 n099 n100 n101",
		"r[1-2]n[1-2].example":   "r1n1.example r1n2.example r2n1.example r2n2.example",
		"10.0.0.[1-2]":           "10.0.0.1 10.0.0.2",
		" a, b\r\nc\u00a0d,,a, ": "a b c d a",
		"n[1, 3 - 4]":            "n1 n3 n4",
		"[2001:db8::1],fd00::2":  "2001:db8::1 fd00::2",
		"节点[1-2]":                "节点1 节点2",
		"":                       "",
	} {
		got, err := Expand(list)
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("Expand(%q) = %q, %v; want %s", list, got, err, want)
		}
	}
}

func TestExpandNamesTheMistake(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-2":                     "do not pair up",
		"n1-2]":                     "do not pair up",
		"n[[1]]":                    "do not pair up",
		"n[]":                       "not a number or a range",
		"n[a-c]":                    "not a number or a range",
		"n[1:4]":                    "not a number or a range",
		"n[1-]":                     "not a number or a range",
		"n[1-99999999999999999999]": "not a number or a range",
		"n[4-1]":                    "Write 1-4",
		"n[1-04]":                   "Write 01-04",
		strings.Repeat("n", 256):    "longer than 255",
	} {
		if _, err := Expand(list); !refusal.Is(err, refusal.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("Expand(%q): got %v, want %q", list, err, want)
		}
	}
}

func TestExpansionStopsExactlyAtTheLimit(t *testing.T) {
	if names, err := Expand("n[1-100000]"); err != nil || len(names) != MaxHosts {
		t.Fatalf("at the limit: %d names, %v", len(names), err)
	}
	for _, list := range []string{"n[0-100000]", "n[1-100000],x", "n[0-999999999999999999]", "a[1-999]b[1-999]c[1-999]"} {
		if _, err := Expand(list); !refusal.Is(err, refusal.TooLarge) {
			t.Errorf("Expand(%q): got %v, want too large", list, err)
		}
	}
}

func TestFoldWritesShortLists(t *testing.T) {
	for names, want := range map[string]string{
		"gpu03 gpu01 login1 gpu02 gpu07 gpu01": "gpu[01-03,07],login1",
		"n10 n9 n8":                            "n[8-10]",
		"n1 n01 n02 n2":                        "n[1-2,01-02]",
		"r1n1 r1n2 r2n1 r2n2":                  "r1n[1-2],r2n[1-2]",
		"n1.ib0 n2.ib0":                        "n[1-2].ib0",
		"10.0.0.10 10.0.0.9":                   "10.0.0.[9-10]",
		"fd00::1 fd00::2":                      "fd00::1,fd00::2",
		"n n1":                                 "n,n1",
		"":                                     "",
	} {
		if got := Fold(strings.Fields(names)); got != want {
			t.Errorf("Fold(%s) = %q, want %q", names, got, want)
		}
	}
}

func TestCompareCountsLikeAPerson(t *testing.T) {
	want := []string{"gpu", "gpu2", "gpu2a", "gpu10", "node9.b", "node10.a"}
	got := slices.Sorted(slices.Values(want))
	if slices.SortFunc(got, Compare); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A small alphabet makes names that differ in one number likely.
var hostName = rapid.StringMatching(`(n|é|r[12]n|10\.0\.|f:)?0{0,2}[0-9]{1,2}(9{18})?(-ib|\.[01]|x)?`)

func TestFoldingLosesAndInventsNothing(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(hostName, 0, 60).Draw(t, "names")
		before := slices.Clone(names)
		wantRoundTrip(t, names)
		if !slices.Equal(names, before) {
			t.Fatal("Fold changed its argument")
		}
	})
}

func TestCompareIsATotalOrder(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		a, b, c := hostName.Draw(t, "a"), hostName.Draw(t, "b"), hostName.Draw(t, "c")
		if Compare(a, b) != -Compare(b, a) || (Compare(a, b) == 0) != (a == b) {
			t.Fatal("not antisymmetric")
		}
		if Compare(a, b) < 0 && Compare(b, c) < 0 && Compare(a, c) >= 0 {
			t.Fatal("not transitive")
		}
	})
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"gpu[01-04,7],login1", "r[1-2]n[08-11].x", "[::1] a,b", "n[", "\xff,\u00a0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil && refusal.As(err) == nil {
			t.Fatalf("not a refusal: %v", err)
		}
		// Valid host names have no brackets, commas or spaces, but an IPv6 zone can.
		if !strings.Contains(list, "%") {
			wantRoundTrip(t, names[:min(len(names), 500)])
		}
	})
}

func wantRoundTrip(t rapid.TB, names []string) {
	t.Helper()
	folded := Fold(names)
	got, err := Expand(folded)
	if want := slices.Compact(slices.SortedFunc(slices.Values(names), Compare)); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%q folds to %q, which gives %q, %v", want, folded, got, err)
	}
}
