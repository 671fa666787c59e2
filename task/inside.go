package task

import "time"

// Listing is one folder of a task's directory.
type Listing struct {
	// Entries is in the order of their names.
	Entries []Entry `json:"entries"`
	// More means that the folder holds more than are listed.
	More bool `json:"more,omitempty"`
}

// Entry is one name in a Listing.
type Entry struct {
	Name string `json:"name"`
	// Kind is "file", "directory", "link" or "other".
	Kind       string    `json:"kind"`
	Bytes      int64     `json:"bytes"`
	ModifiedAt time.Time `json:"modified_at"`
}

func (s *Spec) checkStdin() error {
	const why = "with stdin: a second attempt would find its input gone"
	switch {
	case s.TTY && !s.Stdin:
		return invalid("tty", "needs stdin")
	case s.Stdin && s.Retries > 0:
		return invalid("retries", "must be 0 "+why)
	case s.Stdin && s.Rerun != nil && *s.Rerun:
		return invalid("rerun", "cannot be true "+why)
	}
	return nil
}
