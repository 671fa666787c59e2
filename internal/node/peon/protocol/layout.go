package protocol

// Layout is the absolute path of a runner's directory, and names what is in it.
type Layout string

// LayoutOf returns the layout within a node's data directory.
func LayoutOf(dataDir string) Layout { return Layout(dataDir + "/run") }

// The suffixes of an attempt's files.
const (
	Stdout   = "stdout"
	Stderr   = "stderr"
	Inputs   = "inputs"
	Upstream = "upstream"
	Peers    = "peers"
)

// ResultName is TASK_RESULT, within the attempt's directory: the one place where any user's task can write.
const ResultName = ".task-result"

// SpareResult is the file in memory to which a peon links ResultName while the disk is nearly full.
func SpareResult(name string) string { return "/dev/shm/tasktier-" + name }

// Peons holds a directory for each peon. Only the daemon's user may enter it.
func (l Layout) Peons() string { return string(l) + "/peons" }

// Peon is one peon's directory.
func (l Layout) Peon(name string) string { return string(l) + "/peons/" + name }

// Record is the file in which a peon keeps its Record.
func (l Layout) Record(name string) string { return l.Peon(name) + "/record" }

// Tasks holds the attempts' directories.
func (l Layout) Tasks() string { return string(l) + "/tasks" }

// Task is an attempt's TASK_DIR.
func (l Layout) Task(attempt string) string { return string(l) + "/tasks/" + attempt }

// Staging holds the directories that are being filled for attempts that have yet to start.
func (l Layout) Staging() string { return string(l) + "/staging" }

// Staged is what a peon moves to Task, once it has written its record.
func (l Layout) Staged(attempt string) string { return string(l) + "/staging/" + attempt }

// Files holds the attempts' output and inputs.
func (l Layout) Files() string { return string(l) + "/files" }

// File is one of an attempt's files.
func (l Layout) File(attempt, suffix string) string {
	return string(l) + "/files/" + attempt + "." + suffix
}

// Cgroup is the cgroup of a peon's tasks, within one of Cgroups.
func Cgroup(parent, name string) string { return parent + "/tasktier-" + name }
