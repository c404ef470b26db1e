package suggest

import (
	"strings"
	"testing"
)

func TestASlipFindsItsNameAndAStrangerFindsNone(t *testing.T) {
	valid := []string{"command", "timeout", "retries", "retryDelay", "gpu", "cpu", "env", "hostConcurrentMode", "计算节点"}
	for word, want := range map[string]string{
		"comand":                  "command",
		"TIMEOUT":                 "timeout",
		"timeuot":                 "timeout",
		"retry_delay":             "retryDelay",
		"gup":                     "gpu",
		"xpu":                     "gpu", // the first of equals
		"environment":             "env",
		"hostCon":                 "hostConcurrentMode",
		"计算节":                     "计算节点",
		"banana":                  "",
		"x":                       "",
		"":                        "",
		strings.Repeat("env", 99): "",
	} {
		if got, ok := Nearest(word, valid); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}

func TestHintCanAlwaysBeAppended(t *testing.T) {
	if got := Hint("stauts", []string{"status"}); got != ` Did you mean "status"?` {
		t.Errorf("got %q", got)
	}
	if got := Hint("status", nil); got != "" {
		t.Errorf("with nothing valid, got %q", got)
	}
}
