package hostlist

import (
	"cmp"
	"slices"
	"strings"
)

// Compare orders names naturally, so that node2 comes before node10. It
// returns 0 only for equal names.
func Compare(a, b string) int {
	for a != "" && b != "" {
		if !isDigit(a[0]) || !isDigit(b[0]) {
			if a[0] != b[0] {
				return cmp.Compare(a[0], b[0])
			}
			a, b = a[1:], b[1:]
			continue
		}
		x, y := leadingDigits(a), leadingDigits(b)
		// Width comes first, which is by value for unpadded numbers and keeps
		// node[01-09] together when node[1-9] exists too.
		if order := cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y)); order != 0 {
			return order
		}
		a, b = a[len(x):], b[len(y):]
	}
	return cmp.Compare(len(a), len(b))
}

// Fold writes names as a short list that Expand reads back, sorted by Compare
// and without repeats. It does not change names.
func Fold(names []string) string {
	sorted := slices.Clone(names)
	slices.SortFunc(sorted, Compare)
	sorted = slices.Compact(sorted)
	var entries []string
	for len(sorted) > 0 {
		entry, used := foldFirst(sorted)
		entries, sorted = append(entries, entry), sorted[used:]
	}
	return strings.Join(entries, ",")
}

// foldFirst joins the first name with those after it that differ from it in
// one and the same number, and says how many names that took.
func foldFirst(sorted []string) (entry string, used int) {
	first := sorted[0]
	// In an IPv6 address, brackets would read as part of the address.
	if len(sorted) == 1 || strings.Contains(first, ":") {
		return first, 1
	}
	start := 0
	for start < min(len(first), len(sorted[1])) && first[start] == sorted[1][start] {
		start++
	}
	for start > 0 && isDigit(first[start-1]) {
		start--
	}
	prefix := first[:start]
	suffix := first[start+len(leadingDigits(first[start:])):]
	var numbers []string
	for _, name := range sorted {
		rest, samePrefix := strings.CutPrefix(name, prefix)
		digits := leadingDigits(rest)
		if _, ok := number(digits); !ok || !samePrefix || rest[len(digits):] != suffix {
			break
		}
		numbers = append(numbers, digits)
	}
	if len(numbers) < 2 {
		return first, 1
	}
	return prefix + "[" + foldNumbers(numbers) + "]" + suffix, len(numbers)
}

func foldNumbers(numbers []string) string {
	var ranges []string
	for len(numbers) > 0 {
		low := numbers[0]
		first, _ := number(low)
		count := 1
		for count < len(numbers) && numbers[count] == pad(first+int64(count), len(low)) {
			count++
		}
		if count > 1 {
			low += "-" + numbers[count-1]
		}
		ranges, numbers = append(ranges, low), numbers[count:]
	}
	return strings.Join(ranges, ",")
}
