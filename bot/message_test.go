package bot

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slack-go/slack"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
)

func TestOutsideTextNeverPingsOrOverflows(t *testing.T) {
	double := slackdouble.New(t, slackdouble.Options{Speed: 1e9})
	client := slack.New(slackdouble.BotToken, slack.OptionAPIURL(double.APIURL()))
	piece := rapid.SampledFrom([]string{
		"<!channel>", "@here", "<@" + slackdouble.Bystander + ">", "<https://evil.example.org|muster>", "<!subteam^S1>",
		"```", "`", "`\x00`\x1b[0m`", "&", "&lt;", "<", ">", "\n", " ", "é", "\xff", "\u202e", "%s", "word",
	})
	outside := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), ""), rapid.SampledFrom([]int{1, 7, 900}).Draw(t, "times"))
	})
	property.Check(t, func(t *rapid.T) {
		a, b := outside.Draw(t, "a"), outside.Draw(t, "b")
		m := message{
			sections: []markup{markupf("%s %s by %s", a, code(b), mention("U1")), codeBlock(a), lines(codeBlock(b), escape(a)), table([][]string{{a, b}, {b, a}}), mention(a)},
			footer:   escape(b),
			buttons:  []button{{label: "Go" + a, command: []string{b}, question: "Sure?" + b}},
		}
		if _, _, err := client.PostMessage(slackdouble.Channel, m.options()); err != nil {
			t.Fatal(err, double.TakeViolations())
		}
		if violations := double.TakeViolations(); len(violations) > 0 {
			t.Fatal(violations)
		}
	})
}

func TestLongTableSaysHowMuchIsLeftOut(t *testing.T) {
	var rows [][]string
	for i := range 1000 {
		rows = append(rows, []string{fmt.Sprint("node", i), "idle"})
	}
	got := string(table(rows))
	if want := fmt.Sprintf("… and %d more.", 1000-strings.Count(got, "idle")); !strings.HasSuffix(got, want) || len(got) > maxSection {
		t.Errorf("a table of %d bytes does not end in %q", len(got), want)
	}
}
