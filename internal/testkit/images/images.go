// Package images owns the container images that tests and benchmarks build, and a registry to push them to.
package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// File is one entry of a layer. Its name ends in / for a directory.
type File struct {
	Name, Text string
	// Link makes it a symbolic link, unless Type says otherwise.
	Link      string
	Type      byte
	Mode      int64
	UID       int
	Attribute string
}

// Layer packs files with gzip.
func Layer(files ...File) v1.Layer { return pack(compression.GZip, files) }

// ZstdLayer packs files with zstd.
func ZstdLayer(files ...File) v1.Layer { return pack(compression.ZStd, files) }

// pack works in memory, so only a mistake in files can make it panic.
func pack(with compression.Compression, files []File) v1.Layer {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, f := range files {
		h := &tar.Header{Name: f.Name, Linkname: f.Link, Mode: cmp.Or(f.Mode, 0o755), Uid: f.UID, Gid: f.UID, Size: int64(len(f.Text)), Typeflag: f.Type}
		if f.Link != "" {
			h.Typeflag = cmp.Or(f.Type, tar.TypeSymlink)
		}
		if f.Attribute != "" {
			h.PAXRecords = map[string]string{"SCHILY.xattr." + f.Attribute: "y"}
		}
		must(0, w.WriteHeader(h))
		must(io.WriteString(w, f.Text))
	}
	must(0, w.Close())
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return must(tarball.LayerFromOpener(open, tarball.WithCompression(with), tarball.WithCompressedCaching))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// New returns an image for this machine. Its layers are given from the bottom.
func New(config v1.Config, layers ...v1.Layer) v1.Image {
	return For(runtime.GOARCH, config, layers...)
}

// For is New for an architecture.
func For(architecture string, config v1.Config, layers ...v1.Layer) v1.Image {
	base := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config}))
	return must(mutate.AppendLayers(base, layers...))
}

// Busybox returns a layer with the host's busybox, which must be static, and the users root and app (1234).
func Busybox() (v1.Layer, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, fmt.Errorf("install busybox-static: %w", err)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	applets, err := exec.Command(path, "--list").Output()
	files := []File{
		{Name: "bin/"}, {Name: "bin/busybox", Text: string(program)}, {Name: "tmp/", Mode: 0o1777}, {Name: "root/", Mode: 0o700}, {Name: "home/app/", UID: 1234},
		{Name: "etc/passwd", Text: "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n", Mode: 0o644},
		{Name: "etc/group", Text: "root:x:0:\napp:x:1234:\nstaff:x:50:app\n", Mode: 0o644},
	}
	for _, applet := range strings.Fields(string(applets)) {
		if applet != "busybox" {
			files = append(files, File{Name: "bin/" + applet, Link: "busybox"})
		}
	}
	return Layer(files...), err
}

// Push stores an image or an index under a name on loopback, and returns its digest.
func Push(fullName string, image remote.Taggable, options ...remote.Option) (string, error) {
	ref, err := name.ParseReference(fullName, name.Insecure)
	if err != nil {
		return "", err
	}
	if err := remote.Push(ref, image, options...); err != nil {
		return "", err
	}
	raw, err := image.RawManifest()
	digest, _, _ := v1.SHA256(bytes.NewReader(raw)) // Memory can always be read.
	return digest.String(), err
}

// Registry returns one that keeps its images in memory.
func Registry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }
