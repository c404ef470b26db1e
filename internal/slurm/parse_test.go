package slurm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
)

func recording(t testing.TB, version, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + version + "/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRecordingsOfBothVersionsReadAlike(t *testing.T) {
	for _, version := range []string{"22.05.8", "24.11.5"} {
		nodes := parseNodes(recording(t, version, "scontrol-show-node-oneliner"))
		want := Node{
			Name: "node3", Address: "10.77.0.13", State: State{Idle, Drain, Dynamic},
			Shape:    Shape{CPUs: 2, Boards: 1, Sockets: 1, CoresPerSocket: 2, ThreadsPerCore: 1, MemoryMB: 24102},
			Features: []string{"pool"}, Partitions: []string{"main", "verify", "short"},
			Reason: "bot: scale down | by x=y", ReasonBy: "root",
		}
		if diff := cmp.Diff(want, nodes[2]); diff != "" || len(nodes) != 3 || nodes[0].AllocatedCPUs != 2 || !nodes[1].State.Usable() {
			t.Errorf("%s: %+v\n%s", version, nodes, diff)
		}
		config, err := parseConfig(recording(t, version, "scontrol-show-config-excerpt"), recording(t, version, "scontrol-show-partition-oneliner"), "")
		if err != nil || config.Release.String() != version[:5] || config.NodePort != 6818 || !config.UsesMunge() || !config.Partitions[0].Default {
			t.Errorf("%s: %+v, %v", version, config, err)
		}
		if lines := config.Missing(Needs{Partition: "short", Features: []string{"pool"}}); lines != nil {
			t.Errorf("%s: a slurm.conf that could not be read is said to lack %q", version, lines)
		}
	}
}

func TestSlurmConfIsReadAsPeopleWriteIt(t *testing.T) {
	settings := recording(t, "24.11.5", "scontrol-show-config-excerpt")
	partitions := recording(t, "24.11.5", "scontrol-show-partition-oneliner")
	for conf, ready := range map[string]bool{
		"NodeSet=a Feature=gpu\nPartitionName=main Nodes=x1,a":                        true,
		"  nodeset=a FEATURE=\"gpu\" # ours\r\npartitionname=main  nodes=\"a\"  \r\n": true,
		"PartitionName=main Nodes=ALL":                                                true,
		"NodeSet=a Feature=gpu\nPartitionName=main Nodes=x1 # Nodes=a":                false,
		"NodeSet=a Feature=cpu\nPartitionName=main Nodes=a":                           false,
	} {
		config, _ := parseConfig(settings, partitions, conf)
		if lines := config.Missing(Needs{Partition: "main", Features: []string{"gpu"}}); (lines == nil) != ready {
			t.Errorf("%q lacks %q", conf, lines)
		}
	}
}

func TestControllerAcceptsOnlyItsOwnAndRecentOlderReleases(t *testing.T) {
	for controller, want := range map[string]string{
		"slurm 22.05.8":     "[22.05 21.08 20.11]",
		"24.05.1":           "[24.05 23.11 23.02]",
		"slurm-wlm 24.11.5": "[24.11 24.05 23.11 23.02]",
		"slurm 26.05.0-rc1": "[26.05 25.11 25.05 24.11]",
	} {
		if release, err := ParseRelease(controller); err != nil || fmt.Sprint(release.NodeReleases()) != want {
			t.Errorf("%s accepts %v (%v), want %s", controller, release.NodeReleases(), err, want)
		}
	}
}

func TestOnlyRecordsWithNoMachineAndNoForeignHoldAreVacant(t *testing.T) {
	for record, vacant := range map[string]bool{
		"State=FUTURE+DYNAMIC_NORM":                                          true,
		"State=UNKNOWN+NOT_RESPONDING":                                       true,
		"State=DOWN* SlurmdStartTime=5 Reason=Not responding [slurm@6]":      true,
		"State=DOWN+DRAIN SlurmdStartTime=5 Reason=muster run 1: x [root@6]": true,
		"State=DOWN Reason=bad disk [root@6]":                                false,
		"State=DOWN+DYNAMIC_NORM Reason=Not responding [slurm@6]":            false,
		"State=IDLE+NOT_RESPONDING SlurmdStartTime=5":                        false,
		"State=FUTURE+BRAND_NEW":                                             false,
	} {
		if node := parseNodes("NodeName=n1 " + record)[0]; node.Vacant() != vacant {
			t.Errorf("%s: vacant is %v", record, !vacant)
		}
	}
}

func TestOurReasonHoldsOnlyANodeThatIsOutOfService(t *testing.T) {
	for state, held := range map[string]bool{"MIXED": false, "IDLE+NOT_RESPONDING": false, "MIXED+DRAIN": true, "DOWN": true, "IDLE+NOVEL": true} {
		nodes := parseNodes("NodeName=n Arch=x86_64\n   State=" + state + " ThreadsPerCore=1\n   Reason=" + Reason("run 3", "scale-down") + " [root@1799408960]\n")
		if len(nodes) != 1 || nodes[0].Held() != held {
			t.Errorf("%s: got %+v, want held to be %v", state, nodes, held)
		}
	}
}

