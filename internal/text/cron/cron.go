// Package cron owns the reading of a schedule's cron and timezone, and the times that they stand for.
package cron

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // For machines that have no zones of their own.

	robfig "github.com/robfig/cron/v3"

	"github.com/tasktier/tasktier/task"
)

const maxLength = 1000

// Parse returns a function that gives the first time after another, in UTC, or zero if there is none.
// An @every counts from the anchor. An error is a *task.FieldError.
func Parse(expression, timezone string, anchor time.Time) (next func(after time.Time) time.Time, err error) {
	zone, err := time.LoadLocation(timezone)
	if err != nil || strings.EqualFold(timezone, "local") || timezone == "localtime" {
		return nil, &task.FieldError{Field: "timezone", Message: fmt.Sprintf("%.140q is not the name of a zone, such as Europe/Berlin or UTC", timezone)}
	}
	fields := strings.Fields(expression)
	switch {
	case len(expression) > maxLength:
		return nil, invalid(expression, "is longer than %d bytes", maxLength)
	case strings.Contains(expression, "="):
		return nil, invalid(expression, "must have only times; give the zone in timezone")
	case len(fields) > 0 && fields[0] == "@every":
		var period task.Duration
		err := period.UnmarshalText([]byte(strings.Join(fields[1:], " ")))
		if err != nil || period < task.Duration(time.Second) || period%task.Duration(time.Second) != 0 {
			return nil, invalid(expression, "needs a whole number of seconds, such as 90s, 10m or 2d")
		}
		return every(time.Duration(period), anchor), nil
	case len(fields) == 5:
		fields[4] = sundayAsZero(fields[4])
	case len(fields) != 1 || fields[0][0] != '@':
		return nil, invalid(expression, "must have five fields (minute, hour, day, month, weekday), or be @hourly, @daily, @weekly, @monthly, @yearly or @every DURATION")
	}
	calendar, err := robfig.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, invalid(expression, "cannot be read: %.300s", err.Error())
	}
	// The library looks five years ahead, which from this date has a 29 February.
	if calendar.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, invalid(expression, "never fires: there is no such date")
	}
	return inZone(calendar, zone), nil
}

func invalid(expression, format string, args ...any) error {
	return &task.FieldError{Field: "cron", Message: fmt.Sprintf("%.140q ", expression) + fmt.Sprintf(format, args...)}
}

var toSeven = regexp.MustCompile(`^([0-6])-7$`)

// sundayAsZero rewrites the weekday 7, which crontabs allow and the library does not.
func sundayAsZero(weekdays string) string {
	parts := strings.Split(weekdays, ",")
	for i, part := range parts {
		if parts[i] = toSeven.ReplaceAllString(part, "$1-6,0"); part == "7" {
			parts[i] = "0"
		}
	}
	return strings.Join(parts, ",")
}

func every(period time.Duration, anchor time.Time) func(time.Time) time.Time {
	first, step := anchor.Unix(), int64(period/time.Second)
	return func(after time.Time) time.Time {
		return time.Unix(first+(max(after.Unix()-first, 0)/step+1)*step, 0).UTC()
	}
}

// inZone has the library step through readings of the wall clock, written as if in UTC. Given the zone
// itself, it would drop a time that daylight saving skips, and fire twice at one that it repeats.
func inZone(calendar robfig.Schedule, zone *time.Location) func(time.Time) time.Time {
	return func(after time.Time) time.Time {
		_, offset := after.In(zone).Zone()
		reading := after.UTC().Add(time.Duration(offset) * time.Second)
		for {
			if reading = calendar.Next(reading); reading.IsZero() {
				return reading
			}
			if at := firstReached(reading, zone); at.After(after) {
				return at
			}
		}
	}
}

// firstReached returns the first moment at which the zone's clocks show a reading, or have passed it.
func firstReached(reading time.Time, zone *time.Location) time.Time {
	// No zone is a day from UTC. Go through the spans of one offset from then.
	for from := reading.Add(-24 * time.Hour).In(zone); ; {
		_, offset := from.Zone()
		_, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// Past a zone's table of changes, ZoneBounds ends a leap year a day early.
			end = from.Add(24 * time.Hour)
		}
		at := reading.Add(-time.Duration(offset) * time.Second)
		switch {
		case at.Before(from):
			return from.UTC()
		case end.IsZero() || at.Before(end):
			return at
		}
		from = end
	}
}
