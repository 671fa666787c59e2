package image

import (
	"archive/tar"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/cache"
	"github.com/tasktier/tasktier/internal/testkit/images"
)

type file = images.File

// rig is a store, and a registry that counts what it is asked and can be made to misbehave.
type rig struct {
	*Store
	t        *testing.T
	host     string
	dir      string
	settings Settings
	skipped  atomic.Int64

	mu    sync.Mutex
	asked []string
	// intercept reports whether it has answered.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r, registry := &rig{t: t, dir: t.TempDir()}, images.Registry()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.asked = append(r.asked, request.Method+" "+request.URL.Path)
		answered := r.intercept != nil && r.intercept(w, request)
		r.mu.Unlock()
		if !answered {
			registry.ServeHTTP(w, request)
		}
	}))
	c, err := cache.Open(r.dir+"/cache", 1<<30)
	r.check(err)
	r.host = server.Listener.Addr().String()
	r.Store = NewStore(c, &Owner{UID: os.Geteuid(), GID: os.Getegid(), Rootless: true}, func() Settings { return r.settings })
	r.now = func() time.Time { return time.Now().Add(time.Duration(r.skipped.Load())) }
	t.Cleanup(func() { server.Close(); r.check(c.Close()) })
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) push(name string, image remote.Taggable) string {
	r.t.Helper()
	digest, err := images.Push(r.host+"/"+name, image)
	r.check(err)
	r.count("")
	return digest
}

// count forgets the requests so far, and returns how many of them had this text.
func (r *rig) count(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := strings.Count(strings.Join(r.asked, "\n"), text)
	r.asked = nil
	return n
}

func (r *rig) misbehave(intercept func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

func (r *rig) get(name string) *Image {
	r.t.Helper()
	image, err := r.Get(r.t.Context(), r.host+"/"+name, func(error) {})
	r.check(err)
	return image
}

func (r *rig) refuses(name, words string) {
	r.t.Helper()
	ctx, cancel := context.WithCancelCause(r.t.Context())
	defer cancel(nil)
	if _, err := r.Get(ctx, r.host+"/"+name, cancel); err == nil || !strings.Contains(err.Error(), words) {
		r.t.Errorf("%s gave %v (%v), and not %q", name, err, context.Cause(ctx), words)
	}
}

func holding(text string) v1.Image {
	return images.New(v1.Config{}, images.Layer(file{Name: "a", Text: text}))
}

func TestAHundredCallersCauseOnePullAndImagesShareLayers(t *testing.T) {
	r, base := newRig(t), images.Layer(file{Name: "base", Text: "1"})
	r.push("b:1", images.New(v1.Config{}, base, images.Layer(file{Name: "b"})))
	r.push("a:1", images.New(v1.Config{}, base, images.ZstdLayer(file{Name: "top", Text: "2"}), base))
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			if image, err := r.Get(t.Context(), r.host+"/a:1", nil); err != nil || len(image.Layers) != 2 || string(image.read("top")) != "2" {
				t.Errorf("got %+v, %v", image, err)
			}
		})
	}
	callers.Wait()
	if n := r.count("/v2/a/"); n != 4 {
		t.Errorf("%d requests, for a manifest, a configuration and two layers", n)
	}
	if a, b := r.get("a:1"), r.get("b:1"); a.Layers[0] != b.Layers[1] || r.count("/blobs/") != 2 {
		t.Errorf("%v and %v do not share a layer", a.Layers, b.Layers)
	}
}

func TestATagIsResolvedOnceAMinuteAndADigestNever(t *testing.T) {
	r := newRig(t)
	first := r.push("a:1", holding("1"))
	r.get("a:1")
	second := r.push("a:1", holding("2"))
	r.skipped.Add(int64(tagLife / 2))
	if got := r.get("a:1").Digest; got != first || r.count("/v2") != 0 {
		t.Errorf("within the minute it asked again, and has %s", got)
	}
	r.skipped.Add(int64(tagLife))
	if got := r.get("a@" + first).Digest; got != first || r.count("/v2") != 0 {
		t.Errorf("it asked for a digest that it has, and has %s", got)
	}
	if got := r.get("a:1"); got.Digest != second || string(got.read("a")) != "2" {
		t.Errorf("after the minute it has %s", got.Digest)
	}
	r.count("")
	r.skipped.Add(int64(tagLife))
	if r.get("a:1"); r.count("GET /v2/a/") != 0 {
		t.Error("a tag that has not moved was fetched again")
	}
}

func TestAnIndexGivesThisPlatformsImage(t *testing.T) {
	r := newRig(t)
	entry := func(architecture string) mutate.IndexAddendum {
		return mutate.IndexAddendum{
			Add:        images.For(architecture, v1.Config{Env: []string{"FOR=" + architecture}}, images.Layer(file{Name: architecture})),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		}
	}
	digest := r.push("both:1", mutate.AppendManifests(empty.Index, entry("s390x"), entry(runtime.GOARCH)))
	r.push("other:1", mutate.AppendManifests(empty.Index, entry("s390x")))
	r.push("other:2", images.For("s390x", v1.Config{}, images.Layer(file{Name: "a"})))
	if got := r.get("both:1"); got.Digest != digest || got.Env[0] != "FOR="+runtime.GOARCH {
		t.Errorf("got %+v", got)
	}
	r.refuses("other:1", "linux/"+runtime.GOARCH)
	r.refuses("other:2", "it is for linux/s390x")
	r.refuses("nothing:1", "NAME_UNKNOWN")
	r.refuses("Not A Name", "not an image's name")
}