func TestUnknownStateBlocksEveryChange(t *testing.T) {
	cluster := scripted(func(_ context.Context, script string) (string, error) {
		if strings.Contains(script, " update ") || strings.Contains(script, " delete ") || strings.Contains(script, " create ") {
			t.Errorf("changed the cluster: %s", script)
		}
		mark := "\n" + separator + "\n"
		return mark + "NodeName=n1 State=IDLE+DRAIN+DYNAMIC_NORM+BRAND_NEW" + strings.Repeat(mark, strings.Count(script, separator)-1), nil
	})
	ctx := t.Context()
	for i, err := range []error{
		cluster.Drain(ctx, "n1", "run 1", "x"), cluster.Resume(ctx, "n1", "run 1"), cluster.Delete(ctx, "n1"), cluster.ForceDown(ctx, "n1", "run 1", "x"),
	} {
		if err == nil || !strings.Contains(err.Error(), "brand_new") {
			t.Errorf("call %d: %v", i, err)
		}
	}
	if cluster.Retire(ctx, "n1", "run 1", "x") == nil {
		t.Error("retired it")
	}
}

func TestADrainedNodeIsEmptyOnlyWithNoJobAndNoEpilog(t *testing.T) {
	for _, c := range []struct {
		state string
		jobs  []Job
		empty bool
	}{
		{"IDLE+DRAIN", nil, true},
		{"IDLE+DRAIN", []Job{{ID: "7", State: "RUNNING"}}, false},
		{"IDLE+COMPLETING+DRAIN", nil, false},
		{"IDLE+DRAIN+BRAND_NEW", nil, false},
	} {
		node := findNode("NodeName=n1 State="+c.state, "n1")
		if got := (Occupancy{Node: node, Jobs: c.jobs}).Empty(); node == nil || got != c.empty {
			t.Errorf("%s with %d jobs: empty is %v", c.state, len(c.jobs), got)
		}
	}
}

func TestNamesThatSlurmWouldExpandAreRefused(t *testing.T) {
	for _, name := range []string{"", "ALL", "n1,n2", "n[1-2]", "-n", "n 1"} {
		if CheckName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}

func TestGresIsCountedByNameAndType(t *testing.T) {
	node := Node{Gres: "gpu:a100:2(S:0,1),gpu:v100:1,nic"}
	for gres, has := range map[string]bool{"gpu:3": true, "gpu:a100:2,nic": true, "gpu:4": false, "gpu:v100:2": false, "fpga": false} {
		if lacks := (Spec{Gres: gres}).Lacks(node); (lacks == "") != has {
			t.Errorf("%s: lacks %q", gres, lacks)
		}
	}
}

func TestAJobKeepsItsInterpreterAfterBlankLines(t *testing.T) {
	for script, want := range map[string]string{
		"\r\n  #!/bin/bash\r\na=(b)": "#!/bin/bash\na=(b)\n",
		"\necho '#!'":                "#!/bin/sh\n\necho '#!'\n",
	} {
		if got := (Submission{Script: script}).text(); got != want {
			t.Errorf("%q is sent as %q, want %q", script, got, want)
		}
	}
}

func TestNoJobNameHidesAJob(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var text string
		var want, got []string
		for i, name := range rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("a|= \n"+jobSeparator)))).Draw(t, "names") {
			want = append(want, fmt.Sprint(i))
			text += strings.ReplaceAll(fmt.Sprintf(" %d main RUNNING alice 1 2 1.50G N/A (null)  n1 99 a|b None ", i), " ", jobSeparator) + name + "\n"
		}
		jobs, err := parseJobs(text)
		for _, job := range jobs {
			if job.User == "alice" && job.MemoryMB == 1536 && job.Features == "a|b" {
				got = append(got, job.ID)
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("read %v (%v), want %v", got, err, want)
		}
	})
}

func FuzzParsers(f *testing.F) {
	for _, name := range []string{"scontrol-show-node-oneliner", "scontrol-show-config-excerpt", "scontrol-show-partition-oneliner"} {
		f.Add(recording(f, "22.05.8", name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, node := range parseNodes(text) {
			if !node.State.Understood() && (node.Vacant() || node.State.Usable()) {
				t.Errorf("%+v is trusted", node)
			}
		}
		// The rest must only not panic.
		config, _ := parseConfig(text, text, text)
		config.Missing(Needs{Partition: "main", Gres: text})
		_, _ = parseJobs(text)
		_, _ = ParseShape(text)
		parseReservations(text)
		GPUs(text)
	})
}
