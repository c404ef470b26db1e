package manual_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// inScript finds a muster command in a line of shell, and inMessage one that a message advises.
	inScript  = regexp.MustCompile(`(?m)(?:^#   |^\$ |^\s*|\| |\$\(|sudo (?:-u muster )?|exec muster |\./)muster ([^\n|#)]*)`)
	inMessage = regexp.MustCompile("`muster ([^`\n]+)`")
	// quoted also covers the command after --, whose flags are not muster's.
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"| -- .*`)
	flagName   = regexp.MustCompile(`(?:^|[\s\[])(--?[a-z][a-z-]*)`)
	word       = regexp.MustCompile(`^[a-z][a-z-]*$`)
	helpedVerb = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	helpedFlag = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z-]+)`)
)

// command is what the help says of one command.
type command struct {
	flags []string
	verbs map[string]*command
}

// readHelp walks the help from the command at path down.
func readHelp(t *testing.T, path ...string) *command {
	help, ok := muster(t, append(slices.Clone(path), "--help")...)
	if !ok {
		t.Fatal(help)
	}
	_, help, _ = strings.Cut(help, "Usage:")
	c := &command{verbs: map[string]*command{}}
	for _, found := range helpedFlag.FindAllStringSubmatch(help, -1) {
		c.flags = append(c.flags, found[1:]...)
	}
	for _, verb := range captures(helpedVerb, help) {
		if verb != "muster" && verb != "help" {
			c.verbs[verb] = readHelp(t, append(slices.Clone(path), verb)...)
		}
	}
	return c
}

// check takes the words after "muster".
func (c *command) check(t *testing.T, line string) error {
	line = quoted.ReplaceAllString(line, " X")
	var path []string
	for next := range strings.FieldsSeq(strings.TrimPrefix(line, "--local ")) {
		if len(c.verbs) == 0 || !word.MatchString(next) {
			break
		}
		verb := c.verbs[next]
		if path = append(path, next); verb == nil {
			// A plural is an alias, which the help of the parent does not list.
			if help, _ := muster(t, append(path, "--help")...); !strings.Contains(help, ", "+next+"\n") {
				return fmt.Errorf("there is no command %q", path)
			}
			verb = readHelp(t, path...)
		}
		c = verb
	}
	for _, flag := range captures(flagName, line) {
		if !slices.Contains(c.flags, flag) {
			return fmt.Errorf("%q has no flag %s", path, flag)
		}
	}
	return nil
}

func (c *command) walk(path string, visit func(path string, c *command)) {
	visit(path, c)
	for name, verb := range c.verbs {
		verb.walk(strings.TrimSpace(path+" "+name), visit)
	}
}

func TestEveryCommandAndFlagInTheManualExists(t *testing.T) {
	root := readHelp(t)
	check := func(where string, lines []string) {
		for _, line := range lines {
			if err := root.check(t, line); err != nil {
				t.Errorf("%s: muster %s: %v", where, line, err)
			}
		}
	}
	// These are Ansible's.
	known := []string{"--become", "--tags", "--skip-tags"}
	root.walk("", func(_ string, c *command) { known = append(known, c.flags...) })

	for _, p := range pages(t) {
		for _, b := range p.blocks {
			if b.language != "yaml" {
				check(p.path, captures(inScript, b.text))
			}
		}
		for _, code := range captures(span, p.prose) {
			if line, isCommand := strings.CutPrefix(code, "muster "); isCommand && !strings.Contains(line, ":") {
				check(p.path, []string{line})
			} else if flag := flagName.FindString(code); strings.HasPrefix(flag, "--") && !slices.Contains(known, flag) {
				t.Errorf("%s: no command has the flag %s", p.path, flag)
			}
		}
	}
	for _, path := range glob(t, "examples/*.yaml") {
		check(path, captures(inScript, read(t, path)))
	}
	for _, path := range glob(t, "bot/*.go", "internal/*/*.go", "runner/stages/*.go", "store/*.go", "internal/cli/starter.yaml") {
		check(path, captures(inMessage, read(t, path)))
	}
}

func TestThePageOnTheCommandLineHasEveryCommand(t *testing.T) {
	root := readHelp(t)
	prose := readPage(t, checkout+"/docs/cli.md").prose
	firstCell := regexp.MustCompile("(?m)^\\| (`[a-z].*?) \\|")
	for _, cell := range captures(firstCell, prose) {
		for _, line := range captures(span, cell) {
			if err := root.check(t, line); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
	for name := range root.verbs {
		if !regexp.MustCompile("`" + name + "[` ]").MatchString(prose) {
			t.Errorf("%s is missing", name)
		}
	}
}
