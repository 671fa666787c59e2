package protocol

// Kind tells the messages apart.
type Kind byte

// The kinds. A master sends the first four. A peon sends a Record: first on every connection, and
// then when its attempt has started, has ended or was not started.
const (
	KindSetup Kind = iota + 1
	KindLaunch
	KindStop
	KindRenew
	KindRecord
)

// The descriptors that a master hands a new peon. Both are listening sockets.
const (
	ControlFD  = 3
	DeadhandFD = 4
)

// Setup is the first message to a new peon, and holds for its life.
type Setup struct {
	DeadhandNS int64
	LogLimit   int64
	// UID is -1 to run tasks as the peon's own user.
	UID, GID int64
	Groups   []int64
	Cgroups  Cgroups
}

// Cgroups are the directories in which a peon may make its own cgroup. Each may be empty.
type Cgroups struct {
	Unified  string `json:"unified,omitempty"`
	V1CPU    string `json:"v1_cpu,omitempty"`
	V1Memory string `json:"v1_memory,omitempty"`
}

// Launch starts an attempt. It replaces the last one's record, so the master must have committed that.
type Launch struct {
	Attempt string
	Command []string
	// Env is the whole environment, as NAME=value.
	Env []string
	// Dir is empty for the attempt's own directory.
	Dir string
	// Files holds pairs: a suffix for Layout.File, and that file's contents.
	Files              []string
	MilliCPU, Memory   int64
	TimeoutNS, GraceNS int64
	// LeaseNS, unless zero, is the time on CLOCK_BOOTTIME by which the attempt must have been killed.
	LeaseNS int64
	// Ports are only kept in the record, for the next master.
	Ports []int64
	// Staged is 1 if the master has made the attempt's directory, at Layout.Staged.
	Staged int64
	// Input is NoInput, PipeInput or TerminalInput.
	Input     int64
	Container Container
	// Rows and Cols, unless 0, are the size of a guest's terminal.
	Rows, Cols int64
	// Companion, unless empty, is the command of a process that serves the task on its descriptor 3.
	Companion, CompanionEnv []string
}

// Stop ends the attempt with a reason, unless it is ending already.
type Stop struct{ Attempt, Reason, Message string }

// Renew extends the attempt's lease, unless it has run out.
type Renew struct {
	Attempt string
	LeaseNS int64
}

// The phases of a Record.
const (
	// Idle has no attempt.
	Idle int64 = iota
	// Running is written before the fork, so an attempt with no record has not started.
	Running
	// Ended is written once no process of the attempt is left.
	Ended
	// Expired answers a launch whose lease had run out. It is never on disk.
	Expired
	// Faulted answers a launch that the node could not start. It is never on disk.
	Faulted
)

// The reasons that a peon gives by itself. They are spelt as in package task, which is too heavy to import.
const (
	ReasonTimeout     = "timeout"
	ReasonOutOfMemory = "out_of_memory"
	ReasonStartFailed = "start_failed"
	ReasonDeadhand    = "deadhand"
	ReasonLost        = "lost"
	ReasonTerminated  = "terminated"
)

// Bounds on a Record. A record file is written at RecordBytes first, so that a result fits on a full disk.
const (
	RecordBytes     = 8 << 10
	MaxResultBytes  = 4 << 10
	MaxMessageBytes = 1 << 10
)

// Record is all that a peon knows of its latest attempt.
type Record struct {
	Phase   int64
	Attempt string
	PID     int64
	Ports   []int64
	// StartedNS and FinishedNS are Unix times.
	StartedNS, FinishedNS int64
	// Reason is empty if the task ended by itself.
	Reason, Message string
	// ExitCode is -1 unless the task's process exited.
	ExitCode, Signal int64
	// Result is the bytes of TASK_RESULT, unchecked.
	Result string
	// Note tells of trouble that does not change the outcome, such as output that was dropped.
	Note                    string
	CPUTimeMS, PeakRSSBytes int64
	// Leftovers counts the attempt's output files, and its directory if the task used it.
	Leftovers int64
	// Spent is 1 if the peon has grown, and would best be replaced.
	Spent int64
	// KeptDir is 1 if the task used its directory, which then stays.
	KeptDir int64
	// ImageDigest is the launch's, kept for the next master.
	ImageDigest string
}

func (*Setup) kind() Kind  { return KindSetup }
func (*Launch) kind() Kind { return KindLaunch }
func (*Stop) kind() Kind   { return KindStop }
func (*Renew) kind() Kind  { return KindRenew }
func (*Record) kind() Kind { return KindRecord }

func (m *Setup) fields(c codec) codec {
	c.ints(&m.DeadhandNS, &m.LogLimit, &m.UID, &m.GID)
	c.intList(&m.Groups)
	c.texts(&m.Cgroups.Unified, &m.Cgroups.V1CPU, &m.Cgroups.V1Memory)
	return c
}

func (m *Launch) fields(c codec) codec {
	c.texts(&m.Attempt, &m.Dir)
	c.textList(&m.Command)
	c.textList(&m.Env)
	c.textList(&m.Files)
	c.ints(&m.MilliCPU, &m.Memory, &m.TimeoutNS, &m.GraceNS, &m.LeaseNS)
	c.intList(&m.Ports)
	c.ints(&m.Staged, &m.Input)
	m.Container.pass(&c)
	c.ints(&m.Rows, &m.Cols)
	c.textList(&m.Companion)
	c.textList(&m.CompanionEnv)
	return c
}

func (m *Stop) fields(c codec) codec {
	c.texts(&m.Attempt, &m.Reason, &m.Message)
	return c
}

func (m *Renew) fields(c codec) codec {
	c.texts(&m.Attempt)
	c.ints(&m.LeaseNS)
	return c
}

func (m *Record) fields(c codec) codec {
	c.ints(&m.Phase, &m.PID, &m.StartedNS, &m.FinishedNS, &m.ExitCode, &m.Signal)
	c.ints(&m.CPUTimeMS, &m.PeakRSSBytes, &m.Leftovers)
	c.texts(&m.Attempt, &m.Reason, &m.Message, &m.Result, &m.Note)
	c.intList(&m.Ports)
	c.ints(&m.Spent, &m.KeptDir)
	c.texts(&m.ImageDigest)
	return c
}
