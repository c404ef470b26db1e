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
	var names []string
	for _, entry := range Split(list) {
		expanded, err := expandEntry(entry, MaxHosts-len(names))
		if err != nil {
			return nil, err
		}
		names = append(names, expanded...)
	}
	return names, nil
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

// expandEntry refuses to produce more than room names.
func expandEntry(entry string, room int) ([]string, error) {
	if room < 1 {
		return nil, tooMany(entry)
	}
	names := []string{""}
	for rest := entry; rest != ""; {
		text, after, opened := strings.Cut(rest, "[")
		ranges, after, closed := strings.Cut(after, "]")
		if opened != closed || strings.Contains(text, "]") || strings.Contains(ranges, "[") {
			return nil, refusal.Invalid.Errorf("The brackets in %.80q do not pair up. Write a range as gpu[01-04,07].", entry)
		}
		endings := []string{""}
		if opened {
			if address, err := netip.ParseAddr(ranges); err == nil && address.Is6() && entry == "["+ranges+"]" {
				return []string{ranges}, nil
			}
			var err error
			if endings, err = expandRanges(entry, ranges, room/len(names)); err != nil {
				return nil, err
			}
		}
		longer := make([]string, 0, len(names)*len(endings))
		for _, name := range names {
			for _, ending := range endings {
				if len(name)+len(text)+len(ending) > maxName {
					return nil, refusal.Invalid.Errorf("The host name %.80q… is longer than %d bytes.", entry, maxName)
				}
				longer = append(longer, name+text+ending)
			}
		}
		names, rest = longer, after
	}
	return names, nil
}

func expandRanges(entry, ranges string, room int) ([]string, error) {
	var numbers []string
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
			return nil, refusal.Invalid.Errorf("%.40q in %.80q is not a number or a range. Write a range as gpu[01-04,07].", part, entry)
		case last < first:
			return nil, refusal.Invalid.Errorf("The range %s-%s in %.80q runs backwards. Write %s-%s.", low, high, entry, high, low)
		case high != pad(last, len(low)) && high[0] == '0':
			return nil, refusal.Invalid.Errorf("The ends of the range %s-%s in %.80q are padded differently. Write %s-%s.",
				low, high, entry, pad(first, len(high)), high)
		case last-first >= int64(room-len(numbers)):
			return nil, tooMany(entry)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, pad(n, len(low)))
		}
	}
	return numbers, nil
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
	digits := strconv.FormatInt(n, 10)
	return strings.Repeat("0", max(0, width-len(digits))) + digits
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func leadingDigits(s string) string {
	end := 0
	for end < len(s) && isDigit(s[end]) {
		end++
	}
	return s[:end]
}
