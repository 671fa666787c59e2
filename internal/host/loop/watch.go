package loop

import (
	"sync"

	"github.com/tasktier/tasktier/tier"
)

type subject struct {
	job bool
	id  string
}

// Watchers tells callers when a task or job may have changed, and when its core has been replaced.
// Watch first and read after, so that no change is missed.
type Watchers struct {
	mu       sync.Mutex
	watching map[subject]map[chan struct{}]bool
}

// WatchTask returns a channel that is signalled on each change of a task, and a function to stop.
func (w *Watchers) WatchTask(id string) (<-chan struct{}, func()) { return w.watch(subject{id: id}) }

// WatchJob is WatchTask for a job.
func (w *Watchers) WatchJob(id string) (<-chan struct{}, func()) { return w.watch(subject{true, id}) }

func (w *Watchers) watch(s subject) (<-chan struct{}, func()) {
	signal := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watching == nil {
		w.watching = map[subject]map[chan struct{}]bool{}
	}
	if w.watching[s] == nil {
		w.watching[s] = map[chan struct{}]bool{}
	}
	w.watching[s][signal] = true
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.watching[s], signal); len(w.watching[s]) == 0 {
			delete(w.watching, s)
		}
	}
}

func (w *Watchers) signal(changed tier.Changed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range changed.Tasks {
		nudge(w.watching[subject{id: id}])
	}
	for _, id := range changed.Jobs {
		nudge(w.watching[subject{true, id}])
	}
	if len(changed.Jobs) == 0 {
		return
	}
	// A job's tasks that were never offered change with it, and are not named one by one.
	for s, signals := range w.watching {
		for _, id := range changed.Jobs {
			if !s.job && len(s.id) > len(id) && s.id[len(id)] == '.' && s.id[:len(id)] == id {
				nudge(signals)
			}
		}
	}
}

func (w *Watchers) signalAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, signals := range w.watching {
		nudge(signals)
	}
}

func nudge(signals map[chan struct{}]bool) {
	for signal := range signals {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}
