package deploy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/tasktier/tasktier/internal/text/textfile"
)

const (
	// Description is the file in which Write saves its plan.
	Description        = "fleet.json"
	descriptionVersion = 1
)

type description struct {
	Version int `json:"version"`
	*Plan
}

// Load returns the plan that was last written to dir, or nil if none was saved.
func Load(dir string) (*Plan, error) {
	path := filepath.Join(dir, Description)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	saved := description{Plan: &Plan{}}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewBufferString(text))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&saved)
	}
	switch {
	case saved.Version > descriptionVersion:
		return nil, fmt.Errorf("%s has format %d: use the tierctl that wrote it, or a later one", path, saved.Version)
	case err != nil:
		return nil, fmt.Errorf("%s cannot be read: %w; mend it, or remove it and give the whole description", path, err)
	}
	return saved.Plan, nil
}

func (w *writer) save(plan *Plan) error {
	text, err := json.MarshalIndent(description{descriptionVersion, plan}, "", "  ")
	if err != nil {
		return err
	}
	return w.put(Description, append(text, '\n'))
}

var portLine = regexp.MustCompile(`(?m)^http\.address\s*=.*:(\d+)\s*$`)

// checkPorts refuses a plan that moves a daemon whose properties are kept, since every URL that was
// written for it would be wrong. A port that the last plan had too may have been edited on purpose.
func (w *writer) checkPorts(last *Plan) error {
	var before []*Daemon
	if last != nil {
		before = last.daemons()
	}
	for _, d := range w.Daemons {
		path := filepath.Join(w.dir, ofHost(d.Host, d.File))
		kept, _ := os.ReadFile(path) // A daemon that is new has none.
		found := portLine.FindSubmatch(kept)
		unmoved := slices.ContainsFunc(before, func(b *Daemon) bool { return b.Unit == d.Unit && b.URL == d.URL })
		if found != nil && string(found[1]) != strconv.Itoa(d.port) && !unmoved {
			return fmt.Errorf("%s has the port %s, and these flags give it %d; give the first run's --port and order of zones, or remove the properties to have them written again",
				path, found[1], d.port)
		}
	}
	return nil
}
