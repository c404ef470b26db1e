package gslave

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/store"
)

// unrecordedHosts stands for the hosts of a stage that gslave kept no entry for.
const unrecordedHosts = "unrecorded.gslave"

var notInHostName = regexp.MustCompile(`[^\w.:-]`)

// History returns the record as a finished muster run. names gives host names
// by address.
//
// gslave calls a run a success whatever its commands did. Here a stage that has
// an error shows it, and a run that was left running is a failure.
func (r Record) History(names map[string]string) (store.Run, store.Plan, []store.Event) {
	run := store.Run{
		ID: r.ID, Key: fmt.Sprintf("gslave/%d", r.ID), Task: "gslave", Requester: store.Actor{ID: "import:gslave", Via: "import"},
		Status: store.Succeeded, Summary: "Imported from gslave, which reports success even if commands fail",
	}
	hostEnd := store.EventHostSucceeded
	if r.Status != Succeed {
		run.Status, run.Summary, hostEnd = store.Failed, "Imported from gslave, where it never finished", store.EventHostStopped
	}
	var plan store.Plan
	var events []store.Event
	var all []string
	// gslave's map has lost the order of the stages.
	for _, name := range slices.SortedFunc(maps.Keys(r.Stages), func(a, b string) int {
		return cmp.Or(r.Stages[a].Time.Compare(r.Stages[b].Time), strings.Compare(a, b))
	}) {
		stage := r.Stages[name]
		hosts, happened := stage.events(name, names)
		plan.Stages = append(plan.Stages, store.PlanStage{Name: name, Hosts: hostlist.Fold(hosts)})
		all, events = append(all, hosts...), append(events, happened...)
		if run.Finished = stage.Time; run.Started.IsZero() {
			run.Created, run.Started = stage.Time, stage.Time
		}
	}
	run.Hosts = hostlist.Fold(all)
	for _, host := range store.Names(run.Hosts) {
		events = append(events, store.Event{Type: hostEnd, Time: run.Finished, Host: host})
		run.Counts.Hosts++
	}
	run.Counts.Steps, run.Counts.StepsDone = len(all), len(all)
	if run.Status == store.Succeeded {
		run.Counts.Succeeded = run.Counts.Hosts
	} else {
		run.Counts.Stopped = run.Counts.Hosts
	}
	return run, plan, append(events, store.Event{Type: store.EventRunFinished, Time: run.Finished, Name: string(run.Status), Text: run.Summary})
}

func (s Stage) events(name string, names map[string]string) (hosts []string, events []store.Event) {
	results := maps.Clone(s.Hosts)
	// gslave leaves a failed host's output empty, and an unreachable host out.
	silent := slices.ContainsFunc(slices.Collect(maps.Values(results)), func(r HostResult) bool { return r.Output == "" })
	if len(results) == 0 || s.Event != "" && !silent {
		results = map[string]HostResult{unrecordedHosts: {}}
		maps.Copy(results, s.Hosts)
	}
	for _, key := range slices.Sorted(maps.Keys(results)) {
		host := notInHostName.ReplaceAllString(cmp.Or(names[key], key, unrecordedHosts), "_")
		hosts = append(hosts, host)
		add := func(kind store.EventType, text, output string) {
			events = append(events, store.Event{Type: kind, Time: s.Time, Host: host, Stage: name, Text: text, Output: store.Output(output)})
		}
		add(store.EventStarted, "", "")
		result := results[key]
		for chunk := range slices.Chunk([]byte(result.Output), 1<<20) {
			add(store.EventOutput, "", string(chunk))
		}
		switch {
		case result.Error != "" || s.Event != "" && result.Output == "":
			add(store.EventTolerated, cmp.Or(result.Error, s.Event), "")
		case s.Status != Succeed:
			add(store.EventCancelled, "gslave never finished this stage", "")
		default:
			add(store.EventSucceeded, "", "")
		}
	}
	return hosts, events
}
