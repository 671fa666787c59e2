package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/tasktier/tasktier/internal/node/container"
	"github.com/tasktier/tasktier/internal/node/image"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/sweep"
)

// NoRuntime is the Config.Runtime that refuses tasks with an image.
const NoRuntime = "none"

// ContainerSettings are those that may change while the node runs.
type ContainerSettings struct {
	image.Settings
	Mounts []container.Mount
}

// containers is how the node runs tasks with an image.
type containers struct {
	// host is nil if it has no runtime that works. With refuses unset, it then runs them without.
	host    *container.Host
	refuses bool
	images  *image.Store
	// bundles has the attempts that may have one on disk. It is under the runner's lock.
	bundles map[string]bool
}

// containerPlan is what the image's step leaves for the attempt's launch.
type containerPlan struct {
	*container.Plan
	// dir is the image's own working directory, if the task is to use that.
	dir string
	// defaults are variables that the task's own replace.
	defaults []string
}

func (r *Runner) openContainers() error {
	c := &r.containers
	c.bundles, c.refuses = map[string]bool{}, r.config.Runtime == NoRuntime
	found, err := os.ReadDir(r.layout.Containers())
	for _, bundle := range found {
		c.bundles[bundle.Name()] = true
	}
	if err != nil || r.config.Runtime == "" || c.refuses {
		return err
	}
	host, err := r.findContainerHost()
	if c.refuses = err != nil; c.refuses {
		r.log.Warn("this node cannot run containers, so it takes no task with an image", "node.runtime", r.config.Runtime, "why", err)
		return nil
	}
	c.host, c.images = host, image.NewStore(r.cache, host.Owner, func() image.Settings { return r.config.Containers().Settings })
	return nil
}

func (r *Runner) findContainerHost() (*container.Host, error) {
	runtime, err := exec.LookPath(r.config.Runtime)
	if errors.Is(err, exec.ErrNotFound) {
		// Debian has runc where only root's PATH looks.
		if runtime, err = exec.LookPath(filepath.Join("/usr/sbin", r.config.Runtime)); err != nil {
			err = fmt.Errorf("%s is not on the daemon's PATH; install it, and restart the node master", r.config.Runtime)
		}
	}
	if err == nil {
		runtime, err = filepath.Abs(runtime)
	}
	if err != nil {
		return nil, err
	}
	host := &container.Host{Runtime: runtime, Peon: r.config.Peon, DataDir: r.config.DataDir}
	if uid := os.Geteuid(); uid != 0 {
		host.Owner = &image.Owner{UID: uid, GID: os.Getegid(), Rootless: true}
	} else if r.account.uid >= 0 {
		host.Owner = &image.Owner{UID: int(r.account.uid), GID: int(r.account.gid)}
	}
	trial := r.layout.Containers() + "/~" + rand.Text()
	err = host.Try(trial)
	return host, errors.Join(err, sweep.Tree(context.Background(), trial))
}

// pullImage is the step that gets the attempt's image, and plans its container.
func (r *Runner) pullImage(ctx context.Context, p *preparation) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the image %.200s: %w", p.Image, err)
		}
	}()
	p.say("pulls the image %.200s", p.Image)
	pulled, err := r.containers.images.Get(ctx, p.Image, func(outage error) { p.say("will try the registry of %.200s again: %v", p.Image, outage) })
	if err != nil {
		return err
	}
	if err := p.keep(pulled.Entries...); err != nil {
		return err
	}
	account, err := pulled.Account()
	if err != nil {
		return err
	}
	plan := &containerPlan{}
	// Builders write "/" for an image that names none. A task that brings files expects to be among them.
	if dir := path.Join("/", pulled.WorkingDir); dir != "/" && p.Dir == "" && !p.bringsFiles() {
		plan.dir = dir
	}
	plan.Plan, err = r.containers.host.Plan(&container.Request{
		Image: pulled, Account: account, Mounts: r.config.Containers().Mounts, Devices: p.Devices, Dir: plan.dir,
	})
	if err != nil {
		return err
	}
	plan.defaults = pulled.Env
	if account.Home != "" {
		plan.defaults = protocol.Overlay([]string{"HOME=" + account.Home}, plan.defaults)
	}
	p.container, p.imageDigest = plan, pulled.Digest
	return nil
}

// contain makes a launch that of a container, which sees what is the attempt's own at the same paths.
func (r *Runner) contain(m *protocol.Launch, a *attempt) {
	dir, plan := r.layout.Task(m.Attempt), a.preparation.container
	own := []container.Mount{{Path: dir}}
	if setup := a.preparation.setupDir; setup != "" {
		own = append(own, container.Mount{Path: setup, ReadOnly: !a.inner})
	}
	for i := 0; i < len(m.Files); i += 2 {
		own = append(own, container.Mount{Path: r.layout.File(m.Attempt, m.Files[i]), ReadOnly: true})
	}
	r.containers.bundles[m.Attempt] = true
	m.Container, m.Dir = plan.Container(r.layout.Containers()+"/"+m.Attempt, own), cmp.Or(m.Dir, plan.dir)
	defaults := protocol.Overlay([]string{"PATH=" + defaultPath, "HOME=" + dir}, plan.defaults)
	m.Env = protocol.Overlay(protocol.Overlay(defaults, m.Env), plan.Env)
}

// discardBundle removes what a container that has ended wrote outside its directory.
func (r *Runner) discardBundle(id string) {
	if r.containers.bundles[id] {
		delete(r.containers.bundles, id)
		r.discard(r.layout.Containers() + "/" + id)
	}
}

// discardStaleBundles is for when every earlier peon is settled.
func (r *Runner) discardStaleBundles() {
	for id := range r.containers.bundles {
		if a := r.attempts[id]; a == nil || a.peon == nil {
			r.discardBundle(id)
		}
	}
}
