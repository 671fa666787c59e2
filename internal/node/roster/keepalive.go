package roster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/tasktier/tasktier/deadhand"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// Pinged is the outcome of pinging one peon.
type Pinged struct {
	Entry
	// Attempt is what it runs, if that could be read.
	Attempt string
	Err     error
}

// PingAll pings every live peon of the node that has this data directory, once. It takes no lock and
// changes no file, so it is safe beside a running master. Call it again within Interval.
func PingAll(ctx context.Context, dataDir string) ([]Pinged, error) {
	layout := protocol.LayoutOf(dataDir)
	dirs, err := os.ReadDir(layout.Peons())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s has no peons directory; give the data.dir of a node, on that node", dataDir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; run this as the node master's user", err)
	case err != nil:
		return nil, err
	}
	var all []Pinged
	for _, dir := range dirs {
		if entry, err := Read(layout, dir.Name()); err == nil && entry.Alive() {
			data, _ := os.ReadFile(layout.Record(dir.Name()))
			record, _ := protocol.ParseRecord(data)
			all = append(all, Pinged{Entry: entry, Attempt: record.Attempt})
		} else if errors.Is(err, ErrNewer) {
			return nil, err
		}
	}
	var pings sync.WaitGroup
	for i := range all {
		pings.Go(func() { all[i].Err = all[i].Ping(ctx) })
	}
	pings.Wait()
	return all, nil
}

// Interval is how long may pass before these peons are pinged again: a tenth of their shortest
// timeout, and at most ten seconds.
func Interval(peons []Pinged) time.Duration {
	interval := 10 * time.Second
	for _, p := range peons {
		interval = min(interval, p.DeadhandTimeout/10)
	}
	return max(interval, 10*time.Millisecond)
}

// Ping resets the peon's deadhand. A peon that is frozen holds it up for only a part of the timeout.
func (e Entry) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, min(e.DeadhandTimeout/2, 10*time.Second))
	defer cancel()
	return deadhand.Ping(ctx, e.DeadhandURL)
}
