package cron_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/text/cron"
	"github.com/tasktier/tasktier/task"
)

func TestTimes(t *testing.T) {
	for _, c := range []struct{ name, cron, zone, from, want string }{
		{"daily", "@daily", "", "2030-01-01T00:00:00", "01-02T00:00:00 01-03T00:00:00"},
		{"a skipped time runs just after", "30 2 * * *", "Europe/Berlin", "2030-03-30T00:00:00", "03-30T01:30:00 03-31T01:00:00 04-01T00:30:00"},
		{"skipped times run once", "*/30 * * * *", "Europe/Berlin", "2030-03-31T00:10:00", "03-31T00:30:00 03-31T01:00:00 03-31T01:30:00"},
		{"a repeated time runs once", "30 2 * * *", "Europe/Berlin", "2030-10-26T12:00:00", "10-27T00:30:00 10-28T01:30:00"},
		{"from within the repeat", "30 2 * * *", "Europe/Berlin", "2030-10-27T01:10:00", "10-28T01:30:00"},
		{"west of Greenwich", "30 1 * * *", "America/New_York", "2030-11-03T00:00:00", "11-03T05:30:00 11-04T06:30:00"},
		{"a skipped midnight", "@daily", "America/Santiago", "2024-09-07T12:00:00", "09-08T04:00:00 09-09T03:00:00"},
		{"a change of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2030-10-05T00:00:00", "10-05T15:30:00 10-06T15:15:00"},
		{"the end of a leap year", "0 12 * * *", "Europe/Berlin", "2040-12-30T12:00:00", "12-31T11:00:00 01-01T11:00:00 01-02T11:00:00"},
		{"Sunday is 7 too", "0 0 * * 6-7", "", "2030-01-01T00:00:00", "01-05T00:00:00 01-06T00:00:00 01-12T00:00:00"},
		{"a leap day", "0 0 29 2 *", "", "2029-01-01T00:00:00", "02-29T00:00:00"},
		{"every", " @every  90s ", "Asia/Tokyo", "2030-01-01T00:00:07", "01-01T00:01:37 01-01T00:03:07"},
	} {
		at, _ := time.Parse("2006-01-02T15:04:05", c.from)
		next, err := cron.Parse(c.cron, c.zone, at)
		if err != nil {
			t.Fatal(err)
		}
		for want := range strings.FieldsSeq(c.want) {
			if at = next(at); at.Format("01-02T15:04:05") != want {
				t.Errorf("%s: got %v, want %s", c.name, at, want)
			}
		}
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	for field, cases := range map[string][][2]string{
		"cron": {
			{"", ""}, {"* * * *", ""}, {"0 * * * * *", ""}, {"61 * * * *", ""}, {"0 0 30 2 *", ""}, {"0 0 31 4,6 *", ""}, {", * * * *", ""},
			{"*/0 * * * *", ""}, {"@reboot", ""}, {"@every", ""}, {"@every 0s", ""}, {"@every 1500ms", ""}, {"TZ=UTC", ""}, {"0 0 * * 8", ""},
		},
		"timezone": {{"@daily", "Mars/Olympus"}, {"@daily", "Local"}, {"@daily", "../x"}, {"@daily", "Europe"}},
	} {
		for _, c := range cases {
			_, err := cron.Parse(c[0], c[1], time.Time{})
			if fault, ok := errors.AsType[*task.FieldError](err); !ok || fault.Field != field {
				t.Errorf("%q: got %v, want an error of %s", c, err, field)
			}
		}
	}
}
