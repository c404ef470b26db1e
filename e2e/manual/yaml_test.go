package manual_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/strictyaml"
)

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

// hasKey reports whether text has that key at its top level.
func hasKey(text, key string) bool { return strings.Contains("\n"+text, "\n"+key+":") }

func TestEveryYAMLExampleLoads(t *testing.T) {
	folder := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	const values = "group: gpu\n"
	load := func(text string) (problem string) {
		var err error
		switch {
		case text == values, hasKey(text, "external_auth"): // the latter is the Salt master's
		case strings.HasPrefix(text, "- hostname:"):
			err = strictyaml.Unmarshal(text, new([]ops.HostSpec))
		case hasKey(text, "mode"):
			text = "executionList:\n  - stage:" + strings.ReplaceAll("\n"+text, "\n", "\n      ")
			fallthrough
		case hasKey(text, "executionList"):
			if said, ok := muster(t, "check", write("task.yaml", text), "-f", write("values.yaml", values)); !ok {
				return said
			}
		default:
			_, err = config.Load(write("muster.yaml", completeConfig(t, text)))
		}
		if err != nil {
			return err.Error()
		}
		return ""
	}
	for _, p := range pages(t) {
		for _, b := range p.blocks {
			if b.language != "yaml" {
				continue
			}
			if problem := load(b.text); problem != "" {
				t.Errorf("%s:\n%s%s", p.path, b.text, problem)
			}
		}
	}
	for _, path := range glob(t, "deploy/muster.yaml", "deploy/debian/muster.yaml") {
		if problem := load(read(t, path)); problem != "" {
			t.Errorf("%s: %s", path, problem)
		}
	}
}

// completeConfig gives an example its variables, and the sections that it refers to and leaves out.
func completeConfig(t *testing.T, text string) string {
	fitting := map[string]string{"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1", "MUSTER_MONGODB_URI": "mongodb://db.example.org"}
	for _, name := range captures(variable, text) {
		if t.Setenv(name, "long-enough-for-any-secret"); fitting[name] != "" {
			t.Setenv(name, fitting[name])
		}
	}
	for key, section := range map[string]string{"clusters": "{main: {controller: ctl}}", "kubernetes": "{prod: {}}"} {
		if !hasKey(text, key) {
			text += key + ": " + section + "\n"
		}
	}
	return text
}

func TestEveryConfigKeyIsInTheManual(t *testing.T) {
	var code strings.Builder
	for _, p := range pages(t) {
		code.WriteString(strings.Join(captures(span, p.prose), "\n") + "\n")
		for _, b := range p.blocks {
			code.WriteString(b.text)
		}
	}
	var visit func(path string, of reflect.Type)
	visit = func(path string, of reflect.Type) {
		switch of.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(path, of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
				if !regexp.MustCompile(`\b` + key + `\b`).MatchString(code.String()) {
					t.Errorf("%s%s is on no page", path, key)
				}
				visit(path+key+".", field.Type)
			}
		}
	}
	visit("", reflect.TypeFor[config.Config]())
}
