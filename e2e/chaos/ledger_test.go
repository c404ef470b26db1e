package chaos_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// entriesOf returns the lines that one run writes on a host.
func entriesOf(key string) (lines []string) {
	for stage := range stages {
		lines = append(lines, fmt.Sprintf("%s %d start", key, stage), fmt.Sprintf("%s %d end", key, stage))
	}
	return lines
}

// auditLedger says what is wrong with a host's file, given the runs acknowledged for that host.
// It must hold each of them once, whole and in one piece, and nothing else.
func auditLedger(text string, owed []string) (findings []string) {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	seen := map[string]int{}
	for _, line := range lines {
		seen[line]++
		if key, _, _ := strings.Cut(line, " "); !slices.Contains(owed, key) {
			findings = append(findings, "never acknowledged: "+line)
		}
	}
	for _, key := range owed {
		entries, before := entriesOf(key), len(findings)
		for _, entry := range entries {
			if seen[entry] == 0 {
				findings = append(findings, "lost: "+entry)
			} else if seen[entry] > 1 {
				findings = append(findings, "run twice: "+entry)
			}
		}
		if at := slices.Index(lines, entries[0]); len(findings) == before && !slices.Equal(lines[at:min(at+len(entries), len(lines))], entries) {
			findings = append(findings, "out of order, or overlapped by another run: "+key)
		}
	}
	return findings
}

func TestTheAuditFindsEachKindOfHarm(t *testing.T) {
	a, b := entriesOf("a"), entriesOf("b")
	for want, lines := range map[string][]string{
		"":                   slices.Concat(b, a),
		"lost":               slices.Concat(a, b[:5]),
		"run twice":          slices.Concat(a, b, a[2:4]),
		"out of order":       slices.Concat(a[:2], b, a[2:]),
		"never acknowledged": slices.Concat(a, b, entriesOf("c")),
	} {
		got := strings.Join(auditLedger(strings.Join(lines, "\n"), []string{"a", "b"}), "\n")
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
