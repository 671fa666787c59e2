// Package image owns container images on a node: what a name stands for, pulling it from its registry
// once for all who ask, and its layers, unpacked in the cache as an overlay reads them.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/internal/node/cache"
	"github.com/tasktier/tasktier/task"
)

const (
	// tagLife is how long a tag is taken to stand for the same image.
	tagLife = time.Minute
	// refusalLife is how long a registry's refusal answers for the tasks that follow.
	refusalLife = 5 * time.Second
	// An outage is asked again after a pause that doubles, until outageLimit has passed.
	firstPause, lastPause = 500 * time.Millisecond, 30 * time.Second
	outageLimit           = time.Hour

	maxLayers      = 128
	maxConfigBytes = 1 << 20
	layersAtOnce   = 3
	// The keys of the cache begin with these, which have the versions of what the entries hold.
	manifestKey, layerKey = "image/1 ", "layer/1 "
)

// Settings may change between pulls.
type Settings struct {
	// AuthFile is node.registry_auth, and Insecure is node.insecure_registries.
	AuthFile string
	Insecure []string
	// Limit, unless zero, is the most bytes that one image may unpack to.
	Limit int64
}

// Image is one that is ready to be mounted.
type Image struct {
	// Digest is what its name stood for: that of the index, if it has one.
	Digest           string
	Env              []string
	WorkingDir, User string
	// Layers are directories, the topmost first.
	Layers []string
	// Entries are pinned, and the caller must release them.
	Entries []*cache.Entry
}

// manifest is what the cache keeps of an image, beside its layers.
type manifest struct {
	Env        []string  `json:"env"`
	WorkingDir string    `json:"working_dir"`
	User       string    `json:"user"`
	Layers     []v1.Hash `json:"layers"`
}

// Store is safe for any goroutine.
type Store struct {
	cache     *cache.Cache
	owner     *Owner
	settings  func() Settings
	transport *http.Transport
	now       func() time.Time

	mu       sync.Mutex
	names    map[string]*lookup
	prunedAt time.Time
}

// lookup is what is known of one name. Those who ask for it take turns, so the first does the work.
type lookup struct {
	// callers is under the store's lock, and the rest belongs to whoever has the turn.
	callers int
	turn    chan struct{}

	digest     string
	resolvedAt time.Time
	// failure answers for the name until retryAt.
	failure error
	retryAt time.Time
	pause   time.Duration
}

// NewStore returns a store whose layers all belong to owner or, if that is nil, to whom they say.
func NewStore(c *cache.Cache, owner *Owner, settings func() Settings) *Store {
	return &Store{cache: c, owner: owner, settings: settings, transport: newTransport(), now: time.Now, names: map[string]*lookup{}}
}

// Close ends idle connections.
func (s *Store) Close() { s.transport.CloseIdleConnections() }

