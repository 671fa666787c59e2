package task

import (
	"fmt"
	"strings"
	"time"
)

// Lock names something that a task must hold while it runs.
type Lock struct {
	Name string `json:"name"`
	// Interval is "start/end", half-open, as dates or RFC 3339 times in UTC. None means the whole name.
	Interval string `json:"interval,omitempty"`
	Shared   bool   `json:"shared,omitempty"`
}

// LockClaim is one lock that a task holds or waits for.
type LockClaim struct {
	Lock
	Task     string `json:"task"`
	Group    string `json:"lock_group,omitempty"`
	Priority int    `json:"priority"`
	// Token is the holder's TASK_LOCK_TOKEN.
	Token uint64 `json:"token,omitempty"`
}

// Locks is the reply of GET /v1/locks. Waiters are in the order in which they will be served.
type Locks struct {
	Holders []LockClaim `json:"holders"`
	Waiters []LockClaim `json:"waiters"`
	// MoreHolders and MoreWaiters count the claims that are left out, past 10,000 or 4 MiB of each.
	MoreHolders int `json:"more_holders,omitempty"`
	MoreWaiters int `json:"more_waiters,omitempty"`
}

// Span returns the bounds of the interval. Those of a whole name enclose every other.
func (l Lock) Span() (start, end time.Time, err error) {
	if l.Interval == "" {
		return time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(10001, 1, 1, 0, 0, 0, 0, time.UTC), nil
	}
	from, to, _ := strings.Cut(l.Interval, "/")
	start, startOK := parseInstant(from)
	end, endOK := parseInstant(to)
	switch {
	case !startOK || !endOK:
		err = fmt.Errorf("%q is not an interval such as 2026-01-01/2026-01-02 or 2026-01-01T06:00:00Z/2026-01-01T07:00:00Z", l.Interval)
	case !start.Before(end):
		err = fmt.Errorf("%q is empty: it must end after it starts", l.Interval)
	}
	return start, end, err
}

func parseInstant(text string) (time.Time, bool) {
	for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
