package peon

import (
	"cmp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// The overlay's own directories, within a bundle.
const (
	upperDir = protocol.BundlePrivate + "/upper"
	workDir  = protocol.BundlePrivate + "/work"
)

// mountAndRun is protocol.RoleMount. Its mounts are in a namespace that ends with the container, so
// none can be left behind, whoever is killed.
func mountAndRun() error {
	l, err := readLaunch()
	if err != nil {
		return err
	}
	c := &l.Container
	if err := makeBundle(c); err != nil {
		return failed("make "+c.Bundle, err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return failed("make a mount namespace", err)
	}
	if err := mountOverlay(c); err != nil {
		return failed("mount an overlay in data.dir", err)
	}
	// A runtime that can make no cgroup leaves the container in the peon's, and has none to remove.
	err = unix.MountSetattr(unix.AT_FDCWD, "/sys", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil {
		return failed("make /sys read-only, which takes Linux 5.12", err)
	}
	preserved := strconv.FormatInt(protocol.TaskFD-protocol.NewsFD+c.Descriptors, 10)
	c.Runtime = append(c.Runtime, "--preserve-fds", preserved, "tasktier-"+strconv.Itoa(unix.Getpid()))
	return failed(c.Runtime[0], syscall.Exec(c.Runtime[0], c.Runtime, append([]string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, Env...)))
}

// makeBundle leaves the process in it. The container's user may pass through to its root, and nobody
// to what it writes there.
func makeBundle(c *protocol.Container) error {
	defer unix.Umask(unix.Umask(0))
	if err := unix.Mkdir(c.Bundle, 0o711); err != nil {
		return err
	}
	if err := unix.Chdir(c.Bundle); err != nil {
		return err
	}
	return cmp.Or(
		unix.Mkdir(protocol.BundleRoot, 0o755), unix.Mkdir(protocol.BundlePrivate, 0o700), unix.Mkdir(workDir, 0o700),
		unix.Mkdir(upperDir, 0o755), unix.Chown(upperDir, int(c.RootUID), int(c.RootGID)),
		writeInput("config.json", c.Config, &protocol.Setup{UID: -1}),
	)
}

// mountOverlay names each directory by a descriptor, since the options must fit in a page and
// cannot hold a comma or a colon.
func mountOverlay(c *protocol.Container) error {
	var names []string
	for _, dir := range append([]string{upperDir, workDir}, c.Layers...) {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return failed(dir, err)
		}
		names = append(names, "/proc/self/fd/"+strconv.Itoa(fd))
	}
	// Unless it is volatile, its unmounting syncs the whole disk.
	options := "volatile,upperdir=" + names[0] + ",workdir=" + names[1] + ",lowerdir=" + strings.Join(names[2:], ":")
	if c.Rootless != 0 {
		options += ",userxattr"
	}
	return unix.Mount("overlay", protocol.BundleRoot, "overlay", unix.MS_NODEV|unix.MS_NOSUID, options)
}
