package files

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/coordinator"
)

// Run sweeps the store whenever this replica leads, until ctx ends. Grace returns files.grace.
func (s *Service) Run(ctx context.Context, grace func() time.Duration) {
	for s.store != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(grace()/2, 10*time.Minute)):
		}
		if err := s.sweep(ctx, time.Now().Add(-grace())); errors.Is(err, ErrUnavailable) && ctx.Err() == nil {
			s.log.Warn("cannot remove the files that are no longer needed", "error", err)
		}
	}
}

// sweep has the core forget what nothing names, and then removes each object that it does not know of. That
// takes in what a crash left. One written after since is spared: a newer leader may be about to record it.
func (s *Service) sweep(ctx context.Context, since time.Time) (err error) {
	var home string
	for more := true; more; {
		if home, err = s.ask(ctx, func(c *coordinator.Core) error { more = c.CollectFiles(); return nil }); err != nil {
			return err
		}
	}
	err = s.removeUnwanted(ctx, filesIn(home), since, func(c *coordinator.Core, unwanted map[string][]string) {
		for object := range unwanted {
			if c.Files().Holds(object) {
				delete(unwanted, object)
			}
		}
	})
	if err != nil {
		return err
	}
	return s.removeUnwanted(ctx, logsIn(home), since, func(c *coordinator.Core, unwanted map[string][]string) {
		for id := range c.AttemptIDs() {
			delete(unwanted, id)
		}
	})
}

// sweepBatch is how many objects the core is asked about in one turn.
const sweepBatch = 100_000

// removeUnwanted gives spare the old objects of a folder, by the part of their names before any suffix, and
// removes those that it leaves.
func (s *Service) removeUnwanted(ctx context.Context, folder string, since time.Time, spare func(*coordinator.Core, map[string][]string)) error {
	unwanted := map[string][]string{}
	flush := func() error {
		if len(unwanted) == 0 {
			return nil
		}
		if _, err := s.ask(ctx, func(c *coordinator.Core) error { spare(c, unwanted); return nil }); err != nil {
			return err
		}
		for _, names := range unwanted {
			for _, name := range names {
				if err := s.store.Remove(ctx, folder+"/"+name); err != nil {
					return unavailable(err)
				}
			}
		}
		clear(unwanted)
		return nil
	}
	err := s.store.List(ctx, folder, func(objects []Object) error {
		s.mu.Lock()
		for _, object := range objects {
			// One that is not arriving now has its record already, if it will ever have one.
			if stem, _, _ := strings.Cut(object.Name, "."); !s.arriving[stem] && object.Written.Before(since) {
				if strings.Contains(object.Name, partSuffix) {
					stem = object.Name // Nothing spares what a crash left of a log, though the whole was sent again.
				}
				unwanted[stem] = append(unwanted[stem], object.Name)
			}
		}
		s.mu.Unlock()
		if len(unwanted) < sweepBatch {
			return nil
		}
		return flush()
	})
	if err != nil {
		return unavailable(err)
	}
	return flush()
}
