// Package container owns what an OCI runtime is given to run one attempt: a bundle with its mounts,
// user, capabilities and devices. A peon mounts and starts it.
//
// A daemon that is root, with no node.user, gives a container the host's own ids. Any other gives it
// a user namespace with a single user, who owns all of the image and appears as the image's User.
package container

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tasktier/tasktier/internal/node/image"
	"github.com/tasktier/tasktier/internal/node/peon"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// Mount is a host path that a container sees at the same place.
type Mount struct {
	Path     string
	ReadOnly bool
}

// Host is how this node runs containers.
type Host struct {
	// Runtime and Peon are the paths of those programs.
	Runtime, Peon string
	// Owner, unless nil, is the one user of every container.
	Owner *image.Owner
	// DataDir stays out of sight even within one of node.mounts.
	DataDir string
	// DeviceSpecs are the directories of CDI specs, if they are not the usual ones.
	DeviceSpecs []string
}

// Request describes a task's container.
type Request struct {
	Image   *image.Image
	Account image.Account
	// Mounts is node.mounts.
	Mounts []Mount
	// Devices has the ids of each named resource.
	Devices map[string][]string
	// Dir, unless empty, is made if the image lacks it.
	Dir string
}

// Plan is a container but for the paths that are one attempt's own.
type Plan struct {
	// Env is what its devices need, as NAME=value.
	Env []string
	// Digest is the image's.
	Digest string
	// Owner, unless nil, is who must own the task's files: a user that is neither the daemon's nor node.user.
	Owner *image.Owner

	host    *Host
	request *Request
	spec    *specs.Spec
	// readOnly is the options of such a mount from the data directory.
	readOnly []string
}

// Plan looks at the host for all that a container needs of it.
func (h *Host) Plan(r *Request) (p *Plan, err error) {
	p = &Plan{Digest: r.Image.Digest, host: h, request: r, spec: h.spec(r), readOnly: readOnlyOptions(h.DataDir)}
	if h.Owner == nil {
		p.Owner = &image.Owner{UID: r.Account.UID, GID: r.Account.GID}
	}
	p.Env, err = h.addDevices(p.spec, r.Devices)
	return p, err
}

// Container returns what a peon needs in order to make a bundle and run it. Own are paths in the data
// directory, which need not exist yet. It does no I/O.
func (p *Plan) Container(bundle string, own []Mount) protocol.Container {
	spec := *p.spec
	spec.Mounts = slices.Clone(spec.Mounts)
	for _, m := range own {
		mount := bind(m.Path, m.Path)
		if m.ReadOnly {
			mount.Options = p.readOnly
		}
		spec.Mounts = append(spec.Mounts, mount)
	}
	text, _ := json.Marshal(&spec) // It is only strings and numbers.
	c, account := p.host.describe(bundle, p.request.Image.Layers), p.request.Account
	c.Config, c.ImageDigest = string(text), p.Digest
	if p.Owner != nil {
		c.OwnerUID, c.OwnerGID = int64(account.UID), int64(account.GID)
	} else {
		c.InnerUID, c.InnerGID = int64(account.UID), int64(account.GID)
	}
	return c
}

func (h *Host) describe(bundle string, layers []string) protocol.Container {
	// As rootless, a runtime does without the cgroups that it cannot make.
	c := protocol.Container{Bundle: bundle, Layers: layers, Runtime: []string{h.Runtime, "--root", bundle + "/" + protocol.BundlePrivate + "/state", "--rootless=true"}}
	if strings.Contains(filepath.Base(h.Runtime), "crun") {
		c.Runtime = append(c.Runtime, "--cgroup-manager=disabled")
	}
	c.Runtime = append(c.Runtime, "run", "--detach")
	if o := h.Owner; o != nil && o.Rootless {
		c.Rootless = 1
	} else if o != nil {
		c.RootUID, c.RootGID = int64(o.UID), int64(o.GID)
	}
	return c
}

// Try says why no container could start here, as far as can be told without an image. It makes dir,
// which the caller removes.
func (h *Host) Try(dir string) error {
	launch := protocol.Launch{Container: h.describe(dir+"/bundle", []string{dir + "/layer"})}
	launch.Container.Runtime = append(launch.Container.Runtime, "--help")
	if err := cmp.Or(os.MkdirAll(dir+"/layer", 0o700), os.WriteFile(dir+"/launch", protocol.Append(nil, &launch), 0o600)); err != nil {
		return err
	}
	file, err := os.Open(dir + "/launch")
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := exec.Command(h.Peon, protocol.RoleMount)
	cmd.SysProcAttr, cmd.ExtraFiles = peon.MountAttributes(&launch.Container), []*os.File{file, file}
	said, err := cmd.CombinedOutput()
	if err != nil && len(said) > 0 {
		err = fmt.Errorf("%.500s", bytes.TrimSpace(said))
	}
	if err != nil && launch.Container.Rootless != 0 {
		return fmt.Errorf("a node master that is not root needs unprivileged user namespaces (see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns): %w", err)
	}
	return err
}
