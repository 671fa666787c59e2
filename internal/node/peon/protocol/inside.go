package protocol

// The kinds that concern the inside of a running task. Their numbers are apart from the first kinds'.
const (
	KindEnter Kind = iota + 32
	KindNews
)

// The peon program's other roles, as its only argument.
const (
	// RoleMount mounts a container's root in a mount namespace of its own, and becomes the runtime.
	RoleMount = "--mount"
	// RoleInit is a container's first process.
	RoleInit = "--init"
	// RoleEnter runs one more command beside a task.
	RoleEnter = "--enter"
)

// The descriptors of those roles.
const (
	// NewsFD is a connection to whoever waits for the command.
	NewsFD = 3
	// LaunchFD is a file that holds the task's Launch.
	LaunchFD = 4
	// TaskFD is the first of Container.Descriptors, which become the command's own, from 0.
	TaskFD = 5
)

// What a command reads, in Launch.Input.
const (
	NoInput int64 = iota
	PipeInput
	TerminalInput
)

// The names in a container's bundle.
const (
	// BundleRoot is where the overlay is mounted, which only the container's own namespace shows.
	BundleRoot = "rootfs"
	// BundlePrivate holds the rest. Only the daemon's user may enter it.
	BundlePrivate = "private"
)

// Containers holds the bundles of the attempts that have a container.
func (l Layout) Containers() string { return string(l) + "/containers" }

// Container says how a Launch is run in a container. Without a Bundle it runs on the host.
type Container struct {
	// Bundle is the directory to make, and Config its config.json.
	Bundle, Config string
	// ImageDigest is only kept in the record.
	ImageDigest string
	// Runtime is the command that starts the bundle and returns. The peon adds its last arguments.
	Runtime []string
	// Layers are directories, the topmost first.
	Layers []string
	// Rootless is 1 if the mount needs a user namespace, in which the peon's user is root.
	Rootless int64
	// RootUID and RootGID own the root of the overlay, as the mount's namespace counts.
	RootUID, RootGID int64
	// OwnerUID and OwnerGID, unless both are 0, are given the attempt's directory, inputs and pipes.
	OwnerUID, OwnerGID int64
	// InnerUID, unless 0, and InnerGID are what the command sees as its ids, in a container that has only one user.
	InnerUID, InnerGID int64
	// Descriptors counts those from TaskFD. The peon sets it.
	Descriptors int64
}

func (m *Container) pass(c *codec) {
	c.texts(&m.Bundle, &m.Config, &m.ImageDigest)
	c.textList(&m.Runtime)
	c.textList(&m.Layers)
	c.ints(&m.Rootless, &m.RootUID, &m.RootGID, &m.OwnerUID, &m.OwnerGID, &m.InnerUID, &m.InnerGID, &m.Descriptors)
}

// Enter comes with one end of a connection, on which News answers. A peon that is too old closes it.
//
// For a command, the master sends a Launch there with Command, Input and a terminal's size. Started brings a terminal,
// or the pipes of stdout, stderr and any stdin. Closing the connection ends the command.
//
// For the task's input, Started brings its pipe or terminal. The master sends one byte when the
// input is complete. Closing the connection without that ends the task.
type Enter struct {
	Attempt string
	// Input is 1 to ask for the task's input, and 0 to run a command.
	Input int64
}

// What News tells of.
const (
	Started int64 = iota + 1
	// NotStarted has a Message.
	NotStarted
	// Exited has an ExitCode or a Signal, and PeakRSSBytes.
	Exited
	// Unavailable has a Message that says why the task cannot be entered.
	Unavailable
	// Ending means that the task cannot be entered because it is ending.
	Ending
)

// News is of a command that somebody else has started.
type News struct {
	What                           int64
	ExitCode, Signal, PeakRSSBytes int64
	Message                        string
}

func (*Enter) kind() Kind { return KindEnter }
func (*News) kind() Kind  { return KindNews }

func (m *Enter) fields(c codec) codec {
	c.texts(&m.Attempt)
	c.ints(&m.Input)
	return c
}

func (m *News) fields(c codec) codec {
	c.ints(&m.What, &m.ExitCode, &m.Signal, &m.PeakRSSBytes)
	c.texts(&m.Message)
	return c
}
