package stages

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/cluster"
	"github.com/muster-ops/muster/internal/node"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/salt"
	"github.com/muster-ops/muster/internal/sleep"
	"github.com/muster-ops/muster/runner"
	"github.com/muster-ops/muster/store"
)

// saltStage is what the kinds that enrol a pool's node with Salt have in common.
type saltStage struct{ joinStage }

// enrolment is what one of those stages hands to the next.
type enrolment struct {
	// ID is empty until an existing minion that has none has chosen one.
	ID   string
	Link salt.Link
	// Existing is a minion that our master had before. Its id, keys and config are not ours to touch.
	Existing, Installed bool
	PinFile, LogFile    string
	// Listed is set if the master had a key under ID at preflight.
	Listed bool
	// Before and MinionIDBefore are the host's record at preflight.
	Before         store.HostSalt
	MinionIDBefore string

	// LogStart is where the minion's log stood when this run started it.
	LogStart int64
	// Key is the minion's public key, as read from the host.
	Key string
	// Accepted is set just before this run accepts the key.
	Accepted bool
}

const enrolmentMemo = runner.Memo[enrolment]("salt")

// enrolling is one host at one of those stages.
type enrolling struct {
	enrolment
	*cluster.Member
	site *Site
	step *runner.Step
}

func (e *enrolling) save(ctx context.Context) error {
	return enrolmentMemo.Save(ctx, e.step, e.enrolment)
}

func (e *enrolment) key() salt.Key {
	key, _ := salt.ParseKey(e.Key) // no key equals nothing
	return key
}

func (s saltStage) open(ctx context.Context, step *runner.Step) (*enrolling, error) {
	member, err := memberOf(ctx, s.site, step)
	if err != nil {
		return nil, err
	}
	saved, err := enrolmentMemo.Load(step)
	return &enrolling{enrolment: saved, Member: member, site: s.site, step: step}, err
}

// enrol calls do unless the pool has Salt turned off.
func (s saltStage) enrol(ctx context.Context, step *runner.Step, do func(*enrolling) runner.Outcome) runner.Outcome {
	e, err := s.open(ctx, step)
	switch {
	case err != nil:
		return runner.Failed(err)
	case !e.Pool.UsesSalt():
		return runner.Skipped("the pool does not use Salt")
	case e.Link.Master == "" && step.Stage.Type != "Preflight":
		return runner.Failedf("the task has no Salt/Preflight stage before this one. Start from the built-in scale-up task")
	}
	return do(e)
}

func outcomeOf(note string, err error) runner.Outcome {
	if err != nil {
		return runner.Failed(err)
	}
	return runner.Done(note)
}

func minionService() node.Service {
	return node.Service{Unit: "salt-minion", Process: "salt-minion", PIDFile: "/var/run/salt-minion.pid", Command: []string{"salt-minion", "-d"}}
}

// saltNames returns the names by which a minion may know the master.
func (s *Site) saltNames() []string {
	return append([]string{s.Config.Salt.Master}, s.Config.Salt.Aliases...)
}

// saltPreflight finds what would keep the host from becoming a minion, and changes nothing.
type saltPreflight struct{ saltStage }

func (s *saltPreflight) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.enrol(ctx, step, func(e *enrolling) runner.Outcome { return outcomeOf("", e.preflight(ctx)) })
}

func (e *enrolling) preflight(ctx context.Context) error {
	masterKey, err := e.site.Salt.Key(ctx)
	if err != nil {
		return err
	}
	minion, err := salt.ReadMinion(ctx, e.Node)
	if err != nil {
		return err
	}
	e.enrolment = enrolment{
		ID: cmp.Or(minion.ID, minion.CachedID), Link: minion.Link, Installed: minion.Installed,
		PinFile: minion.PinFile(), LogFile: minion.LogFile, Before: e.Host.Salt, MinionIDBefore: e.Host.MinionID,
	}
	if e.Existing, err = minion.Serves(masterKey, e.site.saltNames()...); err != nil {
		return err
	}
	if !e.Existing {
		settings := e.site.Config.Salt
		e.Link = salt.Link{Master: settings.Master, Transport: settings.MinionTransport()}
		e.Link.PublishPort, e.Link.RequestPort = settings.Ports()
		// An id that was only guessed and cached may be that of the image the disk was cloned from.
		if e.ID = cmp.Or(minion.ID, e.Host.Hostname); minion.ID == "" && net.ParseIP(e.ID) != nil {
			e.ID = e.Name()
		}
	}
	if e.ID != "" {
		if err := e.site.soleOwner(ctx, e.Host.Hostname, e.ID); err != nil {
			return err
		}
		state, err := e.site.Salt.Compare(ctx, e.ID, minion.Key)
		if err != nil {
			return err
		}
		e.Listed = state != salt.Absent
	}
	if err := e.checkLink(ctx); err != nil {
		return err
	}
	return e.save(ctx)
}

