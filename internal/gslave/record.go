package gslave

import (
	"cmp"
	"time"

	"github.com/muster-ops/muster/internal/progress"
	"github.com/muster-ops/muster/store"
)

// gslave's status words.
const (
	Running = "running"
	Succeed = "succeed"
	Failed  = "failed"
)

// outputBudget bounds the output in one record. Past it, a step shows its tail.
const outputBudget = 32 << 20

// Record is a run as gslave stores and shows it.
type Record struct {
	ID     int64            `json:"taskID" bson:"ID"`
	Stages map[string]Stage `json:"stageInfo" bson:"stageInfo"`
	Status string           `json:"status" bson:"status"`
	// Describe is muster's own: what the run waits for, or how it ended.
	Describe string `json:"describe,omitempty" bson:"-"`
}

// Stage is a stage that has started.
type Stage struct {
	Name   string `json:"name" bson:"name"`
	Status string `json:"status" bson:"status"`
	// Hosts is by address, or by name for a host that has no address to itself.
	Hosts     map[string]HostResult `json:"hostExecuteResult" bson:"hostExecuteResult"`
	RunStatus string                `json:"stageRunStatus" bson:"stageRunStatus"`
	// Event is the stage's last error.
	Event string    `json:"event" bson:"event"`
	Time  time.Time `json:"time" bson:"time"`
}

// HostResult is a stage on one host. gslave calls the output "status".
type HostResult struct {
	Output string `json:"status" bson:"status"`
	Error  string `json:"error" bson:"error"`
}

// View folds a run's log into a Record.
type View struct {
	run    store.Run
	board  *progress.Board
	output map[*progress.Step][]byte
	size   int
}

// NewView returns the view of a run before any of its events.
func NewView(run store.Run, plan store.Plan) *View {
	return &View{run: run, board: progress.New(plan.Stages), output: map[*progress.Step][]byte{}}
}

// Apply takes the run's next event.
func (v *View) Apply(event store.Event) {
	v.board.Apply(event)
	switch step := v.board.StepOf(event); {
	case step == nil:
	case event.Type == store.EventStarted:
		v.output[step] = nil
	case event.Type == store.EventOutput && v.size < outputBudget:
		v.output[step] = append(v.output[step], event.Output...)
		v.size += len(event.Output)
	case event.Type == store.EventOutput:
		v.output[step] = step.Tail
	}
}

// Record returns the run as it stands. hosts are those of its hosts that are still stored.
func (v *View) Record(hosts []store.Host) Record {
	record := Record{ID: v.run.ID, Status: Running, Describe: v.run.Summary, Stages: map[string]Stage{}}
	if v.run.Status == store.Succeeded {
		record.Status = Succeed
	} else if v.run.Status.Final() {
		record.Status = Failed
	}
	sharing, keys := map[string]int{}, map[string]string{}
	for _, host := range hosts {
		sharing[host.DialAddress()]++
	}
	for _, host := range hosts {
		if sharing[host.DialAddress()] == 1 {
			keys[host.Hostname] = host.DialAddress()
		}
	}
	for i := range v.board.Stages {
		if stage := v.stage(i, keys); !stage.Time.IsZero() {
			record.Stages[stage.Name] = stage
		}
	}
	return record
}

func (v *View) stage(index int, keys map[string]string) Stage {
	stage := Stage{Name: v.board.Stages[index].Name, Status: Succeed, Hosts: map[string]HostResult{}}
	over := true
	for _, host := range v.board.Hosts {
		step := host.Steps[index]
		if step == nil {
			continue
		}
		over = over && (step.State.Ended() || host.Result != "")
		if step.State != progress.Succeeded && step.State != progress.Skipped {
			stage.Status = Failed
		}
		if step.Attempt == 0 {
			continue
		}
		if stage.Time.IsZero() || step.Started.Before(stage.Time) {
			stage.Time = step.Started
		}
		result := HostResult{Output: string(v.output[step])}
		switch step.State {
		case progress.Failed, progress.Tolerated, progress.Stopped, progress.Unknown:
			result.Error = cmp.Or(step.Text, string(step.State))
			stage.Event = result.Error
		default:
		}
		if host.Name != unrecordedHosts {
			stage.Hosts[cmp.Or(keys[host.Name], host.Name)] = result
		}
	}
	if stage.RunStatus = stage.Status; !over && !v.run.Status.Final() {
		stage.Status, stage.RunStatus = Running, ""
	}
	return stage
}
