package inventory

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-ops/muster/internal/hostlist"
)

const (
	letters          = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	maxPatternLength = 300
)

var (
	bracketedWithPort = regexp.MustCompile(`^\[(.+)\]:(\d+)$`)
	// Outside ranges, a name before a port has no colon; an IPv6 address has.
	nameWithPort = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])*):(\d+)$`)
	numberRange  = regexp.MustCompile(`^(\d{0,9}):(\d{1,9})(?::(0*[1-9]\d{0,8}))?$`)
	letterRange  = regexp.MustCompile(`^([a-zA-Z]):([a-zA-Z])(?::(0*[1-9]\d{0,8}))?$`)
)

// splitPort takes the port off host:port or [address]:port.
func splitPort(pattern string) (host, port string) {
	for _, form := range []*regexp.Regexp{bracketedWithPort, nameWithPort} {
		if m := form.FindStringSubmatch(pattern); m != nil {
			return m[1], m[2]
		}
	}
	return pattern, ""
}

// expand returns the names of a pattern with Ansible's ranges, such as
// rack[a:c]-[01:20:2].
func expand(line int, pattern string) ([]string, error) {
	if len(pattern) > maxPatternLength {
		return nil, mistake(line, "%.60q... is too long for a host name.", pattern)
	}
	head, rest, found := strings.Cut(pattern, "[")
	if !found {
		return []string{pattern}, nil
	}
	bounds, tail, closed := strings.Cut(rest, "]")
	if !closed {
		return nil, mistake(line, "%q has a [ without a ].", pattern)
	}
	count, item := parseRange(bounds)
	if count == 0 {
		return nil, mistake(line, "[%s] is not a range. Ansible's are written [1:20], [01:20] with ends of equal length, [a:f] or [0:20:2], from low to high.", bounds)
	}
	tails, err := expand(line, tail)
	if err != nil {
		return nil, err
	}
	if count*len(tails) > hostlist.MaxHosts {
		return nil, tooManyHosts()
	}
	names := make([]string, 0, count*len(tails))
	for i := range count {
		for _, tail := range tails {
			names = append(names, head+item(i)+tail)
		}
	}
	return names, nil
}

// parseRange returns how many items a range has, or 0 if it is not one.
func parseRange(bounds string) (count int, item func(int) string) {
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // matched as digits, or empty for 0
		return n
	}
	var first, last, step int
	if m := letterRange.FindStringSubmatch(bounds); m != nil {
		first, last, step = strings.Index(letters, m[1]), strings.Index(letters, m[2]), cmp.Or(number(m[3]), 1)
		item = func(i int) string { return string(letters[first+i*step]) }
	} else if m := numberRange.FindStringSubmatch(bounds); m != nil {
		first, last, step = number(m[1]), number(m[2]), cmp.Or(number(m[3]), 1)
		width := 0
		if len(m[1]) > 1 && m[1][0] == '0' {
			if width = len(m[1]); width != len(m[2]) {
				return 0, nil
			}
		}
		item = func(i int) string { return fmt.Sprintf("%0*d", width, first+i*step) }
	}
	if item == nil || last < first {
		return 0, nil
	}
	return (last-first)/step + 1, item
}
