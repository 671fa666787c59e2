// Package parcel owns what --send makes of a path: a tar of a folder's contents, less what its ignore files
// name, or of one file. The same contents give the same bytes, so what is unchanged need not be sent.
package parcel

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/tasktier/tasktier/internal/archive"
	"github.com/tasktier/tasktier/internal/text/textfile"
)

// Parcel is one path to send.
type Parcel struct {
	Path string
	// Except, unless nil, is a folder to leave out.
	Except fs.FileInfo
	// Totals and Excepted are what the last Write found.
	Totals   archive.Totals
	Excepted bool
}

// Write writes the tar. A link is followed if it is the path itself, and never below that.
func (p *Parcel) Write(to io.Writer) error {
	target, err := filepath.Abs(p.Path)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	if errors.Is(err, fs.ErrNotExist) || p.Path == "" {
		return errors.New("there is no such file or folder")
	} else if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(to, 256<<10)
	packer := archive.NewPacker(buffered)
	packer.Unfit = func(name, why string) error {
		return fmt.Errorf("%s %s, which a node would refuse; name it in a .tasktierignore, or send what it stands for", name, why)
	}
	if info, statErr := os.Stat(target); statErr == nil && info.IsDir() {
		err = p.addFolder(packer, target)
	} else {
		err = add(packer, filepath.Dir(target), filepath.Base(target), filepath.Base(p.Path))
	}
	if p.Totals = packer.Totals; err != nil {
		return err
	}
	return errors.Join(packer.Close(), buffered.Flush())
}

func add(packer *archive.Packer, dir, name, as string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return packer.Add(root, name, as)
}

func (p *Parcel) addFolder(packer *archive.Packer, dir string) error {
	rules := rulesAbove(dir)
	packer.Choose = func(name string, info fs.FileInfo) archive.Choice {
		switch {
		case rules.err != nil:
			return archive.Leave
		case name == ".":
		case p.Except != nil && os.SameFile(p.Except, info):
			p.Excepted = true
			return archive.Leave
		case info.Name() == ".git" || rules.MatchPath(path.Join(rules.below, name), info.IsDir()):
			return archive.Leave
		}
		if info.IsDir() {
			rules.read(path.Join(rules.below, name))
		}
		return archive.Take
	}
	return errors.Join(add(packer, dir, ".", "."), rules.err)
}

// rules is the ignore files that have been read. Their paths are below top, as the sent folder's is below.
type rules struct {
	*gitignore.Matcher
	top, below string
	err        error
}

// rulesAbove reads the ignore files from the top of a folder's repository down to its parent, as git does.
// A folder that they ignore whole was named on purpose, so for that, and outside a repository, there are none.
func rulesAbove(dir string) *rules {
	none := &rules{Matcher: gitignore.New(""), top: dir, below: "."}
	top := dir
	for _, err := os.Lstat(filepath.Join(top, ".git")); err != nil; _, err = os.Lstat(filepath.Join(top, ".git")) {
		if top == filepath.Dir(top) {
			return none
		}
		top = filepath.Dir(top)
	}
	r := &rules{Matcher: gitignore.New(""), top: top, below: "."}
	for step := range strings.FieldsFuncSeq(strings.TrimPrefix(dir, top), func(c rune) bool { return c == filepath.Separator }) {
		r.read(r.below)
		if r.below = path.Join(r.below, step); r.MatchPath(r.below, true) {
			return none
		}
	}
	return r
}

// read takes a folder's rules. Those of .tasktierignore come last, so that it can take back what git ignores.
// One that cannot be read is an error, since what it names may be secret.
func (r *rules) read(folder string) {
	for _, name := range []string{".gitignore", ".tasktierignore"} {
		file := filepath.Join(r.top, folder, name)
		data, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		// Git takes any bytes in its own, such as a comment in Latin-1.
		if text, notText := textfile.Decode(data); notText == nil {
			data = []byte(text)
		} else if name != ".gitignore" && err == nil {
			err = fmt.Errorf("%s: %w", file, notText)
		}
		r.err = errors.Join(r.err, err)
		r.AddPatterns(data, path.Join("/", folder)[1:])
	}
}
