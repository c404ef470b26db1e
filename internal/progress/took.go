package progress

import "time"

// Took words the time from start to end, or to now if there is no end yet. It
// is empty if there is no start.
func Took(start, end time.Time) string {
	switch took := end.Sub(start); {
	case start.IsZero():
		return ""
	case end.IsZero():
		return max(0, time.Since(start)).Round(time.Second).String()
	case took < time.Second:
		return took.Round(time.Millisecond).String()
	case took < time.Minute:
		return took.Round(100 * time.Millisecond).String()
	default:
		return took.Round(time.Second).String()
	}
}
