package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"sync"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	index "github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Loop is how the service reaches the coordinator's core; see package loop.
type Loop interface {
	DoThen(ctx context.Context, before, after func(*coordinator.Core)) error
}

// Service keeps a store and the coordinator's records of it in step: an object is durable before its record
// is committed, and is removed only after its record has gone.
type Service struct {
	store Store
	loop  Loop
	log   *slog.Logger

	mu sync.Mutex
	// arriving has the objects that have no record yet, and pending the bytes of them, by team.
	arriving map[string]bool
	pending  map[string]int64
	sent     int64
}

// New returns a service. Store is nil if the coordinator's settings say that there is none.
func New(store Store, loop Loop, log *slog.Logger) *Service {
	return &Service{store: store, loop: loop, log: log, arriving: map[string]bool{}, pending: map[string]int64{}}
}

func filesIn(home string) string { return home + "/v1/files" }
func logsIn(home string) string  { return home + "/v1/logs" }

// ask runs f in a turn, unless there is no store, and returns once the turn is committed.
func (s *Service) ask(ctx context.Context, f func(*coordinator.Core) error) (home string, err error) {
	failure := s.loop.DoThen(ctx, func(c *coordinator.Core) {
		if home, err = c.Files().Home("files"); err == nil {
			err = f(c)
		}
	}, nil)
	if failure != nil {
		return "", failure
	}
	return home, err
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }

// find returns the name and size of the object that holds a file, according to the records.
func (s *Service) find(ctx context.Context, caller tier.Caller, digest string) (string, int64, error) {
	var file index.File
	home, err := s.ask(ctx, func(c *coordinator.Core) (err error) {
		file, err = c.Files().Find(c.TeamOf(caller), caller.Admin, digest)
		return err
	})
	return filesIn(home) + "/" + file.Object, file.Bytes, err
}

func lost(digest string, err error) error {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unavailable(err)
	}
	return fmt.Errorf("%w: the store has lost the file %s, or it was damaged there; send it again", task.ErrNotFound, digest)
}

// Size returns that of a file which the caller may read, and which the store does hold.
func (s *Service) Size(ctx context.Context, caller tier.Caller, digest string) (int64, error) {
	name, size, err := s.find(ctx, caller, digest)
	if err != nil {
		return 0, err
	}
	if held, err := s.store.Size(ctx, name); err != nil || held != size {
		return 0, lost(digest, err)
	}
	return size, nil
}

// Open returns a file that the caller may read, and its size.
func (s *Service) Open(ctx context.Context, caller tier.Caller, digest string) (io.ReadCloser, int64, error) {
	name, size, err := s.find(ctx, caller, digest)
	if err != nil {
		return nil, 0, err
	}
	if held, err := s.store.Size(ctx, name); err != nil || held != size {
		return nil, 0, lost(digest, err)
	}
	file, err := s.store.Open(ctx, name)
	if err != nil {
		return nil, 0, lost(digest, err)
	}
	return file, size, nil
}

// Put stores a file for the caller's team, and reports whether the team lacked it. Size is -1 if it is unknown.
func (s *Service) Put(ctx context.Context, caller tier.Caller, digest string, size int64, from io.Reader) (created bool, err error) {
	in := &intake{service: s, from: from, want: digest}
	home, err := s.ask(ctx, func(c *coordinator.Core) error {
		in.allow(c, c.TeamOf(caller))
		return nil
	})
	if err != nil {
		return false, err
	}
	switch _, err := s.Size(ctx, tier.Caller{Team: in.team}, digest); {
	case err == nil:
		// The bytes must still be those that the caller says they are.
		in.known = true
		if err = in.admit(size); err == nil {
			_, err = io.Copy(io.Discard, in)
		}
		return false, err
	case !errors.Is(err, task.ErrNotFound):
		return false, err
	}
	if _, _, err := s.find(ctx, tier.Caller{Team: in.team}, digest); err == nil {
		in.known = true // It replaces one that was lost, and is paid for.
	}
	if err := in.admit(size); err != nil {
		return false, err
	}
	return true, s.take(ctx, home, in)
}

