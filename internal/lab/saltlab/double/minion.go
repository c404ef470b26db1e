package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	minionLog = "/var/log/salt/minion"
	cachedID  = "/etc/salt/minion_id"
)

type minion struct {
	settings
	key     string
	running sync.Map // jid to its runningJob
}

type runningJob struct {
	lowstate
	kill func()
}

func runMinion(args []string) {
	if options, _ := splitOptions(args, "-d"); options["-d"] {
		daemon := exec.Command(os.Args[0], "salt-minion")
		daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		check(daemon.Start())
		write("/var/run/salt-minion.pid", strconv.Itoa(daemon.Process.Pid))
		return
	}
	writePID("salt-minion")
	check(os.MkdirAll(filepath.Dir(minionLog), 0o755))
	logFile, err := os.OpenFile(minionLog, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(err)
	log.SetOutput(logFile)

	m := &minion{settings: load("minion")}
	if m.ID == "" {
		hostname, _ := os.Hostname() // set on every lab host
		m.ID = cmp.Or(strings.TrimSpace(read(cachedID)), hostname)
		write(cachedID, m.ID)
	}
	m.key = ownKey(m.PKIDir, "minion")
	for {
		m.signIn()
		m.listen()
		time.Sleep(time.Second)
	}
}

func (m *minion) dial(port int) (net.Conn, error) {
	return net.DialTimeout("tcp", net.JoinHostPort(m.Master, strconv.Itoa(port)), 5*time.Second)
}

func (m *minion) send(r request) (reply answer, err error) {
	conn, err := m.dial(m.MasterPort)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	check(conn.SetDeadline(time.Now().Add(time.Minute)))
	in, ok := shake(conn, m.Transport)
	if !ok {
		return reply, errors.New("no greeting")
	}
	r.ID, r.Key = m.ID, m.key
	if _, err := conn.Write(encode(r)); err != nil {
		return reply, err
	}
	err = json.NewDecoder(in).Decode(&reply)
	return reply, err
}

// signIn returns once the master has accepted the key. Accepting does not cut its sleep short.
func (m *minion) signIn() {
	pin := filepath.Join(m.PKIDir, "minion_master.pub")
	for wait := m.Wait; ; {
		reply, err := m.send(request{})
		pinned := strings.TrimSpace(read(pin))
		stranger := pinned != "" && pinned != reply.MasterKey
		_, unresolved := errors.AsType[*net.DNSError](err)
		switch {
		case unresolved:
			log.Printf("[ERROR   ] Master hostname: '%s' not found or not responsive. Retrying in 30 seconds", m.Master)
		case err != nil:
			log.Print("[ERROR   ] Failed to send msg SaltReqTimeoutError('Message timed out')")
		case stranger && reply.List == accepted:
			log.Print("[ERROR   ] The master key has changed, the salt master could have been subverted, verify salt master's public key")
		case stranger:
			log.Print("[CRITICAL] The payload signature did not validate.")
		case reply.List == pending:
			log.Printf("[ERROR   ] The Salt Master has cached the public key for this node, this salt minion will wait for %d seconds before attempting to re-authenticate", m.Wait)
		case reply.List != accepted:
			log.Print("[CRITICAL] The Salt Master has rejected this minion's public key!")
			os.Exit(77)
		case m.Finger != "": // only a wrong one is on record, and it is checked this late
			log.Print("[CRITICAL] The specified fingerprint in the master configuration file:")
			os.Exit(42)
		default:
			if pinned == "" {
				write(pin, reply.MasterKey)
			}
			return
		}
		time.Sleep(time.Duration(wait) * time.Second)
		if wait < m.WaitMax {
			wait *= 2
		}
	}
}

// listen runs jobs until the connection ends. A blocked port is not logged.
func (m *minion) listen() {
	conn, err := m.dial(m.PublishPort)
	if err != nil {
		return
	}
	defer conn.Close()
	in, ok := shake(conn, m.Transport)
	for jobs := json.NewDecoder(in); ok; {
		var job lowstate
		switch {
		case jobs.Decode(&job) != nil:
			return
		case job.JID == "": // the session key was rotated
			m.signIn()
		case slices.Contains(job.Target, m.ID):
			ctx, kill := context.WithCancel(context.Background())
			m.running.Store(job.JID, runningJob{job, kill})
			go func() {
				defer m.running.Delete(job.JID)
				value, code := m.execute(ctx, job)
				if ctx.Err() != nil {
					return // a killed job sends no result
				}
				if _, err := m.send(request{JID: job.JID, Result: &result{Return: value, Retcode: code, Success: true}}); err != nil {
					log.Print(fmt.Errorf("[WARNING ] The minion failed to return the job information: %w", err))
				}
			}()
		}
	}
}
