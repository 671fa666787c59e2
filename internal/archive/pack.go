package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"
)

// Choice is what a Packer does with something that it finds.
type Choice int

// The choices.
const (
	// Take packs it and, if it is a folder, goes on to ask about what is in it.
	Take Choice = iota
	// Enter looks in a folder without packing the folder itself. It leaves anything else.
	Enter
	Leave
)

// Packer writes a plain tar, in the order of the names, with modes and links but no owners. It never
// follows a link. Set its fields before the first Add.
type Packer struct {
	// Choose is given each name as it is in the root, a folder before its contents. Nil takes everything.
	Choose func(name string, info fs.FileInfo) Choice
	// Unfit is told of what Unpack would refuse: a device, pipe or socket, or a link that leads out. If it
	// returns nil, that is left out. With no Unfit it is an error.
	Unfit func(name, why string) error
	// Times keeps the times of change, so that the same contents no longer give the same bytes.
	Times bool
	// Totals is what has been packed so far.
	Totals Totals

	tar     *tar.Writer
	entries int
}

// NewPacker returns a packer that writes to w.
func NewPacker(w io.Writer) *Packer { return &Packer{tar: tar.NewWriter(w)} }

// Add packs name, which is in root, under the name as. A folder that is added as "." gives its contents.
func (p *Packer) Add(root *os.Root, name, as string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	choice := Take
	if p.Choose != nil {
		choice = p.Choose(name, info)
	}
	header := &tar.Header{Name: as, Mode: int64(info.Mode().Perm()), ModTime: time.Unix(0, 0)}
	if p.Times {
		header.ModTime = info.ModTime().Truncate(time.Second)
	}
	switch {
	case choice == Leave || (choice == Enter && !info.IsDir()):
		return nil
	case info.IsDir():
		if header.Typeflag, header.Name = tar.TypeDir, as+"/"; choice == Take && as != "." {
			if err := p.write(header); err != nil {
				return err
			}
		}
		return p.addContents(root, name, as)
	case info.Mode().IsRegular():
		return p.addFile(root, name, info, header)
	case info.Mode()&fs.ModeSymlink == 0:
		return p.unfit(name, "is a device, pipe or socket")
	}
	if header.Linkname, err = root.Readlink(name); err != nil {
		return err
	}
	if !staysInside(as, header.Linkname) {
		return p.unfit(name, fmt.Sprintf("is a link that leads out, to %.200q", header.Linkname))
	}
	header.Typeflag, header.Mode = tar.TypeSymlink, 0o777
	p.Totals.Files++
	return p.write(header)
}

// Close ends the tar. It does not close the writer.
func (p *Packer) Close() error { return p.tar.Close() }

func (p *Packer) unfit(name, why string) error {
	if p.Unfit == nil {
		return refused(name, why)
	}
	return p.Unfit(name, why)
}

func (p *Packer) write(header *tar.Header) error {
	if p.entries++; p.entries > MaxEntries {
		return fmt.Errorf("%w: it would have more than %d entries", ErrTooLarge, MaxEntries)
	}
	return p.tar.WriteHeader(header)
}

// open does not hang on a pipe that has taken a name's place since it was looked at.
func open(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (p *Packer) addContents(root *os.Root, name, as string) error {
	dir, err := open(root, name)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(-1)
	if err := errors.Join(err, dir.Close()); err != nil {
		return err
	}
	slices.Sort(names)
	for _, child := range names {
		if err := p.Add(root, path.Join(name, child), path.Join(as, child)); err != nil {
			return err
		}
	}
	return nil
}

func (p *Packer) addFile(root *os.Root, name string, seen fs.FileInfo, header *tar.Header) error {
	file, err := open(root, name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !os.SameFile(seen, info) {
		return fmt.Errorf("%s was replaced while it was being packed", name)
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := p.write(header); err != nil {
		return err
	}
	if _, err := io.CopyN(p.tar, file, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was being packed", name)
	} else if err != nil {
		return err
	}
	p.Totals.Files++
	p.Totals.Bytes += header.Size
	return nil
}
