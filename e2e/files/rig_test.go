package files

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

const annToken, bobToken, cyToken = "ann-0123456789abcdef", "bob-0123456789abcdef", "cy-00123456789abcdef"

// users has ann and bob in one team, and cy in another.
var users = []string{
	"auth.users.ann.token=" + annToken, "auth.users.ann.role=submit", "auth.users.ann.team=ml",
	"auth.users.bob.token=" + bobToken, "auth.users.bob.role=submit", "auth.users.bob.team=ml",
	"auth.users.cy.token=" + cyToken, "auth.users.cy.role=submit",
}

// pair declares a coordinator, and the node that is its tier.
func pair(t *testing.T, settings ...string) (f *harness.Fleet, coordinator, node *harness.Daemon) {
	f = harness.New(t)
	node = f.Node("n1", "node.cpu=8")
	return f, f.Coordinator("coordinator", slices.Concat(users, settings, []string{harness.Tier("main", node)})...), node
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %.600v, want %.600v", what, fmt.Sprint(got), fmt.Sprint(wanted))
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.2000q", part, text)
		}
	}
}

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

// put stores a file as admin.
func put(t *testing.T, d *harness.Daemon, path, text string) task.File {
	t.Helper()
	digest, err := harness.Client(d).PutFile(t.Context(), func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	check(t, err)
	return task.File{Digest: digest, Path: path}
}

func tarOf(t *testing.T, files map[string]string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}))
		_, err := io.WriteString(w, files[name])
		check(t, err)
	}
	check(t, w.Close())
	return out.String()
}

// outputsOf returns the files and links of a task's outputs, as "NAME=TEXT" and "NAME->TARGET".
func outputsOf(t *testing.T, d *harness.Daemon, id string) string {
	t.Helper()
	var found []string
	for r := tar.NewReader(strings.NewReader(d.Do(http.MethodGet, "/v1/tasks/"+id+"/outputs", "").Want(http.StatusOK).Body)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(found, " ")
		}
		text, readErr := io.ReadAll(r)
		if check(t, err, readErr); header.Typeflag == tar.TypeSymlink {
			found = append(found, header.Name+"->"+header.Linkname)
		} else if header.Typeflag == tar.TypeReg {
			found = append(found, header.Name+"="+strings.TrimSpace(string(text)))
		}
	}
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode))
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func glob(pattern string) []string {
	found, _ := filepath.Glob(pattern)
	return found
}

// tierctl runs in a folder, and returns all that it printed.
func tierctl(t *testing.T, f *harness.Fleet, d *harness.Daemon, dir string, code int, args ...string) string {
	t.Helper()
	cmd := f.Tierctl(d, args...)
	cmd.Dir = dir
	said, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("tierctl %q exited with %d, not %d:\n%s", args, cmd.ProcessState.ExitCode(), code, said)
	}
	return string(said)
}

// awaitMessage waits until a task's status says something.
func awaitMessage(t *testing.T, d *harness.Daemon, id, part string) (status task.Status) {
	t.Helper()
	harness.Eventually(t, id+" says "+part, func() bool {
		status = harness.Get[task.Status](d, "/v1/tasks/"+id)
		if status.State.Final() {
			t.Fatalf("it has ended: %+v", status.Run)
		}
		return strings.Contains(status.Message, part)
	})
	return status
}
