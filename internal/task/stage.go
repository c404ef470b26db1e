package task

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/suggest"
)

const (
	// defaultWindow is gslave's size for a batch that names none.
	defaultWindow = 5
	maxRetries    = 1000
)

type stageFile struct {
	Name       string            `yaml:"name"`
	Hosts      []string          `yaml:"hosts"`
	Groups     []string          `yaml:"group"`
	Mode       string            `yaml:"mode"`
	Type       string            `yaml:"type"`
	Describe   yaml.Node         `yaml:"describe"`
	CarryOn    bool              `yaml:"encounteredAnError"`
	Timeout    time.Duration     `yaml:"timeout"`
	Retries    int               `yaml:"retries"`
	RetryDelay time.Duration     `yaml:"retryDelay"`
	Sudo       bool              `yaml:"sudo"`
	Idempotent bool              `yaml:"idempotent"`
	Approval   bool              `yaml:"approval"`
	Env        map[string]string `yaml:"env"`
	Secrets    []string          `yaml:"secrets"`
	When       string            `yaml:"when"`
	Capture    string            `yaml:"capture"`
}

// pacing holds the keys that every kind's describe block accepts.
type pacing struct {
	HostConcurrentMode string `yaml:"hostConcurrentMode"`
	BatchSize          Amount `yaml:"batchSize"`
	BetchNum           Amount `yaml:"betchNum"`
	StepMode           string `yaml:"stepMode"`
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// stage reads one "- stage:" item. It reports false if there is none to read.
func (p *parser) stage(item *yaml.Node) (Stage, bool) {
	if strictyaml.IsNull(item) {
		return Stage{}, false // reported as an empty item
	}
	pairs := p.Pairs(item, "a list item")
	if len(pairs) == 0 || pairs[0].Key.Value != "stage" || strictyaml.IsNull(pairs[0].Value) {
		p.Problems.Addf(item.Line, `Start each item with "- stage:", and indent name, mode and the other keys further than the word "stage".`)
		return Stage{}, false
	}
	for _, stray := range pairs[1:] {
		p.Problems.Addf(stray.Key.Line, `%.40q is outside its stage. Indent it further than the word "stage".`, stray.Key.Value)
	}
	node := pairs[0].Value
	var file stageFile
	p.Decode(node, "stage", &file)
	stage := Stage{
		Name: p.uniqueName(cmp.Or(strings.TrimSpace(file.Name), file.Type, file.Mode)),
		Line: item.Line, Hosts: file.Hosts, Groups: file.Groups, CarryOn: file.CarryOn,
		Timeout: file.Timeout, Retries: file.Retries, RetryDelay: file.RetryDelay,
		Sudo: file.Sudo, Idempotent: file.Idempotent, Approval: file.Approval,
		Secrets: file.Secrets, When: strings.TrimSpace(file.When), Capture: file.Capture,
	}
	for _, name := range slices.Sorted(maps.Keys(file.Env)) {
		stage.Env = append(stage.Env, name+"="+file.Env[name])
	}
	p.checkOptions(node, &file)
	if kind, ok := p.kind(node, file.Mode, file.Type); ok {
		stage.Mode, stage.Type, stage.Action = kind.Mode, kind.Type, kind.New()
		p.describe(node, &file.Describe, &stage)
	}
	return stage, true
}

func (p *parser) checkOptions(node *yaml.Node, file *stageFile) {
	for _, entry := range file.Hosts {
		if err := hostlist.Check(entry); err != nil {
			p.Problems.Addf(strictyaml.Line(node, "hosts"), "%v", err)
		}
	}
	for key, names := range map[string][]string{"hosts": file.Hosts, "group": file.Groups, "secrets": file.Secrets} {
		if slices.Contains(names, "") {
			p.Problems.Addf(strictyaml.Line(node, key), "stage.%s holds an empty name. Fill it in or remove it.", key)
		}
	}
	if file.Retries < 0 || file.Retries > maxRetries {
		p.Problems.Addf(strictyaml.Line(node, "retries"), "stage.retries must be between 0 and %d.", maxRetries)
	}
	if file.Capture != "" && !inputName.MatchString(file.Capture) {
		p.Problems.Addf(strictyaml.Line(node, "capture"), "stage.capture must be a name such as kernel_version: a letter, then letters, digits, _ or -.")
	}
	for name, value := range file.Env {
		line := strictyaml.Line(node, "env", name)
		switch {
		case !variableName.MatchString(name):
			p.Problems.Addf(line, "%.40q cannot name an environment variable. Use letters, digits and _, and no digit first.", name)
		case strings.HasPrefix(name, "MUSTER_"):
			p.Problems.Addf(line, "Variables that start with MUSTER_ are set by muster. Give %s another name.", name)
		case strings.ContainsRune(value, 0):
			p.Problems.Addf(line, "The value of %s holds a NUL byte, which no environment variable can. Remove it.", name)
		}
	}
}

// kind finds a stage's kind. The type may be left out if the mode has only one.
func (p *parser) kind(node *yaml.Node, mode, typ string) (Kind, bool) {
	var modes, types []string
	var ofMode []Kind
	for _, kind := range p.kinds {
		if !slices.Contains(modes, kind.Mode) {
			modes = append(modes, kind.Mode)
		}
		if strings.EqualFold(kind.Mode, mode) {
			ofMode, types = append(ofMode, kind), append(types, kind.Type)
		}
	}
	if match, ok := findFold(types, typ); ok {
		return ofMode[slices.Index(types, match)], true
	}
	switch {
	case mode == "":
		p.Problems.Addf(node.Line, "The stage needs a mode: one of %s.", strings.Join(modes, ", "))
	case len(ofMode) == 0:
		p.Problems.Addf(strictyaml.Line(node, "mode"), "Unknown mode %.40q.%s The modes are %s.", mode, suggest.Hint(mode, modes), strings.Join(modes, ", "))
	case typ == "" && len(ofMode) == 1:
		return ofMode[0], true
	case typ == "":
		p.Problems.Addf(strictyaml.Line(node, "mode"), "The stage needs a type: one of %s.", strings.Join(types, ", "))
	default:
		p.Problems.Addf(strictyaml.Line(node, "type"), "Mode %s has no type %.40q.%s Its types are %s.",
			ofMode[0].Mode, typ, suggest.Hint(typ, types), strings.Join(types, ", "))
	}
	return Kind{}, false
}

func (p *parser) describe(node, block *yaml.Node, stage *Stage) {
	var pace pacing
	before := len(p.Problems)
	p.Decode(block, "stage.describe", stage.Action, &pace)
	// Validating a half-read block would only report the same slips again.
	if len(p.Problems) == before {
		for _, err := range flatten(stage.Action.Validate()) {
			key, _, _ := strings.Cut(err.Error(), " ")
			path := append([]string{"describe"}, strings.Split(strings.TrimSuffix(key, ":"), ".")...)
			p.Problems.Addf(strictyaml.Line(node, path...), "stage %q: %v", stage.Name, err)
		}
	}

	line := func(key string) int { return strictyaml.Line(node, "describe", key) }
	size := cmp.Or(pace.BatchSize, pace.BetchNum)
	if !pace.BetchNum.IsZero() && size != pace.BetchNum {
		p.Problems.Addf(line("betchNum"), "betchNum is another spelling of batchSize, and the two differ. Keep one of them.")
	}
	if pace.HostConcurrentMode == "" && !size.IsZero() {
		pace.HostConcurrentMode = "batch"
	}
	switch p.choose(line("hostConcurrentMode"), "hostConcurrentMode", pace.HostConcurrentMode, "concurrent", "serial", "batch") {
	case "serial":
		stage.Window = Amount{Count: 1}
	case "batch":
		stage.Window = cmp.Or(size, Amount{Count: defaultWindow})
	}
	for word := range strings.SplitSeq(pace.StepMode, "|") {
		if p.choose(line("stepMode"), "stepMode", word, "serial", "background") == "background" {
			stage.Background = true
		}
	}
}

// flatten undoes errors.Join.
func flatten(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, inner := range joined.Unwrap() {
		all = append(all, flatten(inner)...)
	}
	return all
}
