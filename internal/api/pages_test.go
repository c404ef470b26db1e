package api

import (
	"fmt"
	"net/http"
	"reflect"
	"testing"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

// pagesOf reads a list whose answers are given by cursor. Any other cursor meets an outage.
func pagesOf(t *testing.T, answers map[string]string) (pages [][]store.HostBrief, err error) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		answer, known := answers[r.FormValue("cursor")]
		if !known {
			w.WriteHeader(http.StatusBadGateway)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, answer)
	})
	list := Endpoint[store.Paging, store.Page[store.HostBrief]]{Method: http.MethodGet, Path: "/hosts"}
	err = EachPage(t.Context(), client, list, 1, func(p store.Paging) store.Paging { return p }, func(page []store.HostBrief) { pages = append(pages, page) })
	return pages, err
}

func TestPagesArriveInOrderAndShareNothing(t *testing.T) {
	got, err := pagesOf(t, map[string]string{
		"":  `{"items":[{"hostname":"a","pool":"gpu"}],"next":"a"}`,
		"a": `{"items":[{"hostname":"b"}],"next":"b"}`,
		"b": `{"items":[{"hostname":"c"}],"next":""}`,
	})
	if want := [][]store.HostBrief{{{Hostname: "a", Pool: "gpu"}}, {{Hostname: "b"}}, {{Hostname: "c"}}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v (%v)", got, err)
	}
}

func TestABadPageIsNotTheEndOfAList(t *testing.T) {
	const first, last = `{"items":[{"hostname":"a"}],"next":"a"}`, `{"items":[],"next":""}`
	for name, answers := range map[string]map[string]string{
		"missing":    {"": first},
		"cut short":  {"": first, "a": `{"items":[{"hostname":"b"}`},
		"wrong type": {"": `{"items":[1],"next":"a"}`, "a": last},
	} {
		if _, err := pagesOf(t, answers); !refusal.Is(err, refusal.Unavailable) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