// soleOwner refuses an id that another stored host has. A clone would pass
// every other check, since it has the same key and its twin answers the ping.
func (s *Site) soleOwner(ctx context.Context, hostname, id string) error {
	owners, err := s.Store.Hosts().List(ctx, store.HostsWithMinion(id))
	for _, owner := range owners {
		if owner.Hostname != hostname {
			return refusal.Conflict.Errorf("The Salt minion id %s belongs to the host %s. If %s was cloned from it, delete the clone's /etc/salt/pki/minion, /etc/salt/minion_id and id setting.", id, owner.Hostname, hostname)
		}
	}
	return err
}

// checkLink tries the master's ports from the host. A minion's own log says the
// same for a wrong address and a wrong transport, and nothing for a blocked publish port.
func (e *enrolling) checkLink(ctx context.Context) error {
	address, transport := "salt.master in muster's config", "salt.transport in muster's config"
	if e.Existing {
		address, transport = "the master setting in this host's minion config", "transport in this host's minion config"
	}
	link := e.Link
	for tries := 1; ; tries++ {
		reached, err := e.Node.Dial(ctx,
			node.Endpoint{Host: link.Master, Port: link.PublishPort, Listen: true},
			node.Endpoint{Host: link.Master, Port: link.RequestPort, Listen: true})
		if err != nil {
			return err
		}
		publish, request := reached[0], reached[1]
		greeted := publish.ZeroMQ() || request.ZeroMQ()
		switch {
		case publish.Blocked() && request.Blocked():
			return fmt.Errorf("no Salt master answers this host at %s, on port %d or %d (%s). Check %s, that salt-master is running, and the firewall",
				link.Master, link.PublishPort, link.RequestPort, request.Why(), address)
		case publish.Blocked() || request.Blocked():
			if request.Blocked() {
				publish = request
			}
			return fmt.Errorf("port %d of the Salt master %s is blocked from this host (%s), though its other port is open. Open it in the firewalls between them",
				publish.Port, link.Master, publish.Why())
		case publish.State == node.PortUntested, greeted == (link.Transport == "zeromq"):
			return nil
		case greeted:
			return fmt.Errorf("the Salt transports do not match: the master at %s speaks zeromq, and the minion would speak %s. Set %s to zeromq", link.Master, link.Transport, transport)
		case tries == 3: // silence may also be a busy master
			return fmt.Errorf("the Salt transports do not match: the master at %s does not speak zeromq, as the minion would. Set %s to the master's, probably tcp", link.Master, transport)
		}
	}
}

// saltInstall installs salt-minion in the master's release, without starting it.
type saltInstall struct{ saltStage }

func (s *saltInstall) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.enrol(ctx, step, func(e *enrolling) runner.Outcome {
		if e.Installed {
			return runner.Skipped("salt-minion is installed")
		}
		versions := []string{s.site.Config.Salt.Version}
		if versions[0] == "" {
			version, err := s.site.Salt.Version(ctx)
			if err != nil {
				return runner.Failed(fmt.Errorf("learn which salt-minion to install, as salt.version is not set: %w", err))
			}
			major, _, _ := strings.Cut(version, ".")
			versions = []string{version, major}
		}
		names := []string{"salt-minion"}
		return outcomeOf("", installPackages(ctx, step, node.Install(node.Packages{
			Apt: names, Dnf: names, Units: names, Versions: versions, Mirror: e.Pool.PackageMirror(),
		})))
	})
}

// saltMinion starts the minion, after giving a new one its settings and the master's key.
type saltMinion struct{ saltStage }

