package runner

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/task"
)

// Config holds a node's settings. Only DataDir is required; the rest default as their keys do.
type Config struct {
	// DataDir is data.dir, which the caller has locked. The runner's files are in its "run".
	DataDir string
	// Peon is the peon program. By default it is found beside this executable, and then on PATH.
	Peon string
	// Capacity is what the node hands out. CPU and memory are detected where they are zero.
	Capacity task.Resources
	// FirstPort and LastPort are node.ports.
	FirstPort, LastPort int
	// Host is the name or address at which others reach this node's tasks.
	Host string
	// User is node.user: a name or a number.
	User string
	// LogLimit is node.log_limit, in bytes.
	LogLimit int64
	// CacheLimit is cache.limit, in bytes.
	CacheLimit int64
	// Runtime is node.runtime. Containers, if set, is asked before each container.
	Runtime    string
	Containers func() ContainerSettings
	// Way leads to the coordinators' file stores. With none, a task that has files fails to start.
	Way relay.Way

	DeadhandTimeout  time.Duration
	DeadhandInterval time.Duration
	DeadhandHost     string

	// NoCgroups runs tasks without cgroups, even where they could be made.
	NoCgroups bool
	// IdleAfter is how long a peon is kept with nothing to do (a minute).
	IdleAfter time.Duration
	Log       *slog.Logger

	// greetPatience is how long a peon has to greet its master before it is taken for frozen.
	greetPatience time.Duration
}

func (c Config) withDefaults() (_ Config, err error) {
	if c.DataDir == "" {
		return c, errors.New("data.dir is not set")
	}
	if c.DataDir, err = filepath.Abs(c.DataDir); err != nil {
		return c, fmt.Errorf("data.dir: %w", err)
	}
	if c.Peon, err = findPeon(c.Peon); err != nil {
		return c, err
	}
	c.FirstPort, c.LastPort = cmp.Or(c.FirstPort, 20000), cmp.Or(c.LastPort, 29999)
	if c.FirstPort < 1 || c.LastPort < c.FirstPort || c.LastPort > 65535 {
		return c, fmt.Errorf("node.ports: %d-%d is not a range of ports", c.FirstPort, c.LastPort)
	}
	c.Host = cmp.Or(c.Host, "127.0.0.1")
	c.LogLimit = cmp.Or(c.LogLimit, 64<<20)
	c.CacheLimit = cmp.Or(c.CacheLimit, 20<<30)
	c.DeadhandTimeout = cmp.Or(c.DeadhandTimeout, 5*time.Minute)
	c.DeadhandInterval = cmp.Or(c.DeadhandInterval, c.DeadhandTimeout/10)
	c.DeadhandHost = cmp.Or(c.DeadhandHost, "127.0.0.1")
	c.IdleAfter = cmp.Or(c.IdleAfter, time.Minute)
	c.greetPatience = cmp.Or(c.greetPatience, 20*time.Second)
	if c.Containers == nil {
		c.Containers = func() ContainerSettings { return ContainerSettings{} }
	}
	c.Log = cmp.Or(c.Log, slog.Default())
	switch {
	case c.LogLimit < 0:
		return c, errors.New("node.log_limit is negative")
	case c.DeadhandInterval <= 0 || c.DeadhandInterval >= c.DeadhandTimeout:
		return c, errors.New("deadhand.interval must be above zero and below deadhand.timeout")
	}
	c.Capacity = detectCapacity(c.Capacity)
	return c, nil
}

func findPeon(given string) (string, error) {
	candidates := []string{given}
	if given == "" {
		candidates = []string{"peon"}
		if self, err := os.Executable(); err == nil {
			candidates = []string{filepath.Join(filepath.Dir(self), "peon"), "peon"}
		}
	}
	var problems []error
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err == nil {
			return filepath.Abs(path)
		}
		problems = append(problems, err)
	}
	return "", fmt.Errorf("a node needs the peon program; install it beside tiermaster or on PATH: %w", errors.Join(problems...))
}
