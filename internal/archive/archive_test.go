package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func rootAt(t *testing.T, dir string) *os.Root {
	root, err := os.OpenRoot(dir)
	check(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, header := range headers {
		check(t, w.WriteHeader(&header))
		_, err := w.Write(make([]byte, header.Size))
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

func file(name string, size int64) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644}
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func hardLink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
}

func pack(t *testing.T, dir string) []byte {
	var out bytes.Buffer
	packer := NewPacker(&out)
	check(t, packer.Add(rootAt(t, dir), ".", "."), packer.Close())
	return out.Bytes()
}

func TestAFolderComesBackTheSameFromEachFormat(t *testing.T) {
	from := t.TempDir()
	long := strings.Repeat("é", 100)
	check(t, os.MkdirAll(from+"/a/empty", 0o750), os.WriteFile(from+"/a/run.sh", []byte("echo"), 0o755), os.WriteFile(from+"/"+long, nil, 0o400),
		os.WriteFile(from+"/ab", []byte("beside a"), 0o600), os.Symlink("../ab", from+"/a/up"), os.Symlink("nowhere", from+"/dangling"))
	plain := pack(t, from)
	check(t, os.Chtimes(from+"/ab", time.Time{}, time.Unix(5, 0)))
	if !bytes.Equal(plain, pack(t, from)) {
		t.Error("a time of change altered the tar")
	}
	for name, compress := range map[string]func(io.Writer) (io.WriteCloser, error){
		"gzip": func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
		"zstd": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	} {
		var packed bytes.Buffer
		w, err := compress(&packed)
		check(t, err)
		_, err = w.Write(plain)
		check(t, err, w.Close())
		to := t.TempDir()
		// The second time replaces what the first wrote, read-only files and links too.
		for _, source := range [][]byte{plain, packed.Bytes()} {
			totals, err := Unpack(t.Context(), bytes.NewReader(source), rootAt(t, to), Options{Under: "in/0"})
			if check(t, err); totals != (Totals{5, 12}) || !bytes.Equal(plain, pack(t, to+"/in/0")) {
				t.Errorf("%s gave another folder, with %+v", name, totals)
			}
		}
		if _, err := Unpack(t.Context(), bytes.NewReader(packed.Bytes()[:packed.Len()-3]), rootAt(t, to), Options{}); !errors.Is(err, ErrRefused) {
			t.Errorf("%s that was cut short: %v", name, err)
		}
	}
}

func TestWhatLeadsOutIsRefusedAndWritesNothingThere(t *testing.T) {
	outer := t.TempDir()
	check(t, os.WriteFile(outer+"/kept", []byte("kept"), 0o600))
	for name, entries := range map[string][]tar.Header{
		"dots":                    {file("../x", 1)},
		"dots within":             {file("a/../../x", 1)},
		"absolute":                {file(outer+"/x", 1)},
		"device":                  {{Typeflag: tar.TypeChar, Name: "x"}},
		"pipe":                    {{Typeflag: tar.TypeFifo, Name: "x"}},
		"absolute link":           {link("l", outer), file("l/x", 1)},
		"link upward":             {link("a/l", "../..")},
		"link through a link":     {link("here", "."), link("l", "here/..")},
		"link below a link":       {link("d/l", ".."), link("d/l/m", "../kept")},
		"hard link out":           {hardLink("h", "../kept")},
		"hard link to a link":     {link("a/l", ".."), hardLink("h", "a/l")},
		"link over a folder":      {file("a/f", 1), link("a", ".")},
		"through an earlier link": {file("old/x", 1)},
	} {
		inner := filepath.Join(outer, "inner")
		check(t, os.Mkdir(inner, 0o700), os.Symlink("..", inner+"/old"))
		if _, err := Unpack(t.Context(), bytes.NewReader(tarOf(t, entries...)), rootAt(t, inner), Options{}); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: %v", name, err)
		}
		check(t, os.RemoveAll(inner))
		if left, _ := os.ReadDir(outer); len(left) != 1 {
			t.Fatalf("%s left %v", name, left)
		}
	}
}

func TestAFileReplacesALinkAndIsNeverSetuid(t *testing.T) {
	outer := t.TempDir()
	check(t, os.WriteFile(outer+"/kept", []byte("kept"), 0o600), os.Mkdir(outer+"/in", 0o700), os.Symlink("../kept", outer+"/in/f"))
	entry := file("f", 1)
	entry.Mode = 0o6755
	_, err := Unpack(t.Context(), bytes.NewReader(tarOf(t, entry, hardLink("g", "f"))), rootAt(t, outer+"/in"), Options{})
	kept, _ := os.ReadFile(outer + "/kept")
	info, statErr := os.Lstat(outer + "/in/g")
	if check(t, err, statErr); string(kept) != "kept" || info.Mode() != 0o755 {
		t.Errorf("the file outside has %q, and the new one the mode %v", kept, info.Mode())
	}
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	source := tarOf(t, file("a", 600), file("b", 400))
	_, err := Unpack(t.Context(), bytes.NewReader(source), rootAt(t, t.TempDir()), Options{Limit: 1000})
	check(t, err)
	to := t.TempDir()
	_, err = Unpack(t.Context(), bytes.NewReader(source), rootAt(t, to), Options{Limit: 999})
	if _, statErr := os.Stat(to + "/b"); !errors.Is(err, ErrTooLarge) || !errors.Is(statErr, fs.ErrNotExist) {
		t.Errorf("got %v, and for the file past the limit %v", err, statErr)
	}
}

func TestPackingFollowsNoLinkAndOpensNoPipe(t *testing.T) {
	outer := t.TempDir()
	check(t, os.WriteFile(outer+"/secret", []byte("secret"), 0o600), os.Mkdir(outer+"/in", 0o700),
		os.Symlink("../secret", outer+"/in/link"), syscall.Mkfifo(outer+"/in/pipe", 0o600))
	if err := NewPacker(io.Discard).Add(rootAt(t, outer+"/in"), ".", "."); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v", err)
	}
	var out bytes.Buffer
	var unfit []string
	packer := NewPacker(&out)
	packer.Unfit = func(name, _ string) error { unfit = append(unfit, name); return nil }
	if check(t, packer.Add(rootAt(t, outer+"/in"), ".", ".")); strings.Join(unfit, " ") != "link pipe" || out.Len() > 0 {
		t.Errorf("left out %q, and packed %d bytes", unfit, out.Len())
	}
}

func TestPlaceCopiesAWholeFileOrNone(t *testing.T) {
	want := bytes.Repeat([]byte("0123456"), placeStride/5)
	source := filepath.Join(t.TempDir(), "source")
	check(t, os.WriteFile(source, want, 0o600))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		ctx     context.Context
		lacking int
		err     error
	}{"whole": {t.Context(), 0, nil}, "cut short": {t.Context(), 1, io.EOF}, "cancelled": {cancelled, 0, context.Canceled}} {
		from, openErr := os.Open(source)
		root, rootErr := os.OpenRoot(t.TempDir())
		check(t, openErr, rootErr)
		err := Place(c.ctx, from, int64(len(want)+c.lacking), root, "data/a", Options{})
		got, readErr := root.ReadFile("data/a")
		if !errors.Is(err, c.err) || (err == nil && !bytes.Equal(got, want)) || (err != nil && !errors.Is(readErr, fs.ErrNotExist)) {
			t.Errorf("%s: gave %v, and left %d bytes of %d", name, err, len(got), len(want))
		}
		check(t, from.Close(), root.Close())
	}
}
