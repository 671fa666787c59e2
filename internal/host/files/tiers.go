package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"

	"github.com/tasktier/tasktier/internal/core/coordinator"
	index "github.com/tasktier/tasktier/internal/core/coordinator/files"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
)

// TierPath begins the routes by which a tier reaches a coordinator's store, through the tiers above it.
// The coordinator's id comes next, and then one of:
//
//	GET  blobs/DIGEST                     a file; with ?suspect=true, only after every copy on the way is checked
//	GET  received/TASK?from=N             a page of what a task receives
//	POST outputs/TASK/ATTEMPT             takes a tar, and gives its task.Outputs
//	PUT  logs/TASK/ATTEMPT/STREAM         takes a stream of an attempt
//
// An error is plain text. One with the status 422 will not pass, and any other may.
const TierPath = "/v1/link/files/"

// TierHandler answers TierPath on a coordinator. Its callers are the tiers that the coordinator has dialled.
func (s *Service) TierHandler() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET " + TierPath + "{store}/blobs/{digest}":                 s.sendBlob,
		"GET " + TierPath + "{store}/received/{task}":                s.sendReceived,
		"POST " + TierPath + "{store}/outputs/{task}/{attempt}":      s.takeOutputs,
		"PUT " + TierPath + "{store}/logs/{task}/{attempt}/{stream}": s.takeLog,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handler(w, r); err != nil {
				http.Error(w, err.Error(), tierStatus(err))
			}
		})
	}
	return mux
}

func tierStatus(err error) int {
	_, invalid := errors.AsType[*task.FieldError](err)
	if invalid || errors.Is(err, task.ErrNotFound) || errors.Is(err, task.ErrOverloaded) || errors.Is(err, ErrTooLarge) {
		return http.StatusUnprocessableEntity
	}
	return http.StatusServiceUnavailable
}

func (s *Service) sendBlob(w http.ResponseWriter, r *http.Request) error {
	ctx, digest := r.Context(), r.PathValue("digest")
	if r.URL.Query().Has("suspect") {
		if err := s.removeIfDamaged(ctx, digest); err != nil {
			return err
		}
	}
	file, size, err := s.Open(ctx, anyTeam, digest)
	if err != nil {
		return err
	}
	defer file.Close()
	Reply(w, file, size)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent += size
	return nil
}

// SentBytes counts the bytes of the files that have gone down to tiers.
func (s *Service) SentBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent
}

// removeIfDamaged makes a file unknown to those who ask before they send it, if it no longer has its digest.
func (s *Service) removeIfDamaged(ctx context.Context, digest string) error {
	name, _, err := s.find(ctx, anyTeam, digest)
	if err != nil {
		return err
	}
	file, err := s.store.Open(ctx, name)
	if err != nil {
		return lost(digest, err)
	}
	defer file.Close()
	sum := NewDigester()
	if _, err := io.Copy(sum, file); err != nil {
		return unavailable(err)
	}
	if sum.Digest() == digest {
		return nil
	}
	s.log.Error("removing a stored file that is damaged", "digest", digest, "object", name)
	return lost(digest, s.store.Remove(ctx, name))
}

func (s *Service) sendReceived(w http.ResponseWriter, r *http.Request) error {
	from, _ := strconv.Atoi(r.URL.Query().Get("from")) // With none it starts at 0.
	var page index.ReceivedPage
	if _, err := s.ask(r.Context(), func(c *coordinator.Core) (err error) {
		page, err = c.Received(r.PathValue("task"), max(from, 0))
		return err
	}); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(page)
}

// intakeFor returns an intake for the team of the attempt that a request names.
func (s *Service) intakeFor(r *http.Request) (in *intake, home string, err error) {
	in = &intake{service: s, from: r.Body}
	home, err = s.ask(r.Context(), func(c *coordinator.Core) error {
		t := c.Task(r.PathValue("task"))
		if t.AttemptState(r.PathValue("attempt")) == "" {
			return reject.Unknown("attempt", r.PathValue("attempt"))
		}
		in.allow(c, t.Team)
		return nil
	})
	return in, home, err
}

func (s *Service) takeOutputs(w http.ResponseWriter, r *http.Request) error {
	in, home, err := s.intakeFor(r)
	if err != nil {
		return err
	}
	in.room = in.quota // The team may have these very bytes, as after a reply that was lost. The record decides.
	if err := s.take(r.Context(), home, in); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(task.Outputs{Digest: in.sum.Digest(), Bytes: in.sum.Bytes})
}

func logName(home, attempt, stream string) string { return logsIn(home) + "/" + attempt + "." + stream }

func (s *Service) takeLog(_ http.ResponseWriter, r *http.Request) error {
	in, home, err := s.intakeFor(r)
	stream := r.PathValue("stream")
	if err == nil && stream != "stdout" && stream != "stderr" {
		err = reject.Unknown("stream", stream)
	}
	if err != nil {
		return err
	}
	in.known = true // The history and node.log_limit bound the logs.
	if err := s.store.Put(r.Context(), logName(home, r.PathValue("attempt"), stream), in); err != nil {
		return cmp.Or(in.err, unavailable(err))
	}
	return nil
}

// Log copies what is archived of an attempt's stream, and reports whether the archive answers for it. Unless
// it is told to look anyway, it looks only for an attempt that logs.archive covers.
func (s *Service) Log(ctx context.Context, id, attempt, stream string, anyway bool, to io.Writer) (found bool, err error) {
	home, err := s.ask(ctx, func(c *coordinator.Core) error {
		state, policy := c.Task(id).AttemptState(attempt), c.Files().Settings().Logs
		if !state.Final() || (!anyway && policy != "all" && state != task.Fail) {
			return fs.ErrNotExist
		}
		return nil
	})
	if err != nil {
		return false, nil
	}
	file, err := s.store.Open(ctx, logName(home, attempt, stream))
	if errors.Is(err, fs.ErrNotExist) {
		// An empty stream is not sent, so the other one stands for both.
		other := map[string]string{"stdout": "stderr", "stderr": "stdout"}[stream]
		_, err := s.store.Size(ctx, logName(home, attempt, other))
		return err == nil, nil
	} else if err != nil {
		return false, unavailable(err)
	}
	defer file.Close()
	if _, err := io.Copy(to, file); err != nil {
		return true, fmt.Errorf("the archived %s: %w", stream, err)
	}
	return true, nil
}
