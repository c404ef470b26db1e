package task

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/muster-ops/muster/internal/strictyaml"
	"github.com/muster-ops/muster/internal/suggest"
)

// MaxStages is the most stages that a task may have.
const MaxStages = 1000

type taskFile struct {
	Name        string `yaml:"taskName"`
	Description string `yaml:"description"`
	RecordLog   struct {
		File string `yaml:"file"`
	} `yaml:"recordLog"`
	Inputs        yaml.Node   `yaml:"inputs"`
	Strategy      string      `yaml:"strategy"`
	Batch         Amount      `yaml:"batch"`
	Canary        int         `yaml:"canary"`
	FailureBudget *Amount     `yaml:"failureBudget"`
	Rollback      bool        `yaml:"rollback"`
	ReadOnly      bool        `yaml:"readOnly"`
	Approval      bool        `yaml:"approval"`
	ExecutionList []yaml.Node `yaml:"executionList"`
	OnFailure     []yaml.Node `yaml:"onFailure"`
}

// Parse reads a rendered task. Its refusal holds every mistake, as
// strictyaml.Problems. A stage without targets is no mistake here.
func Parse(text string, kinds []Kind) (*Task, error) {
	doc, err := strictyaml.Parse(text)
	if err != nil {
		return nil, err
	}
	task := parse(doc, kinds)
	if err := doc.Problems.Err(); err != nil {
		return nil, err
	}
	return task, nil
}

type parser struct {
	*strictyaml.Document
	kinds []Kind
	// uses counts the stages that have asked for each name.
	uses map[string]int
}

// parse returns as much of the task as it can, leaving mistakes in doc.
func parse(doc *strictyaml.Document, kinds []Kind) *Task {
	p := parser{Document: doc, kinds: kinds, uses: map[string]int{}}
	var file taskFile
	doc.Decode(doc.Root, "", &file)
	line := func(key string) int { return strictyaml.Line(doc.Root, key) }
	task := &Task{
		Name:        strings.TrimSpace(file.Name),
		Description: strings.TrimSpace(file.Description),
		Inputs:      decodeInputs(doc, &file.Inputs),
		Strategy:    Strategy(p.choose(line("strategy"), "strategy", file.Strategy, string(Lockstep), string(Free))),
		Batch:       file.Batch,
		Canary:      file.Canary,
		Rollback:    file.Rollback,
		ReadOnly:    file.ReadOnly,
		Approval:    file.Approval,
	}
	if file.FailureBudget != nil {
		task.FailureBudget, task.BudgetSet = *file.FailureBudget, true
	}
	if file.RecordLog.File != "" {
		task.LogFile = path.Base(strings.ReplaceAll(file.RecordLog.File, `\`, "/"))
		if strings.Trim(task.LogFile, "./") == "" {
			p.Problems.Addf(line("recordLog"), "recordLog.file must end in a file name, such as deploy.log.")
		}
	}
	if task.Canary < 0 {
		p.Problems.Addf(line("canary"), "canary must be a number of hosts, 0 or more.")
	}
	if len(file.ExecutionList) == 0 {
		p.Problems.Addf(line("executionList"), `The task has no stages. List them under executionList, each starting with "- stage:".`)
	}
	nodes := slices.Concat(file.ExecutionList, file.OnFailure)
	if len(nodes) > MaxStages {
		p.Problems.Addf(line("executionList"), "The task has %d stages, and the limit is %d. Split it.", len(nodes), MaxStages)
		return task
	}
	for i := range nodes {
		if stage, ok := p.stage(&nodes[i]); ok {
			stage.OnFailure = i >= len(file.ExecutionList)
			task.Stages = append(task.Stages, stage)
		}
	}
	return task
}

// choose returns the entry of valid that word spells in any letter case. The
// first entry is the default.
func (p *parser) choose(line int, key, word string, valid ...string) string {
	if match, ok := findFold(valid, word); ok {
		return match
	}
	if word != "" {
		p.Problems.Addf(line, "%s must be one of %s, not %.40q.%s", key, strings.Join(valid, ", "), word, suggest.Hint(word, valid))
	}
	return valid[0]
}

// findFold prefers an exact match to one in another letter case.
func findFold(valid []string, word string) (string, bool) {
	if slices.Contains(valid, word) {
		return word, true
	}
	word = strings.TrimSpace(word)
	if i := slices.IndexFunc(valid, func(v string) bool { return strings.EqualFold(v, word) }); i >= 0 {
		return valid[i], true
	}
	return "", false
}

func (p *parser) uniqueName(name string) string {
	p.uses[name]++
	if p.uses[name] == 1 {
		return name
	}
	return p.uniqueName(name + "#" + strconv.Itoa(p.uses[name]))
}
