// Package archive owns tars: it packs a folder so that the same contents give the same bytes, and
// unpacks one that anybody may have made, without writing outside its folder.
package archive

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// MaxEntries bounds the files, folders and links of one archive.
const MaxEntries = 1_000_000

// The kinds of error for which an archive is to blame, and not the disk. Match them with errors.Is.
var (
	ErrRefused  = errors.New("the archive is refused")
	ErrTooLarge = errors.New("the archive is too large")
)

// Totals counts the files and links of an archive, and the bytes in the files.
type Totals struct {
	Files int
	Bytes int64
}

func refused(name, why string) error { return fmt.Errorf("%w: %.200q %s", ErrRefused, name, why) }

// staysInside reports whether a link at name leads to somewhere in the same tree. It may climb only
// before it descends, since a step down may be through another link, after which .. could be anywhere.
func staysInside(name, target string) bool {
	if target == "" || path.IsAbs(target) {
		return false
	}
	steps := slices.DeleteFunc(strings.Split(target, "/"), func(step string) bool { return step == "" || step == "." })
	for depth := strings.Count(name, "/"); depth > 0 && len(steps) > 0 && steps[0] == ".."; depth-- {
		steps = steps[1:]
	}
	return !slices.Contains(steps, "..")
}
