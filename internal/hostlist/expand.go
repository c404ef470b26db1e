// Package hostlist reads and writes host lists in Slurm's notation, such as
// "gpu[01-04,7],login1".
package hostlist

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-ops/muster/internal/refusal"
)

const (
	// MaxHosts is the most names that one list may expand to.
	MaxHosts = 100_000
	// maxName is the longest name, in bytes, that DNS allows.
	maxName = 255
	// maxDigits keeps every number within an int64.
	maxDigits = 18
)

// Expand returns the names in list, in the order written and with repeats.
// Commas and white space separate entries, an entry may hold several bracketed
// ranges, and a range keeps the zero padding of its lower bound. An IPv6
// address may be written in brackets. Mistakes, and a list of more than
// MaxHosts names, are refusals.
func Expand(list string) ([]string, error) {
	patterns, count, err := parse(list)
	if err != nil || count == 0 {
		return nil, err
	}
	names := make([]string, 0, count)
	var name [maxName]byte
	for _, p := range patterns {
		names = p.appendNames(names, name[:0])
	}
	return names, nil
}

// Check returns the error that Expand would, without the cost of the names.
func Check(list string) error {
	_, _, err := parse(list)
	return err
}

// Split cuts list at the commas and white space outside brackets, without
// expanding anything.
func Split(list string) []string {
	var entries []string
	start, inside := 0, false
	for i, r := range list {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case !inside && (r == ',' || unicode.IsSpace(r)):
			if i > start {
				entries = append(entries, list[start:i])
			}
			start = i + len(string(r))
		}
	}
	if start < len(list) {
		entries = append(entries, list[start:])
	}
	return entries
}

// pattern is one entry of a list, such as rack[1-2]n[01-04,07].ib.
type pattern []segment

// segment is text, and the numbers in the brackets after it if there are any.
type segment struct {
	text  string
	spans []span
}

type span struct {
	first, last int64
	width       int
}

// appendNames adds the pattern's names, each after start.
func (p pattern) appendNames(names []string, start []byte) []string {
	if len(p) == 0 {
		return append(names, string(start))
	}
	start = append(start, p[0].text...)
	if p[0].spans == nil {
		return p[1:].appendNames(names, start)
	}
	for _, s := range p[0].spans {
		for n := s.first; n <= s.last; n++ {
			names = p[1:].appendNames(names, appendPadded(start, n, s.width))
		}
	}
	return names
}

// parse also returns how many names the list has.
func parse(list string) (patterns []pattern, count int, err error) {
	for _, entry := range Split(list) {
		p, names, err := parseEntry(entry, MaxHosts-count)
		if err != nil {
			return nil, 0, err
		}
		patterns, count = append(patterns, p), count+names
	}
	return patterns, count, nil
}

// parseEntry refuses an entry of more than room names.
func parseEntry(entry string, room int) (p pattern, count int, err error) {
	if room < 1 {
		return nil, 0, tooMany(entry)
	}
	count = 1
	for rest, longest := entry, 0; rest != ""; {
		text, after, opened := strings.Cut(rest, "[")
		ranges, after, closed := strings.Cut(after, "]")
		if opened != closed || strings.Contains(text, "]") || strings.Contains(ranges, "[") {
			return nil, 0, refusal.Invalid.Errorf("The brackets in %.80q do not pair up. Write a range as gpu[01-04,07].", entry)
		}
		next := segment{text: text}
		if opened {
			if strings.Contains(ranges, ":") && entry == "["+ranges+"]" {
				if _, err := netip.ParseAddr(ranges); err == nil {
					return pattern{{text: ranges}}, 1, nil
				}
			}
			var numbers int
			if next.spans, numbers, err = parseRanges(entry, ranges, room/count); err != nil {
				return nil, 0, err
			}
			count *= numbers
		}
		if longest += next.longest(); longest > maxName {
			return nil, 0, refusal.Invalid.Errorf("The host name %.80q… is longer than %d bytes.", entry, maxName)
		}
		p, rest = append(p, next), after
	}
	return p, count, nil
}

func (s segment) longest() int {
	digits := 0
	for _, span := range s.spans {
		digits = max(digits, len(pad(span.last, span.width)))
	}
	return len(s.text) + digits
}

func parseRanges(entry, ranges string, room int) (spans []span, count int, err error) {
	for part := range strings.SplitSeq(ranges, ",") {
		low, high, isRange := strings.Cut(part, "-")
		if !isRange {
			high = low
		}
		low, high = strings.TrimSpace(low), strings.TrimSpace(high)
		first, firstOK := number(low)
		last, lastOK := number(high)
		switch {
		case !firstOK || !lastOK:
			return nil, 0, refusal.Invalid.Errorf("%.40q in %.80q is not a number or a range. Write a range as gpu[01-04,07].", part, entry)
		case last < first:
			return nil, 0, refusal.Invalid.Errorf("The range %s-%s in %.80q runs backwards. Write %s-%s.", low, high, entry, high, low)
		case high[0] == '0' && high != pad(last, len(low)):
			return nil, 0, refusal.Invalid.Errorf("The ends of the range %s-%s in %.80q are padded differently. Write %s-%s.",
				low, high, entry, pad(first, len(high)), high)
		case last-first >= int64(room-count):
			return nil, 0, tooMany(entry)
		}
		spans, count = append(spans, span{first, last, len(low)}), count+int(last-first+1)
	}
	return spans, count, nil
}

func tooMany(entry string) error {
	return refusal.TooLarge.Errorf("With %.80q the list names more than %d hosts. Narrow the range.", entry, MaxHosts)
}

func number(digits string) (int64, bool) {
	if digits == "" || len(digits) > maxDigits || leadingDigits(digits) != digits {
		return 0, false
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, err == nil
}

func pad(n int64, width int) string {
	return string(appendPadded(make([]byte, 0, maxDigits), n, width))
}

func appendPadded(to []byte, n int64, width int) []byte {
	digits := strconv.AppendInt(make([]byte, 0, maxDigits), n, 10)
	for range width - len(digits) {
		to = append(to, '0')
	}
	return append(to, digits...)
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func leadingDigits(s string) string {
	end := 0
	for end < len(s) && isDigit(s[end]) {
		end++
	}
	return s[:end]
}