// Get returns an image, pulling what the cache lacks. It waits out a registry's outage, and tells of that.
func (s *Store) Get(ctx context.Context, text string, waiting func(outage error)) (*Image, error) {
	ref, err := parse(text, s.settings().Insecure)
	if err != nil {
		return nil, err
	}
	l := s.join(ref.Name())
	defer s.leave(l)
	for began := s.now(); ; {
		select {
		case l.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		image, err := s.try(ctx, ref, l)
		retryAt := l.retryAt
		<-l.turn
		if err == nil || ctx.Err() != nil || !isOutage(err) || s.now().Sub(began) > outageLimit {
			return image, err
		}
		waiting(err)
		select {
		case <-time.After(retryAt.Sub(s.now())):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) join(fullName string) *lookup {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.now(); now.Sub(s.prunedAt) > tagLife {
		s.prunedAt = now
		maps.DeleteFunc(s.names, func(_ string, l *lookup) bool {
			return l.callers == 0 && now.Sub(l.resolvedAt) > 24*time.Hour && now.After(l.retryAt)
		})
	}
	l := s.names[fullName]
	if l == nil {
		l = &lookup{turn: make(chan struct{}, 1)}
		s.names[fullName] = l
	}
	l.callers++
	return l
}

func (s *Store) leave(l *lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.callers--
}

func (s *Store) try(ctx context.Context, ref name.Reference, l *lookup) (*Image, error) {
	if s.now().Before(l.retryAt) {
		return nil, l.failure
	}
	p := &pull{Store: s, Settings: s.settings(), repository: ref.Context()}
	p.puller = sync.OnceValues(p.newPuller)
	image, err := p.run(ctx, ref, l)
	switch {
	case err == nil:
		l.pause = 0
		return image, nil
	case ctx.Err() != nil:
	case isOutage(err):
		l.pause = min(max(2*l.pause, firstPause), lastPause)
		l.failure, l.retryAt = err, s.now().Add(l.pause)
	default:
		l.failure, l.retryAt = err, s.now().Add(refusalLife)
	}
	for _, entry := range p.pinned {
		if entry != nil {
			entry.Release()
		}
	}
	return nil, err
}

// pull is one try at getting an image.
type pull struct {
	*Store
	Settings
	repository name.Repository
	puller     func() (*remote.Puller, error)
	// fetched is the registry's answer for the tag, if it has just been asked.
	fetched  *remote.Descriptor
	pinned   []*cache.Entry
	unpacked atomic.Int64
}

func (p *pull) run(ctx context.Context, ref name.Reference, l *lookup) (*Image, error) {
	if err := p.resolve(ctx, ref, l); err != nil {
		return nil, err
	}
	m, err := p.manifest(ctx, p.repository.Digest(l.digest))
	if err != nil {
		return nil, err
	}
	image := &Image{Digest: l.digest, Env: m.Env, WorkingDir: m.WorkingDir, User: m.User, Layers: make([]string, len(m.Layers))}
	layers := make([]*cache.Entry, len(m.Layers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	for i, digest := range m.Layers {
		group.Go(func() (err error) {
			layers[i], err = p.cache.Get(ctx, layerKey+p.owner.String()+" "+digest.String(), func(ctx context.Context, dir string) error {
				return p.fetchLayer(ctx, digest, dir)
			})
			if err != nil {
				return fmt.Errorf("the layer %.19s: %w", digest, err)
			}
			image.Layers[i] = filepath.Join(layers[i].Dir, layerName)
			return nil
		})
	}
	err = group.Wait()
	p.pinned = append(p.pinned, layers...)
	image.Entries = p.pinned
	return image, err
}

// resolve brings l.digest up to date.
func (p *pull) resolve(ctx context.Context, ref name.Reference, l *lookup) error {
	if digest, pinned := ref.(name.Digest); pinned {
		l.digest = digest.DigestStr()
		return nil
	}
	if p.now().Sub(l.resolvedAt) < tagLife {
		return nil
	}
	puller, err := p.puller()
	if err != nil {
		return err
	}
	// Docker Hub's limits do not count a HEAD, but only a GET says why it is refused.
	if l.digest != "" {
		if head, err := puller.Head(ctx, ref); err == nil && head.Digest.String() == l.digest {
			l.resolvedAt = p.now()
			return nil
		}
	}
	if p.fetched, err = puller.Get(ctx, ref); err != nil {
		return err
	}
	l.digest, l.resolvedAt = p.fetched.Digest.String(), p.now()
	return nil
}

func (p *pull) manifest(ctx context.Context, ref name.Digest) (m manifest, err error) {
	const file = "/manifest.json"
	entry, err := p.cache.Get(ctx, manifestKey+ref.Name(), func(ctx context.Context, dir string) error {
		m, err := p.fetchManifest(ctx, ref)
		if err != nil {
			return err
		}
		text, _ := json.Marshal(m) // It is only strings.
		return os.WriteFile(dir+file, text, 0o600)
	})
	if err != nil {
		return m, err
	}
	p.pinned = append(p.pinned, entry)
	text, err := os.ReadFile(entry.Dir + file)
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	if err != nil {
		entry.Discard()
	}
	return m, err
}

func (p *pull) fetchManifest(ctx context.Context, ref name.Digest) (m manifest, err error) {
	puller, err := p.puller()
	if err == nil && p.fetched == nil {
		p.fetched, err = puller.Get(ctx, ref)
	}
	if err != nil {
		return m, err
	}
	image, err := p.fetched.Image()
	if err != nil {
		return m, err
	}
	parts, err := image.Manifest()
	if err != nil {
		return m, err
	}
	if parts.Config.Size > maxConfigBytes || parts.Config.Size <= 0 {
		return m, fmt.Errorf("its configuration has %d bytes, and the limit is %s", parts.Config.Size, task.Size(maxConfigBytes))
	}
	config, err := image.ConfigFile()
	if err != nil {
		return m, err
	}
	if (config.OS != "" && config.OS != "linux") || (config.Architecture != "" && config.Architecture != runtime.GOARCH) {
		return m, fmt.Errorf("it is for %s/%s, and this node is linux/%s", config.OS, config.Architecture, runtime.GOARCH)
	}
	m = manifest{Env: config.Config.Env, WorkingDir: config.Config.WorkingDir, User: config.Config.User}
	// An overlay takes a directory only once, and a layer's lower copy adds nothing.
	for _, layer := range slices.Backward(parts.Layers) {
		if !slices.Contains(m.Layers, layer.Digest) {
			m.Layers = append(m.Layers, layer.Digest)
		}
		if len(m.Layers) > maxLayers {
			return m, fmt.Errorf("it has more than %d layers", maxLayers)
		}
	}
	if len(m.Layers) == 0 {
		return m, errors.New("it has no layers")
	}
	return m, nil
}
