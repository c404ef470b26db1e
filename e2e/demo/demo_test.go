// Package demo_test is `make demo`. It is a test so that it can use the lab, and so that it cannot rot.
package demo_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/saltlab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/internal/lab/slackdouble"
	"github.com/muster-ops/muster/store"
)

var (
	engine = flag.String("store", string(site.SQLite), "sqlite or mongodb")
	keep   = flag.Bool("keep", false, "stay up until interrupted")
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	operator = "U0DEMO"
	command  = "/scale-up gpu 4"
)

const config = `access: [{role: operator, slackUsers: [%s], groups: [gpu]}]
salt:
  master: %s
  api: {url: %q, username: %s, password: %s, eauth: %s}
clusters:
  main: {controller: ctl}
pools:
  gpu: {cluster: main, group: gpu, partition: main, features: [pool]}
`

func heading(format string, args ...any) { fmt.Printf("\n== "+format+"\n", args...) }

func TestScaleUpFromSlack(t *testing.T) {
	if *engine != string(site.SQLite) && *engine != string(site.MongoDB) {
		t.Fatalf("there is no store %q: use sqlite or mongodb", *engine)
	}
	heading("Starting a Slurm controller, a Salt master, six spare hosts and muster")
	l := lab.New(t, lab.Options{Nodes: 6, Slurm: &lab.Slurm{}})
	salt := saltlab.Start(t, l, saltlab.Options{})
	for _, node := range l.Nodes {
		salt.InstallMinion(t, node)
	}
	slack := slackdouble.New(t, slackdouble.Options{})
	s := site.New(t, site.Options{
		Lab: l, Group: "gpu", Store: site.Store(*engine),
		Config: slack.Config(false) + fmt.Sprintf(config, operator, salt.Address, salt.URL, saltlab.Username, saltlab.Password, saltlab.Eauth),
	})
	slack.SetApp(s.URL)
	genuine, doubles := "", "Slack and Salt"
	if saltlab.Real() {
		genuine, doubles = "Salt, ", "Slack"
	}
	fmt.Printf("Real:    muster on %s, %ssshd, munge and %s, in namespaces with no route out\n", *engine, genuine, l.Controller.Exec(t, "sinfo -V"))
	fmt.Printf("Doubles: %s. The hosts have no GPUs.\n", doubles)

	heading("alice submits a job. The pool is empty, so it waits")
	job := l.Controller.QueueUserJob(t)
	fmt.Println(l.Controller.Exec(t, "squeue -o '%.5i %.6u %.8T %R'"))

	heading("An operator types %s; Slack signs it and posts it to muster", command)
	scaleUp(t, s, slack)

	heading("sinfo")
	fmt.Println(l.Controller.Exec(t, "sinfo"))

	heading("alice's job")
	node, testJob := job.AwaitAfterTestJob(t)
	fmt.Printf("It ran on %s, after the test job %s had completed there.\n", node, testJob)

	if *keep {
		stayUp(t, s)
	}
}

// scaleUp sends the command and prints the thread as it grows.
func scaleUp(t *testing.T, s *site.Site, slack *slackdouble.Slack) {
	exchange, err := slack.Command(operator, slackdouble.Channel, command)
	if err != nil {
		t.Fatal(err)
	}
	reply := exchange.Await(t).String()
	fmt.Printf("(only visible to you) %s\n", reply)
	var id int64
	if _, err := fmt.Sscanf(reply, "Run %d", &id); err != nil {
		t.Fatal("muster did not start a run")
	}

	ctx, stop := context.WithCancel(t.Context())
	var printing sync.WaitGroup
	defer printing.Wait()
	defer stop()
	printing.Go(func() { slack.Follow(ctx, os.Stdout) })
	lab.Eventually(t, func() error {
		if roots := slack.Roots(slackdouble.Channel); len(roots) == 0 || !roots[0].Shows("*succeeded*") && !roots[0].Shows("*failed*") {
			return errors.New("the thread has not ended")
		}
		return nil
	})
	run := s.Await(t, id, store.Succeeded, "4 joined")
	stop()
	printing.Wait()
	fmt.Printf("From command to verified: %s\n", run.Finished.Sub(run.Created).Round(100*time.Millisecond))
}

func stayUp(t *testing.T, s *site.Site) {
	door := lab.Expose(t, strings.TrimPrefix(s.URL, "http://"))
	url := fmt.Sprintf("http://%s:%d", door.Address, door.Port)
	heading("Everything stays up until Ctrl-C")
	fmt.Printf("Console: %s (user %s, password %s)\nOr, in another terminal:\n", url, site.Username, site.Password)
	fmt.Printf("  export MUSTER_URL=%s MUSTER_TOKEN=%s\n  %s scale-up gpu 2\n  %[3]s exec ctl -- sinfo\n", url, s.Token, site.Binary(t))
	for {
		time.Sleep(time.Hour)
	}
}
