package shell_test

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
	"github.com/muster-ops/muster/internal/shell"
)

func TestSoleJobNamesWhatMustBeLookedUp(t *testing.T) {
	const unsure = "unsure"
	for script, want := range map[string]string{
		"systemctl restart slurmd\n":               "systemctl",
		`test -f "$X" || /bin/touch ${X} 2>&1`:     "test /bin/touch",
		"if [ -d a ]; then echo $?; else rm a; fi": "[ echo rm",
		"echo 'df:'; df /tmp | sort | tail -n 2":   "echo df sort tail",
		"(a; b) >log # note":                       "a b",
		"echo $$ | a":                              unsure,
		"(a &)":                                    unsure,
		"a $(b) | c":                               unsure,
		"a | cat <<E; b\ntext\nE":                  unsure,
		"a; b":                                     unsure,
		"a | b; (c)":                               unsure,
		"a &":                                      unsure,
		"x=1":                                      unsure,
		"$X":                                       unsure,
		`"cd" /`:                                   unsure,
		`c\d /`:                                    unsure,
		"echo ${x:=1}":                             unsure,
		"echo $((x++))":                            unsure,
		"echo $(a)":                                unsure,
		"echo {fd}>a":                              unsure,
		"f() { :; }":                               unsure,
		"for x in a; do echo; done":                unsure,
		"echo a\r\n":                               unsure,
		"echo 'open":                               unsure,
	} {
		got := unsure
		if commands, ok := shell.SoleJob(script); ok {
			got = strings.Join(commands, " ")
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", script, got, want)
		}
	}
}

func TestOnlyInertBuiltinsMakeASoleJob(t *testing.T) {
	builtins, err := exec.Command("bash", "-c", "compgen -b").Output()
	var accepted []string
	for name := range strings.FieldsSeq(string(builtins)) {
		if _, ok := shell.SoleJob(name + " x"); ok {
			accepted = append(accepted, name)
		}
	}
	if got := strings.Join(accepted, " "); got != "[ echo false test true" {
		t.Fatalf("accepted %q (%v)", got, err)
	}
}

func TestASoleJobLeavesBashAsItWas(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"echo ", "true ", "test ", "uname ", "a ", "; ", "\n", " && ", " || ", " | ", "& ", "(", ")", "{ ", "; }", "'", `"`, `\`, "#", "! ",
		"x=1 ", "$x ", "${x:=1} ", "$((x=1)) ", "$[x=1] ", "${a[x=1]} ", "{x}>/dev/null ", "a[x=1]=2 ", "export x=1 ", "((x=1)) ", "[[ x=1 -eq 1 ]] ", "f() ",
	})
	const state = `echo "${x-unset} ${a-unset} $!"; declare -F; jobs`
	dir := t.TempDir()
	property.Check(t, func(t *rapid.T) {
		var script string
		// Growing the script only while it is accepted keeps the cases worth running.
		for _, next := range rapid.SliceOfN(rapid.SliceOfN(piece, 1, 3), 20, 20).Draw(t, "pieces") {
			if _, ok := shell.SoleJob(script + strings.Join(next, "")); ok {
				script += strings.Join(next, "")
			}
		}
		bash := exec.Command("bash", "--norc", "-c", `eval "$0" >/dev/null; `+state, script)
		bash.Dir = dir
		if out, err := bash.Output(); string(out) != "unset unset \n" {
			t.Fatalf("%q left %q (%v)", script, out, err)
		}
	})
}
