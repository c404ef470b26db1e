package stages

import (
	"time"

	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/runner"
)

func lifecycleKinds(site *Site) []task.Kind {
	kind := func(name, does string, timeout time.Duration, wrap func(joinStage) task.Action) task.Kind {
		return task.Kind{Mode: "Pool", Type: name, New: func() task.Action { return wrap(joinStage{site: site, does: does, timeout: timeout}) }}
	}
	const never = runner.NoTimeout
	return []task.Kind{
		kind("Adopt", "record the running node as the pool's", joinTimeout, func(s joinStage) task.Action { return &adoptNode{s} }),
		kind("Drain", "drain the node and wait for its jobs", never, func(s joinStage) task.Action { return &drainMember{s} }),
		kind("Remove", "check again that the node is empty, stop slurmd, and remove the node and the cluster's key", never, func(s joinStage) task.Action { return &removeNode{s} }),
		kind("Spare", "restore what the join replaced, and make the host a spare", joinTimeout, func(s joinStage) task.Action { return &makeSpare{s} }),
		kind("Turn", "wait until the pool can do without the node", never, func(s joinStage) task.Action { return &awaitTurn{s} }),
		kind("Hold", "keep users off the node with a reservation", joinTimeout, func(s joinStage) task.Action { return &holdNode{s} }),
		kind("Verify", "run the pool's checks and a test job behind the reservation", joinTimeout, func(s joinStage) task.Action { return &verifyNode{s} }),
		kind("Resume", "open the node to users", never, func(s joinStage) task.Action { return &resumeMember{s} }),
		kind("Provision", "create the machine with the pool's provision task", runner.DefaultTimeout, func(s joinStage) task.Action { return &provisionMachine{s} }),
		kind("Release", "destroy the machine with the pool's release task", runner.DefaultTimeout, func(s joinStage) task.Action { return &releaseMachine{s} }),
	}
}
