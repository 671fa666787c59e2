// Package roster owns the entry that a node master writes for each of its peons, and finds the peons
// of a node from those entries alone. It builds on every system that tierctl does.
package roster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tasktier/tasktier/internal/node/peon/proc"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

const version = 1

// ErrNewer means that an entry is from a release that this one cannot work with.
var ErrNewer = errors.New("it was written by a newer release; run that release, or drain the node with it first")

// Entry says who a peon is. It never changes, and it is in place before the peon is given any work.
type Entry struct {
	Version         int              `json:"version"`
	Boot            string           `json:"boot"`
	Process         proc.ID          `json:"process"`
	DeadhandURL     string           `json:"deadhand_url"`
	DeadhandTimeout time.Duration    `json:"deadhand_timeout_ns"`
	Cgroups         protocol.Cgroups `json:"cgroups"`
}

// Alive reports whether the peon still runs. Only then may its pid and port be taken for its own.
func (e Entry) Alive() bool { return e.Boot == proc.BootID() && e.Process.Alive() }

// Path is the file of a peon's entry.
func Path(layout protocol.Layout, name string) string { return layout.Peon(name) + "/peon.json" }

// Write stores an entry, whole or not at all.
func Write(layout protocol.Layout, name string, e Entry) error {
	e.Version = version
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	path := Path(layout, name)
	if err := os.WriteFile(path+".new", append(data, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Read loads an entry. Its errors name the file, and may wrap ErrNewer or protocol.ErrDamaged.
func Read(layout protocol.Layout, name string) (Entry, error) {
	path := Path(layout, name)
	data, err := os.ReadFile(path)
	if err != nil {
		return Entry{}, err
	}
	var e Entry
	switch err := json.Unmarshal(data, &e); {
	case e.Version > version:
		return Entry{}, fmt.Errorf("%s has format %d: %w", path, e.Version, ErrNewer)
	case err != nil || e.Version < 1 || e.Process.PID <= 0:
		return Entry{}, fmt.Errorf("%s: %w", path, protocol.ErrDamaged)
	}
	return e, nil
}
