//go:build backends

package backends

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain runs the tests again, inside the sandbox.
func TestMain(m *testing.M) {
	if os.Getenv("TASKTEST_SANDBOX") != "" {
		m.Run()
		return
	}
	if os.Geteuid() != 0 {
		fmt.Println("these tests need root, to make their namespaces")
		os.Exit(1)
	}
	sandbox := exec.Command("bash", append([]string{"sandbox.sh"}, os.Args...)...)
	sandbox.Stdout, sandbox.Stderr = os.Stdout, os.Stderr
	sandbox.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := sandbox.Run(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// installed returns a path below where install.sh puts things.
func installed(t *testing.T, path string) string {
	t.Helper()
	home, _ := os.UserCacheDir()
	path = filepath.Join(cmp.Or(os.Getenv("TASKTIER_CACHE"), filepath.Join(home, "tasktier")), "backends", path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run scripts/backends/install.sh", err)
	}
	return path
}

// site is the directory and servers of one cluster manager.
type site struct {
	t   *testing.T
	dir string
	env []string
}

// newSite's directory is on the sandbox's own /run, so it goes with the sandbox, mounts and all.
func newSite(t *testing.T, name string) *site {
	s := &site{t: t, dir: "/run/" + name, env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/run/" + name}}
	s.check(os.MkdirAll(s.path("shared"), 0o755))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// write writes a file, with @ standing for the site's directory, and returns its path.
func (s *site) write(name, text string) string {
	s.check(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.check(os.WriteFile(s.path(name), []byte(strings.ReplaceAll(text, "@", s.dir)), 0o600))
	return s.path(name)
}

func (s *site) command(words []string) *exec.Cmd {
	args := []string{"-n", "5"}
	for _, word := range words {
		args = append(args, strings.ReplaceAll(word, "@", s.dir))
	}
	cmd := exec.Command("nice", args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func (s *site) try(words ...string) (string, error) {
	out, err := s.command(words).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", words, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (s *site) run(words ...string) string {
	s.t.Helper()
	out, err := s.try(words...)
	s.check(err)
	return out
}

// await repeats a command until it succeeds and prints want.
func (s *site) await(want string, words ...string) {
	s.t.Helper()
	until(s.t, fmt.Sprintf("%q prints %q", words, want), func() bool {
		out, err := s.try(words...)
		return err == nil && strings.Contains(out, want)
	})
}

// server is one process, which ends with the site's test.
type server struct {
	*site
	name  string
	words []string
	cmd   *exec.Cmd
}

func (s *site) serve(name string, words ...string) *server {
	v := &server{site: s, name: name, words: words}
	s.t.Cleanup(func() {
		v.stop(syscall.SIGKILL)
		if log, _ := os.ReadFile(s.path(name + ".log")); s.t.Failed() {
			s.t.Logf("the log of %s ends:\n%s", name, log[max(len(log)-3000, 0):])
		}
	})
	v.start()
	return v
}

func (v *server) start() {
	log, err := os.OpenFile(v.path(v.name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	v.check(err)
	defer log.Close()
	v.cmd = v.command(v.words)
	v.cmd.Stdout, v.cmd.Stderr = log, log
	v.check(v.cmd.Start())
}

func (v *server) stop(signal syscall.Signal) {
	_ = v.cmd.Process.Signal(signal)
	_ = v.cmd.Wait()
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
