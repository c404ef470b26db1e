package ansible

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ops/muster/internal/inventory"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/internal/shell"
)

const (
	cleanUpWithin = 20 * time.Second
	cleanUpAtOnce = 64
)

// The scripts take the host's temporary folder as $folder.
const (
	// The folder does not depend on a writable home. Like /tmp it is open to the
	// users that a playbook becomes, each of whom makes private folders in it.
	// A playbook that reboots the host finds it made again.
	makeFolder = `[ -O "$folder/running" ] && [ -O "$folder" ] && [ ! -h "$folder" ] || { mkdir -m 1733 "$folder" && mkdir -m 700 "$folder/running"; }`
	// markRunning records the process group, and starts nothing after a stop.
	markRunning = `read -r _ _ _ _ group _ </proc/$$/stat; umask=$(umask); umask 022; echo "$group" >"$folder/running/$id" || exit 125; umask "$umask"`
	// shutGate prints the process groups of the commands in $ids.
	shutGate = `mv "$folder/running" "$folder/stopped" && cd "$folder/stopped" || exit; for id in $ids; do [ ! -e "$id" ] || cat "$id"; done`
)

// bridge serves the connection plugin's requests.
type bridge struct {
	playbook *Playbook
	listener net.Listener
	hosts    map[string]*link
	serving  sync.WaitGroup
	stop     context.CancelFunc
}

// link is the bridge's state for one host.
type link struct {
	Host
	folder string

	mu      sync.Mutex // guards the rest; held while the folder is made
	used    bool       // the folder may exist
	ready   bool       // the folder existed, and the connection has not dropped since
	dropped bool       // the last command lost its connection
	became  bool
	sent    int
	// running holds the commands whose end has not been seen.
	running     map[int]bool
	unconfirmed error
}

type request struct {
	Host, User, Command string
	Become, Reset       bool
}

type answer struct {
	Exit   int    `json:"exit"`
	Stdout []byte `json:"stdout"`
	Stderr []byte `json:"stderr"`
	Error  string `json:"error"`
}

// listen serves on a socket, which must be in a private folder, until close.
func listen(ctx context.Context, socket string, p *Playbook) (*bridge, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("listen for Ansible (is TMPDIR very long?): %w", err)
	}
	b := &bridge{playbook: p, listener: listener, hosts: map[string]*link{}}
	for _, h := range p.Hosts {
		folder := "/tmp/muster-ansible-" + inventory.GroupName(h.User) + "-" + rand.Text()[:16]
		b.hosts[h.Name] = &link{Host: h, folder: folder, running: map[int]bool{}}
	}
	ctx, b.stop = context.WithCancel(ctx)
	b.serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				_ = listener.Close() // later requests then fail, where they would hang
				return
			}
			b.serving.Go(func() { b.serve(ctx, client) })
		}
	})
	return b, nil
}

func (b *bridge) serve(ctx context.Context, client net.Conn) {
	hangUp := func() { _ = client.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	stdin := bufio.NewReader(client)
	var r request
	var out remote.Output
	line, err := stdin.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &r)
	}
	if err == nil {
		out, err = b.run(ctx, r, stdin)
	}
	reply := answer{Exit: out.Exit, Stdout: out.Stdout, Stderr: out.Stderr}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(client).Encode(reply) // without it the task fails
}

