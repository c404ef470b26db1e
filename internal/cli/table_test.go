package cli

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
)

func TestTablesAreAlignedAsTabwriterWould(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "node01", "é", " ", "\t", "\n", "\u00a0", "\x7f", "\xff", "\u202e"})
	cell := rapid.Map(rapid.SliceOf(piece), func(pieces []string) string { return strings.Join(pieces, "") })
	property.Check(t, func(t *rapid.T) {
		columns := rapid.IntRange(1, 4).Draw(t, "columns")
		rows := rapid.SliceOf(rapid.SliceOfN(cell, columns, columns)).Draw(t, "rows")
		var want strings.Builder
		aligned := tabwriter.NewWriter(&want, 0, 0, columnGap, ' ', 0)
		for _, row := range rows {
			var cells []string
			for _, text := range row {
				cells = append(cells, cmp.Or(defuse(strings.Join(strings.Fields(text), " ")), "-"))
			}
			fmt.Fprintln(aligned, strings.Join(cells, "\t"))
		}
		if err, got := aligned.Flush(), layOut(rows); err != nil || got != want.String() {
			t.Fatalf("got\n%swant\n%s%v", got, want.String(), err)
		}
	})
}