// take stores and records what comes in.
func (s *Service) take(ctx context.Context, home string, in *intake) error {
	object := rand.Text()
	s.mu.Lock()
	s.arriving[object] = true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.arriving, object)
		if s.pending[in.team] -= in.counted; s.pending[in.team] == 0 {
			delete(s.pending, in.team)
		}
	}()
	name := filesIn(home) + "/" + object
	if err := s.store.Put(ctx, name, in); err != nil {
		return cmp.Or(in.err, unavailable(err))
	}
	digest, missing := in.sum.Digest(), ""
	if earlier, size, err := s.find(ctx, anyTeam, digest); err == nil {
		if held, err := s.store.Size(ctx, earlier); errors.Is(err, fs.ErrNotExist) || (err == nil && held != size) {
			missing = earlier[len(filesIn(home))+1:]
		}
	}
	var holder string
	_, err := s.ask(ctx, func(c *coordinator.Core) (err error) {
		holder, err = c.Files().Add(in.team, digest, index.File{Object: object, Bytes: in.sum.Bytes}, missing)
		return err
	})
	// After any other error the record may have been committed, so the object is left to the sweep.
	if (err == nil && holder != object) || errors.Is(err, task.ErrOverloaded) {
		_ = s.store.Remove(ctx, name) // So is this one, if that fails.
	}
	return err
}

// anyTeam may read every file.
var anyTeam = tier.Caller{Name: "admin", Admin: true}

// intake reads a file that is being sent, and fails at a limit, or in place of its end if it has the wrong digest.
type intake struct {
	service *Service
	from    io.Reader
	// want is empty if any digest will do. known means that the file takes none of the team's room.
	want  string
	known bool

	team                  string
	maxBytes, quota, room int64
	sum                   *Digester
	counted               int64
	err                   error
}

func (in *intake) allow(c *coordinator.Core, team string) {
	x := c.Files()
	in.team, in.sum, in.maxBytes, in.quota = team, NewDigester(), x.Settings().MaxBytes, x.Quota(team)
	in.room = in.quota - x.Holding(team).Bytes
}

// admit returns an error if a file of this size is past a limit.
func (in *intake) admit(size int64) error {
	switch {
	case size > in.maxBytes:
		return fmt.Errorf("%w: the limit is %s, which is files.max_size", ErrTooLarge, task.Size(in.maxBytes))
	case size > in.room && !in.known:
		return index.Full(in.team, in.quota)
	}
	return nil
}

func (in *intake) Read(p []byte) (int, error) {
	if in.err != nil {
		return 0, in.err
	}
	n, err := in.from.Read(p)
	_, _ = in.sum.Write(p[:n]) // A hash cannot fail.
	switch in.err = cmp.Or(in.admit(in.sum.Bytes), in.count(n)); {
	case in.err != nil || err == nil:
	case !errors.Is(err, io.EOF):
		in.err = fmt.Errorf("%w: %w", ErrCutShort, err)
	case in.want != "" && in.want != in.sum.Digest():
		in.err = reject.Field("digest", "the bytes that were sent have the digest %s", in.sum.Digest())
	}
	return n, cmp.Or(in.err, err)
}

// count keeps many files that come at once from taking more of the disk than one could. It lets the others
// try again, since they may be copies of one file, or fail.
func (in *intake) count(n int) error {
	if in.known {
		return nil
	}
	s := in.service
	s.mu.Lock()
	defer s.mu.Unlock()
	in.counted += int64(n)
	if s.pending[in.team] += int64(n); s.pending[in.team] > in.quota {
		return fmt.Errorf("%w: the team %s is sending more at once than it may keep", ErrUnavailable, in.team)
	}
	return nil
}
