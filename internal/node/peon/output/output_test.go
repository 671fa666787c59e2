package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var cutNotice = regexp.MustCompile(`\n?\[tasktier: (\d+) bytes cut here[^\n]*\n`)

// checkFollowed fails unless got is the stream, with an exact notice in place of each gap.
func checkFollowed(t *testing.T, got string, stream []byte) {
	t.Helper()
	cuts := cutNotice.FindAllStringSubmatch(got, -1)
	for i, piece := range cutNotice.Split(got, -1) {
		if !bytes.HasPrefix(stream, []byte(piece)) {
			t.Fatalf("piece %d is not what was written there", i)
		}
		if stream = stream[len(piece):]; i < len(cuts) {
			cut, _ := strconv.Atoi(cuts[i][1])
			stream = stream[cut:]
		}
	}
	if len(stream) > 0 {
		t.Fatalf("the last %d bytes are missing", len(stream))
	}
}

func open(t *testing.T, path string) *Reader {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return NewReader(file)
}

// overtaken lets the writer run before each of a reader's reads of data.
type overtaken struct {
	io.ReaderAt
	write func()
}

func (o overtaken) ReadAt(p []byte, offset int64) (int, error) {
	if offset > 0 {
		o.write()
	}
	return o.ReaderAt.ReadAt(p, offset)
}

func TestAFollowerNeverSeesOverwrittenBytes(t *testing.T) {
	for seed := range uint64(50) {
		random, path := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "out")
		w := NewWriter(path, 1+random.Int64N(300))
		var stream []byte
		write := func() {
			from := len(stream)
			for range 1 + random.IntN(200) {
				stream = append(stream, byte('a'+random.IntN(26)))
			}
			w.Add(stream[from:])
		}
		write()
		r := open(t, path)
		quiet := r.file
		var got strings.Builder
		for round := range 20 {
			if r.file = (overtaken{quiet, write}); round == 19 {
				r.file = quiet
			}
			write()
			if err := r.CatchUp(&got); err != nil {
				t.Fatal(err)
			}
		}
		w.Close()
		checkFollowed(t, got.String(), stream)
	}
}

func TestWhatCannotBeWrittenIsCountedAndMarked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "later")
	w := NewWriter(dir+"/out", 1000)
	w.Add([]byte("one"))
	w.Add([]byte("two"))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	w.Add([]byte("three"))
	w.Close()
	var got strings.Builder
	err := open(t, dir+"/out").CatchUp(&got)
	if want := "\n[tasktier: 6 bytes dropped here: no such file or directory]\nthree"; err != nil || got.String() != want || w.Dropped != 6 {
		t.Errorf("got %q, %v, %d dropped", got.String(), err, w.Dropped)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	promise := header{limit: 100, end: 50}.encode()
	for _, contents := range []string{strings.Repeat("\x00", 99), fmt.Sprintf("%-99s", "ttout 2\n"), string(promise[:])} {
		if err := NewReader(strings.NewReader(contents)).CatchUp(io.Discard); !errors.Is(err, ErrFormat) {
			t.Errorf("%q gave %v", contents, err)
		}
	}
}