func (s *saltMinion) Run(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.enrol(ctx, step, func(e *enrolling) runner.Outcome {
		err := e.startMinion(ctx)
		if e.Existing {
			return outcomeOf("kept the settings of the minion "+e.ID, err)
		}
		return outcomeOf("", err)
	})
}

func (s *saltMinion) Undo(ctx context.Context, step *runner.Step) runner.Outcome {
	return s.revert(ctx, step, cluster.PartSalt)
}

// startPatience is how long a minion may take to start and make its key.
const startPatience = 2 * time.Minute

func (e *enrolling) startMinion(ctx context.Context) (err error) {
	service := minionService()
	actions := []node.Action{service.Start(), service.Enable()}
	if !e.Existing {
		masterKey, err := e.site.Salt.Key(ctx)
		if err != nil {
			return err
		}
		actions = []node.Action{
			node.WriteFile(node.File{Path: e.PinFile, Content: masterKey.PEM(), Mode: 0o644}),
			node.WriteFile(node.File{Path: salt.DropInFile, Content: salt.DropIn(e.ID, e.Link), Mode: 0o644}),
			service.Restart(), service.Enable(),
		}
	}
	if e.LogStart, err = salt.LogSize(ctx, e.Node, e.LogFile); err != nil {
		return err
	}
	if _, err := e.Change(ctx, cluster.PartSalt, actions...); err != nil {
		return err
	}
	err = e.watch(ctx, startPatience, "the minion to make its key and choose its id", func() (bool, error) {
		minion, err := salt.ReadMinion(ctx, e.Node)
		e.ID, e.Key = cmp.Or(e.ID, minion.CachedID), minion.Key.PEM()
		return e.ID != "" && e.Key != "", err
	})
	if err != nil {
		return err
	}
	return e.save(ctx)
}

const (
	watchPause = 100 * time.Millisecond
	// lookEvery is how often a waiting stage looks at the minion, and noteEvery
	// how often it tries the ports again and tells people.
	lookEvery = 2 * time.Second
	noteEvery = 10 * time.Second
)

// watch calls poll until it is done or the stage has lasted for limit. It gives
// up sooner if the minion shows that waiting is of no use.
func (e *enrolling) watch(ctx context.Context, limit time.Duration, what string, poll func() (done bool, err error)) error {
	looked, noted := time.Now(), time.Now()
	deadline := e.step.Started.Add(limit)
	if e.step.Resumed && time.Until(deadline) < noteEvery {
		deadline = time.Now().Add(noteEvery) // the time may have passed while muster was down
	}
	for stopped := 0; ; {
		if done, err := poll(); done || err != nil {
			return err
		}
		late := time.Now().After(deadline)
		if late || time.Since(looked) > lookEvery {
			running, log, err := e.look(ctx)
			// A minion that has just been started may not have written its pid file yet.
			if stopped++; running {
				stopped = 0
			}
			switch {
			case err != nil:
				return err
			case stopped > 1:
				return fmt.Errorf("the minion has stopped. Run `salt-minion -l info` on the host to see why.%s", log)
			case late:
				return cmp.Or(e.checkLink(ctx), fmt.Errorf("gave up after %s of waiting for %s. Check that the minion's Salt release is not newer than the master's, nor much older; on a slow master, raise salt.acceptTimeout.%s", limit, what, log))
			}
			looked = time.Now()
		}
		if time.Since(noted) > noteEvery {
			if err := e.checkLink(ctx); err != nil {
				return err
			}
			e.step.Note("waiting for %s (%s of %s)", what, time.Since(e.step.Started).Round(time.Second), limit)
			noted = time.Now()
		}
		if err := sleep.For(ctx, watchPause); err != nil {
			return err
		}
	}
}

// look returns whether the minion runs and a sentence with its last words, or
// the fault that its log shows.
func (e *enrolling) look(ctx context.Context) (running bool, said string, err error) {
	status, err := e.Node.Status(ctx, minionService())
	if err != nil {
		return false, "", err
	}
	log, err := salt.LogFrom(ctx, e.Node, e.LogFile, e.LogStart)
	if err != nil {
		return false, "", err
	}
	if said = lastLines(cmp.Or(log, status.Log), 2); said != "" {
		said = " It last said: " + said
	}
	return status.Running, said, salt.Diagnose(log)
}
