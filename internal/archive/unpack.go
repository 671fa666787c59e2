package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/tasktier/tasktier/task"
)

const (
	// maxWindow is the most memory that a zstd stream may ask for: what `zstd --long` uses.
	maxWindow = 128 << 20
	// maxOverhead bounds what is read beside the files' contents, such as headers that follow each other without end.
	maxOverhead = MaxEntries * 2048
	maxName     = 4096
	// placeStride is how much of a file is copied between looks at whether it is still wanted.
	placeStride = 16 << 20
)

// Options says how to unpack. Its zero value will do.
type Options struct {
	// Under is the folder, below the root, that the archive fills and that its links must stay in.
	Under string
	// Limit, unless zero, bounds the bytes of the files.
	Limit int64
	// Owner, if set, is given everything that is made.
	Owner *Owner
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Unpack writes a tar, plain or compressed with gzip or zstd, into root. It replaces files that are there,
// writes through no link, and sets no mode beyond the nine bits. After an error, part has been written.
func Unpack(ctx context.Context, from io.Reader, root *os.Root, options Options) (Totals, error) {
	plain, err := decompress(from)
	if err != nil {
		return Totals{}, damaged(err)
	}
	defer plain.Close()
	var source io.Reader = interruptible{ctx, plain}
	if options.Limit > 0 {
		source = io.LimitReader(source, options.Limit+maxOverhead)
	}
	u := unpacker{root: root, Options: options}
	defer u.leave()
	if _, err := u.enter(path.Clean(u.Under)); err != nil {
		return u.totals, err
	}
	for entries := tar.NewReader(source); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			// The checksum of a compressed stream comes after the end of the tar.
			if _, err = io.Copy(io.Discard, source); err == nil {
				return u.totals, nil
			}
			fallthrough
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			err = damaged(err)
		default:
			err = u.add(header, func(to *os.File) error { return extract(to, entries, header.Size) })
		}
		if ctx.Err() != nil {
			return u.totals, ctx.Err()
		}
		if err != nil {
			return u.totals, err
		}
	}
}

