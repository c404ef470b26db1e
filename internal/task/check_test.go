package task

import (
	"testing"

	"github.com/muster-ops/muster/internal/refusal"
)

func TestCheckPointsAtTheTemplateNotTheRenderedText(t *testing.T) {
	template, want := marked(`{{/* a comment
  of two lines */ -}}
inputs:
  version: {default: 1}
executionList:
{{- range .hosts }}
  - stage:
      mode: Command
      timeout: {{ 30 }}                      <- with a unit
      describe:
        command: |
          {{- "one\ntwo\nthree" | nindent 10 }}
{{- end }}
{{ if .restart }}
  - never: seen
{{ end }}
  - stage:
      name: {{ .inputs.verson }}             <- Did you mean "version"?
      mode: File
      type: Local
      retries: many                          <- whole number
      describe:
        url: {{ .network.filpath }}          <- Did you mean "filepath"?
        to: {{ .folder.bin }}                <- .folder.bin has no value
`)
	_, err := Check(Source{template, values}, kinds)
	wantProblems(t, err, want)
}

func TestASyntaxErrorIsPlacedInTheTemplate(t *testing.T) {
	template, want := marked(`executionList:
{{- range .hosts }}
  - stage: {mode: Command, describe: {command: x}}
{{- end }}
  - stage:
      mode: Command
     describe: {command: x}     <- not valid YAML
`)
	_, err := Check(Source{template, values}, kinds)
	wantProblems(t, err, want)
}

func TestRequiredInputsOfAnyShapePassTheCheck(t *testing.T) {
	task, err := Check(Source{Template: `inputs: {url: , path: , wait: , tries: , root: }
executionList:
{{- range until (int .inputs.tries) }}
  - stage:
      mode: File
      type: Local
      timeout: {{ $.inputs.wait }}
      sudo: {{ $.inputs.root }}
      describe:
        url: {{ $.inputs.url }}
        to: {{ $.inputs.path }}
{{- end }}
`}, kinds)
	if err != nil || len(task.Inputs) != 5 || task.Stages[0].Line != 4 {
		t.Fatalf("got %+v, %v", task, err)
	}
}

func TestStandInsHideNoMistake(t *testing.T) {
	template, want := marked(`inputs: {wait: }
executionList:
  - stage:
      mode: Command
      timeout: {{ .inputs.wait }}
      sudoo: true                    <- Did you mean "sudo"?
      describe: {command: x}
`)
	_, err := Check(Source{Template: template}, kinds)
	wantProblems(t, err, want)
}

func TestEveryChoiceIsChecked(t *testing.T) {
	template, want := marked(`inputs:
  os: {choices: [debian, suse, rocky], default: debian}
{{ if eq .inputs.os "suse" }}{{ fail "not yet" }}{{ end }}
executionList:
  - stage:
      mode: Command
      describe:
        {{- if eq .inputs.os "debian" }}
        command: apt-get update
        {{- else }}
        comand: dnf makecache        <- with os=rocky: Unknown key "comand"
        {{- end }}
`)
	_, err := Check(Source{Template: template}, kinds)
	wantProblems(t, err, want)
}

func TestATemplateThatVetsAnInputNeedsAnExample(t *testing.T) {
	rest := "\n{{ if not (hasPrefix \"v\" .inputs.tag) }}{{ fail \"a tag starts with v\" }}{{ end }}\nexecutionList:\n" + stagesNamed("x")
	_, err := Check(Source{Template: "inputs: {tag: }" + rest}, kinds)
	wantRefusal(t, err, "Give each an example")
	if _, err := Check(Source{Template: "inputs: {tag: {example: v1}}" + rest}, kinds); err != nil {
		t.Error(err)
	}
}

func TestInputsThatRenderCouldNotFindAreRefused(t *testing.T) {
	_, err := Check(Source{Template: `{"inputs": {"a": {}}, "executionList": [{"stage": {"mode": "Command", "describe": {"command": "x"}}}]}`}, kinds)
	wantRefusal(t, err, "on a line of its own")
}

func TestACheckOfManyCostlyRendersIsStopped(t *testing.T) {
	// Each render is within its limit, but every missing value and stand-in asks for another.
	template := "inputs: {a: , b: , c: }\n" + `x: {{ $x := "" }}{{ range 50 }}{{ $x = repeat 999999 "x" }}{{ end }}`
	for _, key := range "defghijklmnopqrstuvw" {
		template += "{{ ." + string(key) + " }}"
	}
	_, err := Check(Source{Template: template}, kinds)
	wantRefusal(t, err, "too much work to be checked")
	wantRefusal(t, err, ".d has no value")
}

func FuzzCheck(f *testing.F) {
	f.Add(everyKey, values)
	f.Add(declared+`{{ range $k, $v := .users }}{{ if and $v (not .x) }}{{ index $ $k | toJson }}{{ end }}{{ end }}`, values)
	f.Add(`{{ define "t" }}{{ end }}{{ template "t" }}{{ if nil }}{{ end }}{{ (.a).b }}`, "a: &a {b: [*a]}")
	f.Fuzz(func(t *testing.T, template, values string) {
		task, err := Check(Source{template, values}, kinds)
		if (task == nil) == (err == nil) || err != nil && refusal.As(err) == nil {
			t.Fatalf("want a task or a refusal, got %v and %v", task, err)
		}
	})
}

func TestCheckTakesBothSidesOfAnInputsIf(t *testing.T) {
	template, want := marked(`inputs:
  restart: {default: false}
executionList:
  - stage: {mode: Command, describe: {command: x}}
{{ if .inputs.restart }}
  - stage: {mode: Command, timeout: 30, describe: {command: x}}   <- with restart=true
{{ end }}
`)
	_, err := Check(Source{Template: template}, kinds)
	wantProblems(t, err, want)
}
