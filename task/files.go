package task

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Bounds on what one spec names.
const (
	maxFiles   = 1000
	maxOutputs = 100
)

// File is a stored file that a task finds in its directory.
type File struct {
	// Digest is "sha256:" and the hash of the file's bytes, in lower-case hexadecimal.
	Digest string `json:"digest"`
	// Path is below TASK_DIR. With Unpack it is a folder, and may be ".".
	Path string `json:"path"`
	// Unpack says that the file is a tar, plain or compressed with gzip or zstd.
	Unpack bool `json:"unpack,omitempty"`
	// AfterSetup keeps the file from the set-up, which then need not run again when only this file differs.
	AfterSetup bool `json:"after_setup,omitempty"`
}

// Outputs is the stored tar of the files that matched a spec's Outputs.
type Outputs struct {
	Digest string `json:"digest"`
	// Bytes is the size of the tar, and Files counts the files and links in it.
	Bytes int64 `json:"bytes"`
	Files int   `json:"files"`
}

// CheckDigest returns a *FieldError unless digest has the form of File.Digest.
func CheckDigest(field, digest string) error {
	hash, named := strings.CutPrefix(digest, "sha256:")
	if !named || len(hash) != 64 || strings.Trim(hash, "0123456789abcdef") != "" {
		return invalid(field, "%.100q must be sha256: and 64 lower-case hexadecimal digits", digest)
	}
	return nil
}

func (s *Spec) checkFiles() error {
	switch {
	case len(s.Files) > maxFiles:
		return invalid("files", "has %d files; the limit is %d, so send a tar with unpack", len(s.Files), maxFiles)
	case len(s.Outputs) > maxOutputs:
		return invalid("outputs", "has %d patterns; the limit is %d", len(s.Outputs), maxOutputs)
	case len(s.Setup) > 0 && s.Setup[0] == "":
		return invalid("setup", `must name a program, such as ["sh", "-c", "make"]`)
	}
	for i, file := range s.Files {
		if err := file.validate(); err != nil {
			return Within(fmt.Sprintf("files[%d]", i), err)
		}
	}
	for i, pattern := range s.Outputs {
		field := fmt.Sprintf("outputs[%d]", i)
		if err := checkPath(field, pattern); err != nil {
			return err
		}
		for part := range strings.SplitSeq(pattern, "/") {
			if _, err := path.Match(part, ""); err != nil {
				return invalid(field, "%.140q is not a pattern; put \\ before a [ or \\ that is part of a name", pattern)
			}
		}
	}
	return checkTexts("setup", s.Setup)
}

func (f File) validate() error {
	if err := cmp.Or(CheckDigest("digest", f.Digest), checkPath("path", f.Path)); err != nil {
		return err
	}
	if !f.Unpack && (path.Clean(f.Path) == "." || strings.HasSuffix(f.Path, "/")) {
		return invalid("path", "%.140q is a folder; give the file's own name, or set unpack", f.Path)
	}
	return nil
}

// checkPath returns an error unless name stays below TASK_DIR.
func checkPath(field, name string) error {
	switch {
	case name == "":
		return invalid(field, "is empty; give a path below TASK_DIR")
	case len(name) > 1024:
		return invalid(field, "is %d bytes; the limit is 1024", len(name))
	case path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), ".."):
		return invalid(field, "%.140q must be below TASK_DIR, with no leading / and no .. in it", name)
	}
	return checkText(field, name)
}