// Place copies one file into root, as Unpack would if a tar held it. The kernel does the copying, and
// shares the blocks where the file system can.
func Place(ctx context.Context, from *os.File, size int64, root *os.Root, name string, options Options) error {
	u := unpacker{root: root, Options: options}
	defer u.leave()
	return u.add(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644}, func(to *os.File) error {
		for left := size; left > 0 && ctx.Err() == nil; left -= placeStride {
			if _, err := io.CopyN(to, from, min(left, placeStride)); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// extract writes an entry's contents, and tells the archive's errors from the disk's.
func extract(to *os.File, contents io.Reader, size int64) error {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	for left := size; left > 0; {
		n, err := io.ReadFull(contents, buffer[:min(left, int64(len(buffer)))])
		if err != nil {
			return damaged(err)
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		left -= int64(n)
	}
	return nil
}

func damaged(err error) error {
	return fmt.Errorf("%w: it is not a whole tar, plain or compressed with gzip or zstd: %w", ErrRefused, err)
}

func decompress(from io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(from)
	switch magic, _ := buffered.Peek(4); { // An error comes again with the first read.
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// writer gives a new file its contents.
type writer func(to *os.File) error

type unpacker struct {
	Options
	root    *os.Root
	totals  Totals
	entries int
	// dir is the folder that was entered last, and dirName its path. Most entries are beside the one before.
	dir     *os.Root
	dirName string
}

// local returns an entry's name, cleaned, or an error if that could be outside the folder.
func local(name string) (string, error) {
	switch {
	case len(name) > maxName:
		return "", refused(name, "is too long a name")
	case path.IsAbs(name):
		return "", refused(name, "is an absolute path")
	case slices.Contains(strings.Split(name, "/"), "..") || !filepath.IsLocal(path.Clean(name)):
		return "", refused(name, "leads out of its folder")
	}
	return path.Clean(name), nil
}

func (u *unpacker) count() error {
	if u.entries++; u.entries > MaxEntries {
		return fmt.Errorf("%w: it has more than %d entries", ErrTooLarge, MaxEntries)
	}
	return nil
}

func (u *unpacker) add(header *tar.Header, contents writer) error {
	if err := u.count(); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	name, err := local(header.Name)
	if err != nil {
		return err
	}
	whole := path.Join(u.Under, name)
	switch header.Typeflag {
	case tar.TypeDir:
		dir, err := u.enter(whole)
		if err != nil || name == "." {
			return err
		}
		// Its owner must be able to fill it, and to remove it.
		return dir.Chmod(".", fs.FileMode(header.Mode).Perm()|0o700)
	case tar.TypeSymlink:
		if !staysInside(name, header.Linkname) {
			return refused(name, fmt.Sprintf("is a link that leads out, to %.200q", header.Linkname))
		}
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeLink:
	default:
		return refused(name, "is a device or a pipe")
	}
	dir, err := u.enter(path.Dir(whole))
	if err != nil {
		return err
	}
	base := path.Base(whole)
	u.totals.Files++
	if err = u.make(dir, base, header, contents); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if there, err := dir.Lstat(base); err == nil && there.IsDir() {
		return refused(name, "would replace a folder")
	}
	if err := dir.Remove(base); err != nil {
		return err
	}
	return u.make(dir, base, header, contents)
}

// make makes a file or a link, unless its name is taken.
func (u *unpacker) make(dir *os.Root, base string, header *tar.Header, contents writer) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		if err := dir.Symlink(header.Linkname, base); err != nil {
			return err
		}
		return u.give(dir, base)
	case tar.TypeLink:
		// A second name for a symbolic link would lead elsewhere from another folder.
		target, err := local(header.Linkname)
		if err != nil {
			return refused(header.Name, fmt.Sprintf("is a link that leads out, to %.200q", header.Linkname))
		}
		target = path.Join(u.Under, target)
		if info, err := u.root.Lstat(target); err != nil || !info.Mode().IsRegular() {
			return refused(header.Name, "is a hard link to no file of the archive")
		}
		return u.root.Link(target, path.Join(u.dirName, base))
	}
	if u.Limit > 0 && header.Size > u.Limit-u.totals.Bytes {
		return fmt.Errorf("%w: it unpacks to more than %s", ErrTooLarge, task.Size(u.Limit))
	}
	file, err := dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(u.fill(file, header, contents), file.Close()); err != nil {
		_ = dir.Remove(base) // Part of a file must not pass for the whole.
		return err
	}
	if header.ModTime.Unix() <= 0 {
		return nil // It was packed with no time, and some tools cannot bear 1970.
	}
	return dir.Chtimes(base, time.Time{}, header.ModTime)
}

func (u *unpacker) fill(file *os.File, header *tar.Header, contents writer) error {
	if err := contents(file); err != nil {
		return err
	}
	u.totals.Bytes += header.Size
	if u.Owner != nil {
		if err := file.Chown(u.Owner.UID, u.Owner.GID); err != nil {
			return err
		}
	}
	return file.Chmod(fs.FileMode(header.Mode).Perm())
}

func (u *unpacker) give(dir *os.Root, base string) error {
	if u.Owner == nil {
		return nil
	}
	return dir.Lchown(base, u.Owner.UID, u.Owner.GID)
}

// enter opens a folder, and makes what is missing of it. It passes through no link.
func (u *unpacker) enter(name string) (*os.Root, error) {
	if u.dir != nil && name == u.dirName {
		return u.dir, nil
	}
	rest, below := strings.CutPrefix(name, u.dirName+"/")
	if u.dir == nil || !below {
		u.leave()
		u.dir, u.dirName, rest = u.root, ".", name
	}
	for step := range strings.SplitSeq(rest, "/") {
		if step == "." {
			continue
		}
		if err := u.makeFolder(step); err != nil {
			return nil, err
		}
		next, err := u.dir.OpenRoot(step)
		if err != nil {
			return nil, err
		}
		u.leave()
		u.dir, u.dirName = next, path.Join(u.dirName, step)
	}
	return u.dir, nil
}

func (u *unpacker) makeFolder(step string) error {
	switch err := u.dir.Mkdir(step, 0o755); {
	case err == nil:
		return errors.Join(u.count(), u.give(u.dir, step))
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	info, err := u.dir.Lstat(step)
	if err == nil && !info.IsDir() {
		return refused(path.Join(u.dirName, step), "is a link or a file, where a folder is needed")
	}
	return err
}

func (u *unpacker) leave() {
	if u.dir != nil && u.dir != u.root {
		_ = u.dir.Close()
	}
}
