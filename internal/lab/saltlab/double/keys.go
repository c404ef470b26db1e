package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	accepted = "minions"
	pending  = "minions_pre"
	rejected = "minions_rejected"
	denied   = "minions_denied"
	// rotation is the file by which a delete tells the master to make every minion sign in again.
	rotation = "/var/cache/salt/master/.dfn"
)

// pki is the master's key folder.
type pki string

func (p pki) path(list, id string) string { return filepath.Join(string(p), list, id) }

// match takes a comma list of globs, as Salt does. Empty lists are left out.
func (p pki) match(globs string) map[string][]string {
	found := map[string][]string{}
	for _, list := range []string{accepted, pending, rejected, denied} {
		entries, _ := os.ReadDir(p.path(list, "")) // missing until its first key
		for _, entry := range entries {
			if slices.ContainsFunc(strings.Split(globs, ","), func(glob string) bool {
				ok, _ := filepath.Match(glob, entry.Name())
				return ok
			}) {
				found[list] = append(found[list], entry.Name())
			}
		}
	}
	return found
}

func (p pki) print(globs string) map[string]map[string]string {
	keys := map[string]map[string]string{}
	for list, ids := range p.match(globs) {
		keys[list] = map[string]string{}
		for _, id := range ids {
			keys[list][id] = read(p.path(list, id))
		}
	}
	return keys
}

// move takes pending keys only, and returns those it took.
func (p pki) move(globs, to string) []string {
	ids := p.match(globs)[pending]
	check(os.MkdirAll(p.path(to, ""), 0o755))
	for _, id := range ids {
		check(os.Rename(p.path(pending, id), p.path(to, id)))
	}
	return ids
}

// delete clears every list, and rotates the session key even if nothing matched.
func (p pki) delete(globs string) (ids []string) {
	for list, found := range p.match(globs) {
		for _, id := range found {
			check(os.Remove(p.path(list, id)))
			ids = append(ids, id)
		}
	}
	write(rotation, "")
	return ids
}

// signIn files a minion's key as the master does, and returns the list that decides its fate.
func (p pki) signIn(id, key string) string {
	for _, list := range []string{rejected, accepted, pending} {
		switch held := read(p.path(list, id)); {
		case held == "":
		case list == rejected || strings.TrimSpace(held) == strings.TrimSpace(key):
			return list
		default:
			write(p.path(denied, id), key)
			return denied
		}
	}
	write(p.path(pending, id), key)
	return pending
}

// runKey is salt-key. It works on files, so a stopped master makes no
// difference, and it exits 0 whether or not it did anything.
func runKey(args []string) {
	keys := pki(load("master").PKIDir)
	options, words := splitOptions(args, "--out=json", "--out-indent=-1", "-y", "-L", "-p", "-a", "-r", "-d")
	match := strings.Join(words, " ")
	var changed []string
	var verb string
	switch {
	case options["-L"]:
		show(options, keys.match("*"))
		return
	case options["-p"]:
		show(options, keys.print(match))
		return
	case !options["-y"]:
		fmt.Print("Proceed? [n/Y] ")
		fmt.Fprintln(os.Stderr, "Error: EOF when reading a line")
		return
	case options["-a"]:
		changed, verb = keys.move(match, accepted), "accepted"
	case options["-r"]:
		changed, verb = keys.move(match, rejected), "rejected"
	case options["-d"]:
		changed, verb = keys.delete(match), "deleted"
	default:
		unrecorded(args)
	}
	if len(changed) == 0 {
		fmt.Printf("The key glob '%s' does not match any unaccepted keys.\n", match)
		return
	}
	fmt.Printf("The following keys are going to be %s:\n", verb)
	for _, id := range changed {
		fmt.Printf("Key for minion %s %s.\n", id, verb)
	}
}
