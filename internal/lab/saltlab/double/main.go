// Command double stands in for Salt's programs on lab hosts. Its first argument
// says which: salt-master, salt-api, salt-minion, salt-key, salt or salt-run.
//
// It reads Salt's config files and keeps Salt's key folders, so one harness
// drives both. It gives the answers recorded from Salt 3006, the misleading
// ones included, and refuses any request that it has no record of. Minions
// really connect to the master's two ports, but speak JSON lines there.
package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"go.yaml.in/yaml/v4"
)

const (
	version = "3006.0"
	// greeting is what a ZeroMQ socket sends as soon as it is connected.
	greeting = "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f"
)

func main() {
	program, args := os.Args[1], os.Args[2:]
	if len(args) == 1 && args[0] == "--version" {
		fmt.Println(program, version, "(Sulfur)")
		return
	}
	run, ok := map[string]func([]string){
		"salt-master": runMaster, "salt-api": runAPI, "salt-minion": runMinion,
		"salt-key": runKey, "salt": runSalt, "salt-run": runRunner,
	}[program]
	if !ok {
		unrecorded(program)
	}
	run(args)
}

func unrecorded(what any) {
	fmt.Fprintf(os.Stderr, "the Salt double has no record of %v\n", what)
	os.Exit(64)
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// settings holds what the double reads from a master's or a minion's config.
type settings struct {
	ID          string
	Master      string
	Transport   string
	PKIDir      string `yaml:"pki_dir"`
	PublishPort int    `yaml:"publish_port"`
	RetPort     int    `yaml:"ret_port"`
	MasterPort  int    `yaml:"master_port"`
	Finger      string `yaml:"master_finger"`
	Wait        int    `yaml:"acceptance_wait_time"`
	WaitMax     int    `yaml:"acceptance_wait_time_max"`

	Clients      []string                        `yaml:"netapi_enable_clients"`
	ExternalAuth map[string]map[string]yaml.Node `yaml:"external_auth"`
}

// load reads /etc/salt/ROLE and then ROLE.d/*.conf, where later files win.
func load(role string) settings {
	s := settings{Master: "salt", Transport: "zeromq", PKIDir: "/etc/salt/pki/" + role, PublishPort: 4505, RetPort: 4506, MasterPort: 4506, Wait: 10}
	dropIns, _ := filepath.Glob("/etc/salt/" + role + ".d/*.conf") // the pattern is well formed
	for _, path := range append([]string{"/etc/salt/" + role}, dropIns...) {
		check(yaml.Unmarshal([]byte(read(path)), &s))
	}
	return s
}

// read returns "" for a missing file.
func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func write(path, content string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(content), 0o644))
}

func writePID(program string) { write("/var/run/"+program+".pid", strconv.Itoa(os.Getpid())) }

// ownKey returns DIR/NAME.pub, making it first if need be. As on 3006.0, it ends without a newline.
func ownKey(dir, name string) string {
	path := filepath.Join(dir, name+".pub")
	if read(path) == "" {
		private, err := rsa.GenerateKey(rand.Reader, 1024)
		check(err)
		der, err := x509.MarshalPKIXPublicKey(&private.PublicKey)
		check(err)
		text := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
		write(path, string(text[:len(text)-1]))
	}
	return read(path)
}

func encode(value any) json.RawMessage {
	encoded, err := json.Marshal(value)
	check(err)
	return encoded
}

// object is a reply. Salt's have no fixed shape.
type object = map[string]any
