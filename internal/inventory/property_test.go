package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
)

func TestHostsAreReadAsWrittenHoweverTheFileIsLaidOut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		gap := rapid.StringMatching(`[ \t]{1,3}`)
		end := rapid.SampledFrom([]string{"\n", "\r\n", "  \n", "\t\r\n", "\n\n", "\n# a note\n", "\r\n; a note\r\n"})
		quote := rapid.SampledFrom([]string{"", `"`, "'"})
		var text strings.Builder
		text.WriteString(rapid.SampledFrom([]string{"", "\ufeff", "\n"}).Draw(t, "start"))
		want := map[string]string{}
		for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`[a-z][a-z0-9-]{0,6}[0-9]`), 1, 8, rapid.ID).Draw(t, "names") {
			group, port, q := rapid.StringMatching(`g[a-c]`).Draw(t, "group"), rapid.IntRange(1, 65535).Draw(t, "port"), quote.Draw(t, "quote")
			fmt.Fprintf(&text, "[%s]%s%s%sansible_port=%s%d%s%s", group, end.Draw(t, "end"), name, gap.Draw(t, "gap"), q, port, q, end.Draw(t, "end"))
			want[name] = fmt.Sprint([]string{group}, port)
		}
		parsed, err := Parse(text.String())
		if err != nil {
			t.Fatalf("%q: %v", text.String(), err)
		}
		got := map[string]string{}
		for _, host := range parsed.Hosts {
			got[host.Name] = fmt.Sprint(host.Groups, host.Port)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("%q was misread:\n%s", text.String(), diff)
		}
	})
}
