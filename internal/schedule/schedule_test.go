package schedule

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-ops/muster/internal/lab/property"
)

var zones = []string{"America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "UTC"}

func parse(t testing.TB, expression, zone string) Times {
	t.Helper()
	times, err := Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return times
}

// The year 2040 is a leap year beyond the zone files' tables.
func TestDailyJobRunsOnceOnEveryDayOfAYear(t *testing.T) {
	for _, zone := range zones {
		for _, year := range []int{2027, 2040} {
			for expression, clock := range map[string]string{"@daily": "00:00", "30 1 * * *": "01:30", "45 1 * * *": "01:45", "0 2 * * *": "02:00", "15 2 * * *": "02:15", "30 2 * * *": "02:30", "0 3 * * *": "03:00", "30 23 * * *": "23:30"} {
				times := parse(t, expression, zone)
				day, offTime := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC), 0
				for at := time.Date(year-1, 12, 31, 23, 59, 0, 0, times.zone); day.Year() == year; day = day.AddDate(0, 0, 1) {
					if at = times.Next(at); at.Format(time.DateOnly) != day.Format(time.DateOnly) {
						t.Fatalf("%s in %s: the run for %s is at %s", expression, zone, day.Format(time.DateOnly), at)
					}
					if jump, _ := at.ZoneBounds(); at.Format("15:04") != clock {
						if offTime++; offTime > 1 || !at.Equal(jump) {
							t.Errorf("%s in %s ran at %s", expression, zone, at)
						}
					}
				}
			}
		}
	}
}

func TestFrequentJobKeepsItsPaceWhenTheClocksChange(t *testing.T) {
	for _, zone := range zones {
		times := parse(t, "*/30 * * * *", zone)
		for at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2028; at = at.Add(30 * time.Minute) {
			if next := times.Next(at); next.Sub(at) != 30*time.Minute {
				t.Fatalf("%s: after %s comes %s", zone, at, next)
			}
		}
	}
}

func TestExpressions(t *testing.T) {
	friday := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	for expression, want := range map[string]string{
		"0 0 * * 7":        "Sun 3 00:00:00, Sun 10 00:00:00",
		" 0  0 * *\t6-7 ":  "Sat 2 00:00:00, Sun 3 00:00:00",
		"0 0 * * Sat-Sun":  "Sat 2 00:00:00, Sun 3 00:00:00",
		"0 0 * * 1-7/2":    "Sun 3 00:00:00, Mon 4 00:00:00",
		"15,45 0 13 * * *": "Fri 1 13:00:15, Fri 1 13:00:45",
		"@Every 5m":        "Fri 1 12:05:00, Fri 1 12:10:00",
		"@weekly":          "Sun 3 00:00:00, Sun 10 00:00:00",
		"0 0 29 2 *":       "Tue 29 00:00:00, Sun 29 00:00:00",
		"0 0 30 2 *":       "does not exist",
		"0 0 31 4,6 *":     "does not exist",
		", * * * * *":      "stray comma",
		"CRON_TZ=UTC":      "timezone setting",
		"@every 0s":        "whole seconds",
		"@every 1500ms":    "whole seconds",
		"@reboot":          "not a schedule",
		"0 22-2 * * *":     "not a schedule",
		"* * * *":          "not a schedule",
		"":                 "empty",
	} {
		var got string
		if times, err := Parse(expression, ""); err != nil {
			got = err.Error()
		} else {
			first := times.Next(friday)
			got = first.Format("Mon 2 15:04:05, ") + times.Next(first).Format("Mon 2 15:04:05")
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", expression, got, want)
		}
	}
}

func TestLatestIsWhereSteppingEnds(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		times, err := Parse(rapid.SampledFrom([]string{"30 2 * * *", "*/20 1-3 * * *", "@hourly", "@every 77m"}).Draw(t, "cron"), rapid.SampledFrom(zones).Draw(t, "zone"))
		if err != nil {
			t.Fatal(err)
		}
		after := time.Unix(rapid.Int64Range(1_798_761_600, 1_830_297_600).Draw(t, "after"), 0)
		now := after.Add(time.Duration(rapid.Int64Range(0, 20*86400).Draw(t, "seconds")) * time.Second)
		var want time.Time
		for at := times.Next(after); !at.After(now); at = times.Next(at) {
			want = at
		}
		if got := times.Latest(after, now); !got.Equal(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

// FuzzParse checks that whatever is accepted has a next time.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"30 2 * * 1-7", "@every 1h", "TZ=", "*/0 * * * *", "@daily 7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		now := time.Date(2027, 3, 28, 0, 59, 59, 0, time.UTC)
		if times, err := Parse(expression, "Europe/Berlin"); err == nil && !times.Next(now).After(now) {
			t.Errorf("%q has no next time", expression)
		}
	})
}
