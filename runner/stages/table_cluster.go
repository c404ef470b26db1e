package stages

import (
	"time"

	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
)

func clusterKinds(site *Site) []task.Kind {
	step := func(does string) joinStage { return joinStage{site: site, does: does, timeout: joinTimeout} }
	slow := func(does string) joinStage { return joinStage{site: site, does: does, timeout: runner.DefaultTimeout} }
	return []task.Kind{
		{Mode: "Slurm", Type: "Controller", New: func() task.Action {
			return &checkController{step("check that the controller is set up for the pool")}
		}},
		{Mode: "Node", Type: "Preflight", New: func() task.Action {
			return &preflight{step("check that the host is spare and reaches the controller")}
		}},
		{Mode: "Node", Type: "Baseline", New: func() task.Action {
			return &baseline{slow("install missing packages, and set the time zone and NTP servers")}
		}},
		{Mode: "Node", Type: "Compare", New: func() task.Action {
			return &compareNode{step("compare the clock, Slurm version and user ids with the controller's")}
		}},
		{Mode: "Slurm", Type: "Key", New: func() task.Action {
			return &deliverKey{step("deliver the cluster's key and prove that it works")}
		}},
		{Mode: "Slurm", Type: "Reserve", New: func() task.Action {
			return &reserveNode{step("keep users off the node with a reservation")}
		}},
		{Mode: "Slurm", Type: "Start", New: func() task.Action {
			return &startSlurmd{step("start slurmd and read back the node's partitions and GRES")}
		}},
		{Mode: "Node", Type: "Checks", New: func() task.Action {
			return &poolChecks{step("compare the hardware with what the pool expects, and run the pool's checks")}
		}},
		{Mode: "Slurm", Type: "TestJob", New: func() task.Action {
			return &testJob{step("finish a real job on the node")}
		}},
		{Mode: "Slurm", Type: "Release", New: func() task.Action {
			return &releaseNode{joinStage: step("enable slurmd at boot and open the node to users")}
		}},
		{Mode: "Slurm", Type: "Confirm", New: func() task.Action {
			return &confirmNode{step("confirm that the node is in service")}
		}},
		{Mode: "Slurm", Type: "Drain", New: func() task.Action { return &slurmDrain{site: site} }},
		{Mode: "Slurm", Type: "Resume", New: func() task.Action { return &slurmResume{onNode{site: site}} }},
		{Mode: "Slurm", Type: "Submit", New: func() task.Action { return &slurmSubmit{site: site} }},
	}
}

// joinTimeout bounds a stage of a join that installs nothing.
const joinTimeout = 10 * time.Minute
