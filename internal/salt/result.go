package salt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Result is one minion's answer to a job.
type Result struct {
	// Failure says why the job failed there. It is empty for a success.
	Failure string
	// Output is the answer as text: a string as it is, one line for each state, else JSON.
	Output string
}

type minionReturn struct {
	Return  json.RawMessage `json:"return"`
	Retcode *int            `json:"retcode"`
	Success *bool           `json:"success"`
}

type stateReturn struct {
	Result  *bool           `json:"result"`
	Comment json.RawMessage `json:"comment"`
	Changes json.RawMessage `json:"changes"`
	Order   int             `json:"__run_num__"`
}

// stateRuns are the functions that answer with the results of states.
var stateRuns = []string{
	"state.apply", "state.high", "state.highstate", "state.single", "state.sls",
	"state.sls_id", "state.template", "state.template_str", "state.test", "state.top",
}

// judge applies the success rule: return code 0, no complaint from Salt, an
// answer other than false, and for a state run at least one state with every
// result true. A test run may also have results that are still open.
func judge(job Job, returned minionReturn) Result {
	result := Result{Output: asText(returned.Return)}
	if slices.Contains(stateRuns, job.Function) {
		result = judgeStates(returned.Return, job.Function == "state.test" || string(job.Kwargs["test"]) == "true")
	}
	switch {
	case result.Failure != "":
	case returned.Retcode == nil:
		result.Failure = "the master's job cache kept no return code for " + job.Function
	case *returned.Retcode != 0:
		result.Failure = fmt.Sprintf("%s ended with return code %d: %s", job.Function, *returned.Retcode, excerpt(result.Output))
	case returned.Success != nil && !*returned.Success:
		result.Failure = fmt.Sprintf("%s failed: %s", job.Function, excerpt(result.Output))
	case string(returned.Return) == "false":
		result.Failure = job.Function + " returned false"
	}
	return result
}

func judgeStates(answer json.RawMessage, testRun bool) Result {
	var states map[string]stateReturn
	if json.Unmarshal(answer, &states) != nil {
		// A render error, a missing SLS or a run in progress is a list of sentences.
		return Result{Failure: "no state ran: " + excerpt(asText(answer)), Output: asText(answer)}
	}
	if len(states) == 0 {
		return Result{Failure: "no state ran: the SLS is empty"}
	}
	var failures, lines []string
	for _, tag := range slices.SortedFunc(maps.Keys(states), func(a, b string) int {
		return cmp.Or(cmp.Compare(states[a].Order, states[b].Order), cmp.Compare(a, b))
	}) {
		state := states[tag]
		name := tag
		if parts := strings.Split(tag, "_|-"); len(parts) >= 4 {
			name = fmt.Sprintf("%s (%s.%s)", parts[1], parts[0], parts[len(parts)-1])
		}
		said := name + ": " + asText(state.Comment)
		changes := asText(state.Changes)
		switch {
		case state.Result == nil && testRun:
			lines = append(lines, "would change "+said)
		case state.Result == nil || !*state.Result:
			failures = append(failures, said)
			lines = append(lines, "failed "+said, changes)
		case changes != "" && changes != "{}":
			lines = append(lines, "changed "+said)
		default:
			lines = append(lines, "ok "+said)
		}
	}
	result := Result{Output: strings.Join(lines, "\n")}
	if len(failures) > 0 {
		result.Failure = fmt.Sprintf("%d of %d states failed, first %s", len(failures), len(states), excerpt(failures[0]))
	}
	return result
}

func asText(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	var lines []string
	if json.Unmarshal(value, &lines) == nil {
		return strings.Join(lines, "\n")
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // it was decoded as JSON, or is empty
	return compact.String()
}
