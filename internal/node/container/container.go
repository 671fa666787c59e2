// Package container owns what an OCI runtime is given to run one attempt: a bundle with its mounts,
// user, capabilities and devices. A peon mounts and starts it.
//
// A daemon that is root, with no node.user, gives a container the host's own ids. Any other gives it
// a user namespace with a single user, who owns all of the image and appears as the image's User.
package container

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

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
	// Hidden is the data directory, which stays out of sight even within one of node.mounts.
	Hidden string
	// DeviceSpecs are the directories of CDI specs, if they are not the usual ones.
	DeviceSpecs []string
}

// Request describes one container.
type Request struct {
	Image   *image.Image
	Account image.Account
	// Shared is node.mounts, and Own what belongs to the attempt. Own need not exist until the container starts.
	Shared, Own []Mount
	// Devices has the ids of each named resource.
	Devices map[string][]string
	// Dir, unless empty, is made if the image lacks it.
	Dir string
}

// Bundle is a container that is ready to start.
type Bundle struct {
	protocol.Container
	// Env is what its devices need, as NAME=value.
	Env []string
}

// Make writes a bundle into a new directory. After an error, the caller still removes that.
func (h *Host) Make(dir string, r *Request) (*Bundle, error) {
	spec := h.spec(r)
	env, err := h.addDevices(spec, r.Devices)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Container: h.describe(dir, r.Image.Layers), Env: env}
	if h.Owner == nil {
		b.OwnerUID, b.OwnerGID = int64(r.Account.UID), int64(r.Account.GID)
	} else {
		b.InnerUID, b.InnerGID = int64(r.Account.UID), int64(r.Account.GID)
	}
	text, err := json.Marshal(spec)
	if err == nil {
		err = h.makeDirs(dir)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600)
	}
	return b, err
}

func (h *Host) describe(dir string, layers []string) protocol.Container {
	// As rootless, a runtime does without the cgroups that it cannot make.
	c := protocol.Container{Bundle: dir, Layers: layers, Runtime: []string{h.Runtime, "--root", dir + "/" + protocol.BundlePrivate + "/state", "--rootless=true"}}
	if strings.Contains(filepath.Base(h.Runtime), "crun") {
		c.Runtime = append(c.Runtime, "--cgroup-manager=disabled")
	}
	c.Runtime = append(c.Runtime, "run", "--detach")
	if h.Owner != nil && h.Owner.Rootless {
		c.Rootless = 1
	}
	return c
}

// makeDirs lets the container's user pass through to its root, and nobody to what it writes there.
func (h *Host) makeDirs(dir string) error {
	for _, d := range []struct {
		name string
		mode os.FileMode
	}{{".", 0o711}, {protocol.BundleRoot, 0o755}, {protocol.BundlePrivate, 0o700}, {protocol.BundleUpper, 0o755}, {protocol.BundleWork, 0o700}} {
		path := filepath.Join(dir, d.name)
		if err := os.Mkdir(path, d.mode); err != nil {
			return err
		}
		if err := os.Chmod(path, d.mode); err != nil { // whatever the umask
			return err
		}
	}
	if h.Owner == nil {
		return nil
	}
	return os.Chown(filepath.Join(dir, protocol.BundleUpper), h.Owner.UID, h.Owner.GID)
}

// Try says why no container could start here, as far as can be told without an image. It makes a
// bundle in dir, which the caller removes.
func (h *Host) Try(dir string) error {
	empty := filepath.Join(dir, protocol.BundlePrivate, "layer")
	launch := protocol.Launch{Container: h.describe(dir, []string{empty})}
	launch.Container.Runtime = []string{h.Runtime, "--version"}
	path := filepath.Join(dir, protocol.BundlePrivate, "launch")
	if err := h.makeDirs(dir); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(empty, 0o755), os.WriteFile(path, protocol.Append(nil, &launch), 0o600)); err != nil {
		return err
	}
	file, err := os.Open(path)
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
