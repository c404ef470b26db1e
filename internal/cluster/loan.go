package cluster

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// LoanInput is the input of a scale-up run that says for how long its nodes are wanted.
const LoanInput = "for"

var wholeDays = regexp.MustCompile(`^(\d{1,4})d(.*)$`)

// ParseLoan reads a time such as "90m", "48h" or "2d12h". The empty text is 0: no limit.
func ParseLoan(text string) (time.Duration, error) {
	hours := strings.ToLower(strings.TrimSpace(text))
	if hours == "" {
		return 0, nil
	}
	if match := wholeDays.FindStringSubmatch(hours); match != nil {
		days, _ := strconv.Atoi(match[1]) // at most four digits
		hours = strconv.Itoa(24*days) + "h" + match[2]
	}
	loan, err := time.ParseDuration(hours)
	if err != nil || loan <= 0 {
		return 0, refusal.Invalid.Errorf("for=%.40s is not a length of time. Write one such as for=90m, for=48h or for=2d.", text)
	}
	return loan, nil
}
