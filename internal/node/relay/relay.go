// Package relay owns a tier master's way to its coordinators' file stores. Files come down through its
// cache, so that each crosses a link once, and all else passes straight up.
package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/internal/node/cache"
)

// Way sends a request towards the coordinator with this id; see link.Hub.Up.
type Way func(coordinator string, r *http.Request) (*http.Response, error)

// Relay is one tier master's.
type Relay struct {
	cache *cache.Cache
	up    Way
}

// New returns a relay.
func New(c *cache.Cache, up Way) *Relay { return &Relay{cache: c, up: up} }

// ErrAway means that the store, or the way to it, has failed, and may work later.
var ErrAway = errors.New("the file store cannot be reached")

type awayError struct{ error }

func (awayError) Is(target error) bool { return target == ErrAway }

// refusal is the store's last word.
type refusal string

func (r refusal) Error() string { return string(r) }

// Send makes one request of a store. Route is what follows the store's id in files.TierPath. It returns
// only a reply that is 200, whose body the caller must close.
func (r *Relay) Send(ctx context.Context, method, store, route string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, files.TierPath+store+"/"+route, body)
	if err != nil {
		return nil, err
	}
	reply, err := r.up(store, request)
	if err != nil {
		return nil, awayError{err}
	}
	if reply.StatusCode == http.StatusOK {
		return reply, nil
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 1024)) // The status alone will do.
	if reply.StatusCode == http.StatusUnprocessableEntity {
		return nil, refusal(strings.TrimSpace(string(text)))
	}
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/plain") {
		text = []byte("the tier above answered " + reply.Status)
	}
	return nil, awayError{errors.New(strings.TrimSpace(string(text)))}
}

// Call is Send for a reply in JSON.
func Call[T any](ctx context.Context, r *Relay, method, store, route string, body io.Reader) (answer T, err error) {
	reply, err := r.Send(ctx, method, store, route, body)
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return answer, awayError{err}
	}
	return answer, nil
}

// Persist calls try until it gives anything but ErrAway, or ctx ends, and tells waiting of each such failure.
func Persist(ctx context.Context, waiting func(error), try func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		err := try()
		if !errors.Is(err, ErrAway) || ctx.Err() != nil {
			return err
		}
		waiting(err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// File is a cached file, which stays until it is closed.
type File struct {
	*os.File
	Size  int64
	entry *cache.Entry
}

// Close closes the file, and lets the cache evict it.
func (f *File) Close() error {
	defer f.entry.Release()
	return f.File.Close()
}

// An entry holds the file, and its CRC. That finds damage at a fraction of the digest's cost, at every use.
const dataName, checkName = "/data", "/crc32c"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var errWrongDigest = errors.New("a file arrived with the wrong digest")

// Open returns a file that had its digest when it arrived, and has not been damaged since.
func (r *Relay) Open(ctx context.Context, store, digest string) (*File, error) {
	return r.open(ctx, store, digest, true, false)
}

// open looks for damage in a file that was cached already, if check. Suspect has those above look too.
func (r *Relay) open(ctx context.Context, store, digest string, check, suspect bool) (*File, error) {
	for range 3 {
		fresh := false
		// Each coordinator's files are apart, or one could read another's by naming its digest.
		entry, err := r.cache.Get(ctx, "file/"+store+"/"+digest, func(ctx context.Context, dir string) error {
			fresh = true
			return r.download(ctx, store, digest, suspect, dir)
		})
		if errors.Is(err, errWrongDigest) {
			suspect = true
			continue
		} else if err != nil {
			return nil, err
		}
		file, err := openEntry(entry, check && !fresh)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) {
			entry.Discard()
			err = nil
		}
		if entry.Release(); err != nil {
			return nil, err
		}
	}
	return nil, awayError{errWrongDigest}
}

var errDamaged = errors.New("a cached file is damaged")

func openEntry(entry *cache.Entry, check bool) (*File, error) {
	file, err := os.Open(entry.Dir + dataName)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && check {
		sum := crc32.New(castagnoli)
		if _, err := files.Copy(sum, io.NewSectionReader(file, 0, info.Size())); err != nil {
			return nil, errors.Join(errDamaged, err, file.Close())
		}
		var want []byte
		if want, err = os.ReadFile(entry.Dir + checkName); err == nil && string(want) != strconv.FormatUint(uint64(sum.Sum32()), 16) {
			err = errDamaged
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{File: file, Size: info.Size(), entry: entry}, nil
}

func blobRoute(digest string, suspect bool) string {
	if suspect {
		return "blobs/" + digest + "?suspect=true"
	}
	return "blobs/" + digest
}

func (r *Relay) download(ctx context.Context, store, digest string, suspect bool, dir string) error {
	file, err := os.OpenFile(dir+dataName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	// A disk that is full already is found before anything is sent.
	if _, err := files.Write(file, http.NoBody); err != nil {
		return err
	}
	reply, err := r.Send(ctx, http.MethodGet, store, blobRoute(digest, suspect), nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	sum, check := files.NewDigester(), crc32.New(castagnoli)
	if _, err := files.Write(file, io.TeeReader(fromAfar{reply.Body}, io.MultiWriter(sum, check))); err != nil {
		return err
	}
	if sum.Digest() != digest {
		return errWrongDigest
	}
	return os.WriteFile(dir+checkName, strconv.AppendUint(nil, uint64(check.Sum32()), 16), 0o600)
}

// fromAfar tells the errors of a reply's body from those of the disk that it is copied to.
type fromAfar struct{ io.Reader }

func (r fromAfar) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = awayError{fmt.Errorf("a transfer broke off: %w", err)}
	}
	return n, err
}