func (b *bridge) run(ctx context.Context, r request, stdin io.Reader) (remote.Output, error) {
	l := b.hosts[r.Host]
	if l == nil {
		return remote.Output{}, fmt.Errorf("%s is not one of this stage's hosts, and a playbook reaches no others. Add it to the stage", r.Host)
	}
	if l.OffLimits {
		return remote.Output{}, fmt.Errorf("%s is not part of this retry, so the playbook cannot reach it. Start a new run", r.Host)
	}
	if r.User != "" && r.User != l.User {
		return remote.Output{}, fmt.Errorf("the playbook asks to log in as %s, but muster logs in to %s as %s. Use become, or change the host's login", r.User, l.Name, l.User)
	}
	conn, err := b.playbook.Connect(ctx, l.Name)
	if err != nil {
		return remote.Output{}, err
	}
	defer conn.Release()
	if r.Reset {
		conn.Reset()
		return remote.Output{}, nil
	}
	id, err := l.begin(ctx, conn, r.Become)
	if err != nil {
		return remote.Output{}, err
	}
	// Ansible is given no password. Where sudo asks for one, muster answers it,
	// and Ansible's own sudo then runs as root and asks for nothing.
	command := l.script(fmt.Sprintf("id=%d\n%s\n%s", id, markRunning, r.Command), r.Become && l.SudoAsks)
	out, err := conn.Run(ctx, command, stdin)
	if ctx.Err() == nil {
		l.end(id, errors.Is(err, remote.ErrDisconnected))
	}
	return out, err
}

func (l *link) script(text string, sudo bool) remote.Command {
	return remote.Command{Script: "folder=" + shell.Quote(l.folder) + "\n" + text, Sudo: sudo, POSIX: true}
}

func (l *link) do(ctx context.Context, conn *remote.Conn, text string, sudo bool) (string, error) {
	out, err := conn.Run(ctx, l.script(text, sudo), nil)
	if err == nil && out.Exit != 0 {
		err = fmt.Errorf("Ansible's temporary folder on %s cannot be used: %s", l.Name, strings.TrimSpace(string(out.Stderr)))
	}
	return string(out.Stdout), err
}

// begin numbers a command, once the host's folder exists.
func (l *link) begin(ctx context.Context, conn *remote.Conn, become bool) (id int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.used = true; !l.ready {
		if _, err := l.do(ctx, conn, makeFolder, false); err != nil {
			return 0, err
		}
	}
	l.sent++
	l.ready, l.became, l.running[l.sent] = true, l.became || become, true
	return l.sent, nil
}

func (l *link) end(id int, dropped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.running, id)
	l.dropped, l.ready = dropped, !dropped
}

// close stops serving, deals with commands that are still running, and removes
// the hosts' folders.
func (b *bridge) close(ctx context.Context) {
	_ = b.listener.Close() // it may be closed already
	b.stop()
	b.serving.Wait()
	// After the playbook's own end, a command still running is one that Ansible timed out.
	kill := ctx.Err() == nil || b.playbook.Stopping()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpWithin)
	defer cancel()
	var hosts errgroup.Group
	hosts.SetLimit(cleanUpAtOnce)
	for _, l := range b.hosts {
		if l.used && (kill || len(l.running) == 0) {
			hosts.Go(func() error {
				if err := b.cleanUp(ctx, l); len(l.running) > 0 {
					l.unconfirmed = err
				}
				return nil
			})
		}
	}
	_ = hosts.Wait() // each host has its own error
}

// cleanUp returns nil once none of the host's commands is running.
func (b *bridge) cleanUp(ctx context.Context, l *link) error {
	conn, err := b.playbook.Connect(ctx, l.Name)
	if err != nil {
		return err
	}
	defer conn.Release()
	if len(l.running) > 0 {
		if err := l.kill(ctx, conn); err != nil {
			return err
		}
	}
	// What another user left there takes root to remove. A folder that stays harms no result.
	const remove = `rm -rf "$folder"`
	if _, err := l.do(ctx, conn, remove, false); err != nil && l.became {
		_, _ = l.do(ctx, conn, remove, true)
	}
	return nil
}

func (l *link) kill(ctx context.Context, conn *remote.Conn) error {
	var ids string
	for id := range l.running {
		ids += " " + strconv.Itoa(id)
	}
	listed, err := l.do(ctx, conn, "ids="+shell.Quote(ids)+"\n"+shutGate, false)
	if err != nil || listed == "" {
		return err
	}
	var groups []int
	for line := range strings.Lines(listed) {
		group, err := strconv.Atoi(strings.TrimSpace(line))
		if err != nil || group < 2 {
			return fmt.Errorf("%w: the host does not show its process groups", remote.ErrUnconfirmed)
		}
		groups = append(groups, group)
	}
	return conn.Kill(ctx, l.became, groups...)
}
