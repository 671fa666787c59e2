package container

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
)

// initPath is where a container has the peon program.
const initPath = "/dev/init"

// capabilities are enough to install packages. None touches the network, which is the host's, or makes a device.
var capabilities = []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"}

var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi",
		"/proc/timer_list", "/sys/firmware", "/sys/fs/bpf", "/sys/fs/cgroup", "/sys/kernel/debug", "/sys/kernel/security",
		"/sys/kernel/tracing", "/sys/devices/virtual/powercap",
	}
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

func (h *Host) spec(r *Request) *specs.Spec {
	spec := &specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: protocol.BundleRoot}, Mounts: h.mounts(r),
		Process: &specs.Process{
			Args: []string{initPath, protocol.RoleInit}, Cwd: cmp.Or(r.Dir, "/"), NoNewPrivileges: true,
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Linux: &specs.Linux{
			Namespaces:  []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}},
			MaskedPaths: maskedPaths, ReadonlyPaths: readOnlyPaths,
		},
	}
	process, account := spec.Process, r.Account
	switch {
	case account.UID != 0 && h.Owner != nil:
		// Init needs this to give the command a namespace in which root appears as the image's user.
		more := append(slices.Clone(capabilities), "CAP_SETFCAP")
		process.Capabilities = &specs.LinuxCapabilities{Bounding: more, Effective: more, Permitted: more}
	case h.Owner == nil:
		process.User = specs.User{UID: uint32(account.UID), GID: uint32(account.GID)}
		for _, group := range account.Groups {
			process.User.AdditionalGids = append(process.User.AdditionalGids, uint32(group))
		}
		if account.UID != 0 {
			process.Capabilities = &specs.LinuxCapabilities{}
		}
	}
	// A rootless peon has made the namespace already, in order to mount.
	if o := h.Owner; o != nil && !o.Rootless {
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
		spec.Linux.UIDMappings = []specs.LinuxIDMapping{{HostID: uint32(o.UID), Size: 1}}
		spec.Linux.GIDMappings = []specs.LinuxIDMapping{{HostID: uint32(o.GID), Size: 1}}
	}
	process.Env = slices.Clone(peon.Env)
	return spec
}

func (h *Host) mounts(r *Request) []specs.Mount {
	mounts := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "noexec", "nodev"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=65536k"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"}},
		// It has no small limit of its own, since it counts against the task's memory.
		{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777"}},
		{Destination: "/dev/mqueue", Type: "mqueue", Source: "mqueue", Options: []string{"nosuid", "noexec", "nodev"}},
		// The peon has made all of it read-only. A user namespace on the host's network may not mount its own.
		bind("/sys", "/sys"),
		bindReadOnly(h.Peon, initPath),
	}
	for _, path := range []string{"/etc/resolv.conf", "/etc/hosts"} {
		if _, err := os.Stat(path); err == nil {
			mounts = append(mounts, bindReadOnly(path, path))
		}
	}
	// An outer one comes first, or it would cover an inner one.
	shared := slices.SortedFunc(slices.Values(r.Mounts), func(a, b Mount) int { return cmp.Compare(a.Path, b.Path) })
	for _, m := range shared {
		if m.ReadOnly {
			mounts = append(mounts, bindReadOnly(m.Path, m.Path))
		} else {
			mounts = append(mounts, bind(m.Path, m.Path))
		}
	}
	for _, m := range shared {
		if below, err := filepath.Rel(resolved(m.Path), resolved(h.DataDir)); err == nil && filepath.IsLocal(below) {
			mounts = append(mounts, specs.Mount{
				Destination: filepath.Join(m.Path, below), Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev", "mode=755", "size=64k"},
			})
		}
	}
	return mounts
}

func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path) // One that is missing is the runtime's to report.
	return cmp.Or(target, path)
}

func bind(path, at string) specs.Mount {
	return specs.Mount{Destination: at, Type: "bind", Source: path, Options: []string{"rbind"}}
}

func bindReadOnly(path, at string) specs.Mount {
	return specs.Mount{Destination: at, Type: "bind", Source: path, Options: readOnlyOptions(path)}
}

// readOnlyOptions repeats the flags of the path's own mount, which a user namespace may not drop.
func readOnlyOptions(path string) []string {
	options := []string{"rbind", "ro", "rro"}
	var fs unix.Statfs_t
	_ = unix.Statfs(path, &fs) // One that is missing is the runtime's to report.
	for i, flag := range [...]int64{unix.ST_NOSUID, unix.ST_NODEV, unix.ST_NOEXEC} {
		if fs.Flags&flag != 0 {
			options = append(options, [...]string{"nosuid", "nodev", "noexec"}[i])
		}
	}
	return options
}