func TestAnOutageIsWaitedOut(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"429": func(w http.ResponseWriter) { http.Error(w, "slow down", http.StatusTooManyRequests) },
		"503": func(w http.ResponseWriter) { http.Error(w, "down", http.StatusServiceUnavailable) },
		"cut": func(w http.ResponseWriter) { w.Header().Set("Content-Length", "999"); _, _ = w.Write([]byte{0x1f}) },
	} {
		t.Run(name, func(t *testing.T) {
			r, layer := newRig(t), images.Layer(file{Name: "a", Text: "1"})
			digest, _ := layer.Digest()
			r.push("a:1", images.New(v1.Config{}, layer))
			r.misbehave(func(w http.ResponseWriter, request *http.Request) bool {
				if strings.HasSuffix(request.URL.Path, digest.Hex) {
					fail(w)
					return true
				}
				return false
			})
			told := 0
			image, err := r.Get(t.Context(), r.host+"/a:1", func(error) { told++; r.misbehave(nil) })
			if err != nil || told != 1 || string(image.read("a")) != "1" {
				t.Errorf("told %d times, and got %v", told, err)
			}
		})
	}
}

func TestALoginComesFromTheFile(t *testing.T) {
	r := newRig(t)
	r.push("a:1", holding("1"))
	r.misbehave(func(w http.ResponseWriter, request *http.Request) bool {
		if user, password, _ := request.BasicAuth(); user == "ann" && password == "secret" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="r"`)
		http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"who are you"}]}`, http.StatusUnauthorized)
		return true
	})
	r.refuses("a:1", "UNAUTHORIZED: who are you")
	r.settings.AuthFile = r.dir + "/config.json"
	for _, text := range []string{"secret", fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte("ann:secret")))} {
		r.check(os.WriteFile(r.settings.AuthFile, []byte(text), 0o600))
		if r.skipped.Add(int64(refusalLife)); text == "secret" {
			r.refuses("a:1", "is not a Docker config.json")
		}
	}
	r.get("a:1")
}

type answering struct{}

func (answering) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }

func TestPlainHTTPIsOnlyForLoopbackAndTheListed(t *testing.T) {
	for url, allowed := range map[string]bool{
		"http://127.0.0.2:5000": true, "http://[::1]": true, "http://localhost:1": true, "http://a.test:1": true, "http://b.test:2": true,
		"https://c.test": true, "http://b.test:3": false, "http://10.0.0.1": false, "http://c.test": false,
	} {
		_, err := secured{answering{}, []string{"a.test", "b.test:2"}}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)) //nolint:bodyclose // there is none
		if errors.Is(err, errors.ErrUnsupported) != allowed {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

func TestALayerStaysInItsRoot(t *testing.T) {
	r := newRig(t)
	outside := filepath.Join(r.dir, "outside")
	r.check(os.WriteFile(outside, []byte("kept"), 0o600))
	for i, files := range [][]file{
		{{Name: "../../../outside", Text: "changed"}},
		{{Name: "a/../../../../.wh.outside"}},
		{{Name: "hard", Link: "../../../outside", Type: tar.TypeLink}},
		{{Name: "up", Link: "../../.."}, {Name: "up/outside", Text: "changed"}},
	} {
		r.push(fmt.Sprint("bad:", i), images.New(v1.Config{}, images.Layer(files...)))
		r.refuses(fmt.Sprint("bad:", i), "the layer sha256:")
	}
	// An absolute link means the image's own root.
	r.push("absolute:1", images.New(v1.Config{}, images.Layer(file{Name: r.dir + "/"}, file{Name: "dir", Link: r.dir}, file{Name: "dir/outside", Text: "changed"})))
	if got := r.get("absolute:1").read(outside[1:]); string(got) != "changed" {
		t.Errorf("the image's own has %q", got)
	}
	if text, _ := os.ReadFile(outside); string(text) != "kept" {
		t.Errorf("the host's has %q", text)
	}
}

func TestALayerIsCheckedAndBounded(t *testing.T) {
	r, layer := newRig(t), images.Layer(file{Name: "a", Text: "1"})
	digest, _ := layer.Digest()
	r.push("swapped:1", images.New(v1.Config{}, layer))
	r.push("large:1", holding(strings.Repeat("0", 2<<20)))
	r.settings.Limit = 1 << 20
	r.misbehave(func(w http.ResponseWriter, request *http.Request) bool {
		if !strings.HasSuffix(request.URL.Path, digest.Hex) {
			return false
		}
		other, _ := images.Layer(file{Name: "a", Text: "2"}).Compressed()
		_, _ = io.Copy(w, other)
		return true
	})
	r.refuses("swapped:1", "checksum")
	r.refuses("large:1", "cache.limit of 1MiB")
	r.cache.SetLimit(0)
	if left := r.cache.Bytes(); left != 0 {
		t.Errorf("%d bytes are still pinned", left)
	}
}

func TestDevicesAndAttributesAreLeftOut(t *testing.T) {
	r := newRig(t)
	r.push("a:1", images.New(v1.Config{User: "app"}, images.Layer(
		file{Name: "device", Type: tar.TypeChar}, file{Name: "dir/", Attribute: "user.overlay.opaque"}, file{Name: "etc/passwd", Text: "app:x:7:8::/home:/bin/sh"},
	)))
	image := r.get("a:1")
	_, err := os.Lstat(image.Layers[0] + "/device")
	if n, _ := unix.Getxattr(image.Layers[0]+"/dir", "user.overlay.opaque", nil); err == nil || n > 0 {
		t.Errorf("the device gave %v, and the attribute has %d bytes", err, n)
	}
	if account, err := image.Account(); err != nil || account.UID != 7 || account.GID != 8 {
		t.Errorf("its user is %+v, %v", account, err)
	}
}
