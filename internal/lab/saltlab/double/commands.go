package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

func splitOptions(args []string, known ...string) (options map[string]bool, words []string) {
	options = map[string]bool{}
	for i, arg := range args {
		switch {
		case arg == "--":
			return options, append(words, args[i+1:]...)
		case slices.Contains(known, arg):
			options[arg] = true
		case strings.HasPrefix(arg, "-"):
			unrecorded(arg)
		default:
			words = append(words, arg)
		}
	}
	return options, words
}

func show(options map[string]bool, value any) {
	if !options["--out=json"] {
		unrecorded("output other than JSON")
	}
	text := encode(value)
	if !options["--out-indent=-1"] {
		text, _ = json.MarshalIndent(value, "", "    ") // it has just been encoded
	}
	fmt.Printf("%s\n", text)
}

var keyword = regexp.MustCompile(`(?s)^([A-Za-z_][\w.-]*)=([^=].*|)$`)

// parseWords reads arguments as Salt does: each is YAML, so 007 and yes are
// not text, except that text with a "#" in it is kept as typed, quotes and all.
func parseWords(words []string) (args []any, kwargs object) {
	parse := func(word string) (value any) {
		err := yaml.Unmarshal([]byte(word), &value)
		if _, text := value.(string); err != nil || (text && strings.Contains(word, "#")) {
			return word
		}
		return value
	}
	kwargs = object{}
	for _, word := range words {
		if found := keyword.FindStringSubmatch(word); found != nil {
			kwargs[found[1]] = parse(found[2])
		} else {
			args = append(args, parse(word))
		}
	}
	return args, kwargs
}

func mustCall(low lowstate) json.RawMessage {
	reply, err := callMaster(low)
	if err != nil {
		fmt.Fprintln(os.Stderr, "Salt request timed out. The master is not responding.")
		os.Exit(1)
	}
	if len(low.Target) > 0 && string(reply) == "{}" {
		fmt.Println("No minions matched the target. No command was sent, no jid was assigned.")
	}
	return reply
}

func runSalt(args []string) {
	options, words := splitOptions(args, "--async", "-L")
	if !options["--async"] || !options["-L"] || len(words) < 2 {
		unrecorded(args)
	}
	low := lowstate{Client: "local_async", Target: strings.Split(words[0], ","), Function: words[1]}
	low.Args, low.Kwargs = parseWords(words[2:])
	job := struct{ JID string }{"0"}
	check(json.Unmarshal(mustCall(low), &job))
	fmt.Println("Executed command with job ID:", job.JID)
}

func runRunner(args []string) {
	options, words := splitOptions(args, "--out=json", "--out-indent=-1")
	switch {
	case slices.Equal(words, []string{"config.get", "pki_dir"}):
		show(options, load("master").PKIDir)
	case len(words) == 2 && words[0] == "jobs.list_job":
		show(options, mustCall(lowstate{Client: "runner", Function: words[0], JID: words[1]}))
	case len(words) >= 3 && words[0] == "salt.execute":
		positional, kwargs := parseWords(words[1:])
		kwargs["client"], kwargs["tgt"], kwargs["fun"] = "local", positional[0], positional[1]
		var low lowstate
		if json.Unmarshal(encode(kwargs), &low) != nil || low.TargetType != "list" {
			unrecorded(args)
		}
		show(options, mustCall(low))
	default:
		unrecorded(args)
	}
}
