// Package schedule works out when a cron expression is due in a time zone.
//
// When the clocks change, a job set for certain hours runs once: at the moment
// of the jump if its time is skipped, and the first time round if its time
// repeats. A job set for every hour follows the time that really passes.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that zones work in an image without them

	"github.com/robfig/cron/v3"
)

const allHours = 1<<24 - 1

// Times is a parsed schedule.
type Times struct {
	// every is set for @every, and spec for anything else.
	every time.Duration
	spec  *cron.SpecSchedule
	zone  *time.Location
}

// Parse reads five or six fields, or a descriptor such as @daily or "@every 5m".
// An empty zone means UTC. The error's text starts with "cron:" or "timezone:".
func Parse(expression, zone string) (Times, error) {
	location, err := time.LoadLocation(strings.TrimSpace(zone))
	if err != nil || location == time.Local {
		return Times{}, fmt.Errorf("timezone: %.60q is not a zone such as Europe/Berlin or UTC", zone)
	}
	t := Times{zone: location}
	if err := t.parse(strings.Fields(strings.ToLower(expression))); err != nil {
		return Times{}, fmt.Errorf(`cron: %.80q is not a schedule: %w. Write minute, hour, day, month and weekday, as in "30 2 * * 1-5", or @daily, or "@every 5m"`, expression, err)
	}
	if t.Next(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Times{}, fmt.Errorf("cron: %.80q names a date that does not exist. Check the day and the month", expression)
	}
	return t, nil
}

func (t *Times) parse(fields []string) (err error) {
	switch {
	case len(fields) == 0:
		return errors.New("it is empty")
	case strings.Contains(fields[0], "tz="):
		return errors.New("the zone goes in the timezone setting")
	case fields[0] == "@every":
		if t.every, err = time.ParseDuration(strings.Join(fields[1:], "")); err != nil || t.every < time.Second || t.every%time.Second != 0 {
			return errors.New("@every takes whole seconds, at least one")
		}
		return nil
	case slices.ContainsFunc(fields, func(field string) bool { return slices.Contains(strings.Split(field, ","), "") }):
		return errors.New("it has a stray comma")
	}
	last := len(fields) - 1
	fields[last] = sundayAsZero(fields[last])
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	parsed, err := parser.Parse(strings.Join(fields, " "))
	t.spec, _ = parsed.(*cron.SpecSchedule)
	return err
}

var (
	weekdays      = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	rangeToSunday = regexp.MustCompile(`^(?:([0-7])|(mon|tue|wed|thu|fri|sat))-(?:7|(sun))(?:/([1-9]))?$`)
)

// sundayAsZero rewrites weekday 7, and ranges that end on Sunday, which the parser refuses.
func sundayAsZero(field string) string {
	var items []string
	for item := range strings.SplitSeq(field, ",") {
		m := rangeToSunday.FindStringSubmatch(item)
		switch {
		case item == "7":
			items = append(items, "0")
		case m == nil:
			items = append(items, item)
		default:
			first, _ := strconv.Atoi(m[1]) // a digit, or empty for a name
			step, _ := strconv.Atoi(cmp.Or(m[4], "1"))
			for day := max(first, slices.Index(weekdays, m[2])); day <= 7; day += step {
				items = append(items, strconv.Itoa(day%7))
			}
		}
	}
	return strings.Join(items, ",")
}

// Next returns the first due time later than after, in the schedule's zone.
// For @every that is one interval later.
func (t Times) Next(after time.Time) time.Time {
	if t.every > 0 {
		return after.Truncate(time.Second).Add(t.every).In(t.zone)
	}
	byTheClock := t.spec.Hour&allHours != allHours
	// The parser's own search goes wrong where the offset changes, so it is given
	// one stretch of constant offset at a time.
	for from := after.Truncate(time.Second).In(t.zone); ; {
		at := from.Add(time.Second)
		start, end := at.ZoneBounds()
		if jump := offset(at) - offset(start.Add(-time.Second)); byTheClock && !start.IsZero() {
			if jump > 0 && at.Equal(start) && t.nextAtOffset(from, from).Before(start.Add(jump)) {
				return start
			}
			if repeatEnds := start.Add(-jump); at.Before(repeatEnds) {
				from = repeatEnds.Add(-time.Second)
			}
		}
		if !end.IsZero() && !end.After(at) {
			end = at.Add(time.Hour) // ZoneBounds ends a leap year a day early
		}
		due := t.nextAtOffset(from, at)
		if due.IsZero() {
			return due
		}
		if end.IsZero() || due.Before(end) {
			return due.In(t.zone)
		}
		from = end.Add(-time.Second)
	}
}

// nextAtOffset is Next on a clock that keeps the offset it has at like.
func (t Times) nextAtOffset(after, like time.Time) time.Time {
	return t.spec.Next(after.In(time.FixedZone("", int(offset(like).Seconds()))))
}

func offset(at time.Time) time.Duration {
	_, seconds := at.Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last due time that is later than after and not later than
// now, or the zero time if there is none.
func (t Times) Latest(after, now time.Time) time.Time {
	latest := t.Next(after)
	switch {
	case latest.After(now):
		return time.Time{}
	case t.every > 0:
		return latest.Add(now.Sub(latest).Truncate(t.every))
	}
	// Halving keeps this quick after a long outage of a frequent job.
	for high := now; !t.Next(latest).After(now); {
		middle := latest.Add(high.Sub(latest) / 2)
		if next := t.Next(middle); next.After(now) {
			high = middle
		} else {
			latest = next
		}
	}
	return latest
}
