package parcel

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || os.WriteFile(path, []byte(text), 0o644) != nil {
			t.Fatal("cannot write", name)
		}
	}
	return dir
}

func namesIn(t *testing.T, p *Parcel) string {
	var out bytes.Buffer
	if err := p.Write(&out); err != nil {
		return err.Error()
	}
	var names []string
	for r := tar.NewReader(&out); ; {
		header, err := r.Next()
		if err != nil {
			t.Log(p.Path, names)
			return strings.Join(names, " ")
		}
		if header.Typeflag != tar.TypeDir && !strings.HasSuffix(header.Name, "ignore") {
			names = append(names, header.Name)
		}
	}
}

func TestIgnoreFilesHoldAsInGit(t *testing.T) {
	dir := folder(t, map[string]string{
		".git/HEAD": "", ".gitignore": "# caf\xe9\r\n*.log\r\n/build/\r\n.env\r\ndata.csv\r\n!keep/\r\n", ".tasktierignore": "\ufeff!data.csv\nnotes \n",
		"a.py": "", "a.log": "", "notes": "", "data.csv": "", "build/out.log": "", "keep/b.log": "", "results/0": "",
		"src/.gitignore": "/own\n!wanted.log\n", "src/.env": "", "src/own": "", "src/build/c": "", "src/wanted.log": "", "own": "",
	})
	results, _ := os.Stat(dir + "/results")
	for path, want := range map[string]string{
		"":       "a.py data.csv own src/build/c src/wanted.log",
		"/src":   "build/c wanted.log",
		"/build": "out.log",
		"/a.log": "a.log",
		"/typo":  "there is no such file or folder",
	} {
		if got := namesIn(t, &Parcel{Path: dir + path, Except: results}); got != want {
			t.Errorf("%q has %q, want %q", path, got, want)
		}
	}
}

func TestALinkIsFollowedOnlyIfItIsWhatWasNamed(t *testing.T) {
	dir := folder(t, map[string]string{"data/big": "", "code/a": ""})
	if err := os.Symlink("../data/big", dir+"/code/link"); err != nil {
		t.Fatal(err)
	}
	if got := namesIn(t, &Parcel{Path: dir + "/code/link"}); got != "link" {
		t.Errorf("got %q", got)
	}
	if got := namesIn(t, &Parcel{Path: dir + "/code"}); !strings.Contains(got, "link is a link that leads out") || !strings.Contains(got, ".tasktierignore") {
		t.Errorf("got %q", got)
	}
}
