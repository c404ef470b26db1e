package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// socket is where salt-api and the commands reach the master.
const socket = "/var/run/salt/master/workers.ipc"

// lowstate is a request to the master. A field that it lacks is refused.
type lowstate struct {
	Client     string   `json:"client"`
	Function   string   `json:"fun"`
	Match      *string  `json:"match,omitempty"`
	JID        string   `json:"jid,omitempty"`
	Target     []string `json:"tgt,omitempty"`
	TargetType string   `json:"tgt_type,omitempty"`
	Args       []any    `json:"arg,omitempty"`
	Kwargs     object   `json:"kwarg,omitempty"`
	Timeout    int      `json:"timeout,omitempty"`
	Gather     int      `json:"gather_job_timeout,omitempty"`
}

// request is what a minion sends to the request port: a sign-in, a result or a call for a file.
type request struct {
	ID, Key, JID, SLS string
	Result            *result
}

type answer struct{ List, MasterKey, SLS string }

type result struct {
	Return  any  `json:"return"`
	Retcode int  `json:"retcode"`
	Success bool `json:"success"`
}

type master struct {
	settings
	keys pki
	key  string

	mu          sync.Mutex
	subscribers map[net.Conn]bool
	jobs        map[string]map[string]result
}

func runMaster([]string) {
	m := &master{settings: load("master"), subscribers: map[net.Conn]bool{}, jobs: map[string]map[string]result{}}
	m.keys, m.key = pki(m.PKIDir), ownKey(m.PKIDir, "master")
	writePID("salt-master")
	check(os.MkdirAll(filepath.Dir(socket), 0o755))
	serve("tcp", fmt.Sprint(":", m.PublishPort), m.subscribe)
	serve("tcp", fmt.Sprint(":", m.RetPort), m.answer)
	serve("unix", socket, func(conn net.Conn) {
		var low lowstate
		if json.NewDecoder(conn).Decode(&low) == nil {
			_, _ = conn.Write(encode(m.run(low))) // the caller may have left
		}
	})
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	<-stop
	check(os.Remove(socket))
}

func serve(network, address string, handle func(net.Conn)) {
	listener, err := net.Listen(network, address)
	check(err)
	go func() {
		for {
			conn, err := listener.Accept()
			check(err)
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

// shake does either side's part of opening a connection. When the transports
// differ, the two never understand each other, and nothing says why.
func shake(conn net.Conn, transport string) (*bufio.Reader, bool) {
	in := bufio.NewReader(conn)
	if transport != "zeromq" {
		return in, true
	}
	_, _ = io.WriteString(conn, greeting) // a failure shows in the read
	first := make([]byte, len(greeting))
	_, err := io.ReadFull(in, first)
	return in, err == nil && string(first) == greeting
}

func (m *master) subscribe(conn net.Conn) {
	in, ok := shake(conn, m.Transport)
	if !ok {
		return
	}
	m.mu.Lock()
	m.subscribers[conn] = true
	m.mu.Unlock()
	_, _ = io.Copy(io.Discard, in) // until it hangs up
	m.mu.Lock()
	delete(m.subscribers, conn)
	m.mu.Unlock()
}

func (m *master) answer(conn net.Conn) {
	var r request
	if in, ok := shake(conn, m.Transport); !ok || json.NewDecoder(in).Decode(&r) != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	reply := answer{List: m.keys.signIn(r.ID, r.Key), MasterKey: m.key}
	if reply.List == accepted && r.Result != nil && m.jobs[r.JID] != nil {
		m.jobs[r.JID][r.ID] = *r.Result
	}
	if reply.List == accepted && r.SLS != "" {
		reply.SLS = read("/srv/salt/" + r.SLS + ".sls")
	}
	_, _ = conn.Write(encode(reply)) // the minion tries again
}

// publish reaches only the minions that are connected now. Nothing is queued.
func (m *master) publish(low lowstate) (jid string, minions []string) {
	for _, id := range m.keys.match("*")[accepted] {
		if slices.Contains(low.Target, id) {
			minions = append(minions, id)
		}
	}
	if len(minions) == 0 {
		return "", nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	low.JID = strings.Replace(time.Now().Format("20060102150405.000000"), ".", "", 1)
	m.jobs[low.JID] = map[string]result{}
	rotated := os.Remove(rotation) == nil
	for conn := range m.subscribers {
		if rotated {
			_, _ = conn.Write(encode(lowstate{})) // a lost subscriber is dropped by its reader
		}
		_, _ = conn.Write(encode(low))
	}
	return low.JID, minions
}

// local waits for every accepted target. A silent one costs the whole timeout and is false.
func (m *master) local(low lowstate) object {
	jid, minions := m.publish(low)
	replies := object{}
	if jid == "" {
		return replies
	}
	deadline := time.Now().Add(time.Duration(cmp.Or(low.Timeout, 5)+cmp.Or(low.Gather, 10)) * time.Second)
	for len(replies) < len(minions) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
		m.mu.Lock()
		for id, r := range m.jobs[jid] {
			replies[id] = r.Return
		}
		m.mu.Unlock()
	}
	for _, id := range low.Target {
		if _, ok := replies[id]; !slices.Contains(minions, id) {
			replies[id] = "Minion did not return. [No response]\nThe minions may not have all finished running and any remaining minions will return upon completion."
		} else if !ok {
			replies[id] = false
		}
	}
	return replies
}

func (m *master) run(low lowstate) any {
	switch {
	case low.Client == "wheel":
		value, ok := m.wheel(low)
		return object{"tag": "salt/wheel/0", "data": object{"fun": "wheel." + low.Function, "return": value, "success": ok}}
	case low.Client == "local":
		return m.local(low)
	case low.Client == "local_async":
		if jid, minions := m.publish(low); jid != "" {
			return object{"jid": jid, "minions": minions}
		}
		return object{}
	case low.Function == "manage.versions":
		return object{"Master": version}
	case low.Function == "jobs.list_job":
		m.mu.Lock()
		defer m.mu.Unlock()
		if results, ok := m.jobs[low.JID]; ok {
			return encode(object{"jid": low.JID, "Result": results})
		}
		return object{"jid": low.JID, "Error": "Cannot contact returner or no job with this jid", "Result": object{}}
	}
	return "'" + low.Function + "' is not available."
}

func (m *master) wheel(low lowstate) (value any, success bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case low.Function == "key.master_key_str":
		return object{"local": object{"master.pub": m.key}}, true
	case low.Match == nil:
	case low.Function == "key.print":
		return m.keys.print(*low.Match), true
	case low.Function == "key.accept":
		m.keys.move(*low.Match, accepted)
		return m.keys.match(*low.Match), true // also ids that it did not accept
	case low.Function == "key.delete":
		m.keys.delete(*low.Match)
		return object{}, true
	}
	return fmt.Sprintf("Exception occurred in wheel %s: Traceback (most recent call last):\nsalt.exceptions.CommandExecutionError: '%[1]s' is not available.\n", low.Function), false
}

// callMaster is how salt-api and the commands ask the master.
func callMaster(low lowstate) (json.RawMessage, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.Write(encode(low)); err != nil {
		return nil, err
	}
	var reply json.RawMessage
	err = json.NewDecoder(conn).Decode(&reply)
	return reply, err
}
