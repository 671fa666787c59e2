package image

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/go-archive"
	"github.com/moby/go-archive/compression"
	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/task"
)

const (
	// layerName is the layer's own directory, within its entry of the cache.
	layerName = "layer"
	// entryBytes is what each name in a layer counts for, beside its contents.
	entryBytes = 1 << 10
)

// Owner is the one user of containers that have only one.
type Owner struct {
	UID, GID int
	// Rootless means that it is the daemon's own, which is not root.
	Rootless bool
}

func (o *Owner) String() string {
	if o == nil {
		return "any"
	}
	return fmt.Sprint(*o)
}

func (p *pull) fetchLayer(ctx context.Context, digest v1.Hash, dir string) error {
	puller, err := p.puller()
	if err != nil {
		return err
	}
	layer, err := puller.Layer(ctx, p.repository.Digest(digest.String()))
	if err != nil {
		return err
	}
	body, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer body.Close()
	// A task on the host may be of the same user, and must not reach what containers share.
	if err := os.Chmod(dir, 0o700); err != nil {
		return err
	}
	blob := &download{Reader: body}
	if err = p.unpack(blob, filepath.Join(dir, layerName)); err == nil {
		// The digest is checked at the end of the blob.
		_, err = io.Copy(io.Discard, io.LimitReader(blob, 1<<20))
	}
	if _, more := blob.Read(make([]byte, 1)); err == nil && !errors.Is(more, io.EOF) {
		err = errors.New("it goes on past the end of its archive")
	}
	return cmp.Or(blob.err, err)
}

// unpack writes a layer as an overlay reads it. The library keeps every name inside dir.
func (p *pull) unpack(blob io.Reader, dir string) error {
	plain, err := compression.DecompressStream(blob)
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	options := &archive.TarOptions{WhiteoutFormat: archive.OverlayWhiteoutFormat}
	if o := p.owner; o != nil {
		options.IDMap.UIDMaps = []user.IDMap{{ParentID: int64(o.UID), Count: 1}}
		options.IDMap.GIDMaps = []user.IDMap{{ParentID: int64(o.GID), Count: 1}}
	}
	from, to := io.Pipe()
	unpacked := make(chan error)
	go func() {
		err := archive.Unpack(from, dir, options)
		from.CloseWithError(cmp.Or(err, io.ErrClosedPipe))
		unpacked <- err
	}()
	opaque, err := p.vet(tar.NewReader(plain), tar.NewWriter(to))
	to.CloseWithError(err)
	if err := cmp.Or(err, <-unpacked); err != nil {
		return err
	}
	// What follows the archive must be read too, or a decompressor may still be reading the blob.
	if _, err := io.Copy(io.Discard, io.LimitReader(plain, 1<<20)); err != nil {
		return err
	}
	return p.markOpaque(dir, opaque)
}

// vet copies a layer without its devices and extended attributes, which could steer the overlay. It
// returns the directories that hide what is below them.
func (p *pull) vet(from *tar.Reader, to *tar.Writer) (opaque []string, err error) {
	buffer := make([]byte, 128<<10)
	for {
		h, err := from.Next()
		if errors.Is(err, io.EOF) {
			return opaque, to.Flush()
		}
		if err != nil {
			return nil, err
		}
		if !filepath.IsLocal(path.Clean(strings.TrimLeft(h.Name, "/"))) {
			return nil, fmt.Errorf("it is refused, since %.200q is outside its root", h.Name)
		}
		if p.Limit > 0 && (h.Size > p.Limit || p.unpacked.Add(h.Size+entryBytes) > p.Limit) {
			return nil, fmt.Errorf("the image unpacks to more than this node's cache.limit of %s", task.Size(p.Limit))
		}
		kept := &tar.Header{
			Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname, Size: h.Size, Mode: h.Mode &^ unix.S_ISUID,
			Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime, Format: tar.FormatPAX,
		}
		if p.owner != nil {
			kept.Uid, kept.Gid = 0, 0
			if kept.Mode |= 0o600; h.Typeflag == tar.TypeDir {
				kept.Mode |= 0o700
			}
		}
		if h.Typeflag == tar.TypeGNUSparse {
			kept.Typeflag = tar.TypeReg
		}
		switch dir, base := path.Split(h.Name); {
		case base == archive.WhiteoutOpaqueDir:
			opaque = append(opaque, path.Clean("./"+dir))
			// The library chooses the attribute by the daemon's namespace, and not the mount's. This only makes the directory.
			kept = &tar.Header{Typeflag: tar.TypeReg, Name: dir + archive.WhiteoutPrefix + opaqueStandIn, Format: tar.FormatPAX}
		case h.Typeflag == tar.TypeChar, h.Typeflag == tar.TypeBlock, h.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if err := to.WriteHeader(kept); err != nil {
			return nil, err
		}
		if _, err := io.CopyBuffer(to, io.LimitReader(from, kept.Size), buffer); err != nil {
			return nil, err
		}
	}
}

// opaqueStandIn is the name of a whiteout that markOpaque removes again.
const opaqueStandIn = "tasktier-opaque"

func (p *pull) markOpaque(dir string, names []string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	attribute := "trusted.overlay.opaque"
	if p.owner != nil && p.owner.Rootless {
		attribute = "user.overlay.opaque"
	}
	for _, name := range names {
		file, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		_ = unix.Unlinkat(int(file.Fd()), opaqueStandIn, 0) // A directory may be named twice.
		if err := errors.Join(unix.Fsetxattr(int(file.Fd()), attribute, []byte("y"), 0), file.Close()); err != nil {
			return fmt.Errorf("mark %.200q as opaque: %w", name, err)
		}
	}
	return nil
}
