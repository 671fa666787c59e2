package harness

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tasktier/tasktier/internal/config"
)

// Daemon is one coordinator or tier master of a fleet.
type Daemon struct {
	Name string
	// Address and URL are where it listens. They outlast a restart.
	Address, URL string
	// Token is what the harness sends to it, at first the fleet's.
	Token string
	// Program and Config start it, with Env added to the environment.
	Program, Config, DataDir string
	Env                      []string
	// Dir, unless empty, is the directory that it starts in.
	Dir string

	fleet    *Fleet
	label    string
	logFile  string
	settings map[string]string
	cmd      *exec.Cmd
	// gone is closed once cmd has been waited for.
	gone   chan struct{}
	paused bool
}

func (f *Fleet) declare(program, name string, settings []string) *Daemon {
	f.t.Helper()
	label := fmt.Sprintf("%s-%d", name, len(f.daemons))
	base := filepath.Join(f.Dir, label)
	d := &Daemon{
		Name: name, Address: fmt.Sprintf("127.0.0.1:%d", Port(f.t)), Token: f.Token,
		Program: filepath.Join(f.bin, program), Config: base + ".properties", DataDir: base,
		fleet: f, label: label, logFile: base + ".log", settings: map[string]string{},
	}
	f.daemons = append(f.daemons, d)
	d.URL = "http://" + d.Address
	d.Set("name="+name, "http.address="+d.Address, "data.dir="+d.DataDir, "auth.token="+f.Token)
	if f.Authority != nil {
		d.URL = "https://" + d.Address
		f.Authority.Issue(base+".crt", base+".key")
		d.Set("tls.cert_file="+base+".crt", "tls.key_file="+base+".key", "tls.ca_file="+f.Authority.File)
	}
	d.Set(settings...)
	return d
}

// Set rewrites the daemon's properties file, for its next Start or Reload. Each setting is
// key=value, and one with no value is removed.
func (d *Daemon) Set(settings ...string) {
	d.fleet.t.Helper()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if d.settings[key] = value; value == "" {
			delete(d.settings, key)
		}
	}
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(d.settings)) {
		file.WriteString(config.Line(key, d.settings[key]))
	}
	d.fleet.check(os.WriteFile(d.Config, []byte(file.String()), 0o600))
}

// Setting returns the value that the daemon's file gives a key.
func (d *Daemon) Setting(key string) string { return d.settings[key] }

// Start starts a daemon that is not running. It returns once that leads or, if it has replicas, answers.
func (d *Daemon) Start() *Daemon {
	t := d.fleet.t
	t.Helper()
	d.Launch()
	path := "/v1/tree?depth=0"
	if d.settings["replicas"] != "" {
		path = "/healthz"
	}
	Eventually(t, d.label+" answers", func() bool {
		if !d.Running() {
			t.Fatalf("%s has ended: %v", d.label, d.cmd.ProcessState)
		}
		return d.try(path, new(struct{}))
	})
	return d
}

// Launch starts the daemon's process, and waits for nothing.
func (d *Daemon) Launch() {
	d.fleet.t.Helper()
	if d.Running() {
		d.fleet.t.Fatalf("%s runs already", d.label)
	}
	log, err := os.OpenFile(d.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	d.fleet.check(err)
	defer log.Close()
	cmd, gone := exec.Command(d.Program, "--config", d.Config), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = d.Dir, log, log, append(d.fleet.environ(), d.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	d.fleet.check(cmd.Start())
	d.cmd, d.gone, d.paused = cmd, gone, false
	go func() {
		_ = cmd.Wait() // ExitCode tells how it ended.
		close(gone)
	}()
}

// Running reports whether the daemon's process exists.
func (d *Daemon) Running() bool {
	select {
	case <-d.gone:
		return false
	default:
		return d.cmd != nil
	}
}

// PID is that of the latest start.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// ExitCode waits for the daemon to end. It returns -1 if a signal ended it.
func (d *Daemon) ExitCode() int {
	d.fleet.t.Helper()
	Eventually(d.fleet.t, d.label+" has ended", func() bool { return !d.Running() })
	return d.cmd.ProcessState.ExitCode()
}

// Kill ends the daemon with SIGKILL, if it runs, and waits for that.
func (d *Daemon) Kill() {
	if d.Running() {
		_ = d.cmd.Process.Kill() // It may have just ended.
		<-d.gone
	}
}

// Restart is Kill, then Start.
func (d *Daemon) Restart() {
	d.fleet.t.Helper()
	d.Kill()
	d.Start()
}

// Stop ends the daemon with SIGTERM, and fails the test unless it exits with 0.
func (d *Daemon) Stop() {
	d.fleet.t.Helper()
	d.signal(syscall.SIGTERM)
	if code := d.ExitCode(); code != 0 {
		d.fleet.t.Fatalf("%s exited with %d on SIGTERM", d.label, code)
	}
}

// Pause freezes the daemon with SIGSTOP: its connections stay open, and nothing answers.
func (d *Daemon) Pause() {
	d.fleet.t.Helper()
	d.signal(syscall.SIGSTOP)
	d.paused = true
	Eventually(d.fleet.t, d.label+" is frozen", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", d.PID()))
		return !slices.ContainsFunc(threads, func(file string) bool { return processState(file) != 'T' })
	})
}

// Resume undoes Pause.
func (d *Daemon) Resume() {
	d.fleet.t.Helper()
	d.signal(syscall.SIGCONT)
	d.paused = false
}

func (d *Daemon) signal(signal syscall.Signal) {
	d.fleet.t.Helper()
	d.fleet.check(d.cmd.Process.Signal(signal))
}

// Reload sends SIGHUP, and fails the test unless the daemon takes its new settings.
func (d *Daemon) Reload() {
	d.fleet.t.Helper()
	if said, taken := d.TryReload(); !taken {
		d.fleet.t.Fatalf("%s refused to reload: %s", d.label, said)
	}
}

// TryReload sends SIGHUP, and returns what the daemon logged and whether it took its new settings.
func (d *Daemon) TryReload() (said string, taken bool) {
	d.fleet.t.Helper()
	before := len(d.Log())
	d.signal(syscall.SIGHUP)
	Eventually(d.fleet.t, d.label+" has reloaded", func() bool {
		said = d.Log()[before:]
		taken = strings.Contains(said, "reloaded")
		return taken || strings.Contains(said, "the reload failed")
	})
	return said, taken
}

// Log returns all that the daemon has printed, over all of its starts.
func (d *Daemon) Log() string {
	log, _ := os.ReadFile(d.logFile) // There is none before the first start.
	return string(log)
}

// Alive reports whether a process exists and is not a zombie.
func Alive(pid int) bool {
	state := processState(fmt.Sprintf("/proc/%d/stat", pid))
	return state != 0 && state != 'Z'
}

// processState returns the letter of a stat file in /proc, or 0.
func processState(file string) byte {
	stat, _ := os.ReadFile(file)
	if i := strings.LastIndex(string(stat), ") "); i >= 0 {
		return stat[i+2]
	}
	return 0
}
