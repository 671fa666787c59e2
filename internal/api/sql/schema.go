package sql

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/internal/core/row"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// The names of columns are promised for ever. docs/sql.md lists them, and a test holds it to that.

// measured is a task or attempt, and what it uses if it runs and its node has said.
type measured struct {
	*row.Task
	cpuTimeMS, rssBytes int64
	live                bool
}

var taskColumns = slices.Concat([]column[measured]{
	text("task_id", func(t *measured) string { return t.ID }),
	integer("attempts", func(t *measured) int { return t.Number }),
}, runColumns)

var attemptColumns = slices.Concat([]column[measured]{
	text("task_id", func(t *measured) string { return t.ID }),
	integer("number", func(t *measured) int { return t.Number }),
}, runColumns)

var runColumns = []column[measured]{
	text("attempt_id", func(t *measured) string { return t.Attempt }),
	text("job_id", func(t *measured) string { return t.Job }),
	text("stage", func(t *measured) string { return t.Stage }),
	text("service", func(t *measured) string { return t.Service }),
	optional("task_index", func(t *measured) (int, bool) { return t.Index, t.Job != "" || t.Service != "" }),
	text("owner", func(t *measured) string { return t.Owner }),
	text("route", func(t *measured) string { return t.Route }),
	integer("priority", func(t *measured) int { return t.Priority }),
	text("state", func(t *measured) task.State { return t.State }),
	text("reason", func(t *measured) task.Reason { return t.Reason }),
	text("message", func(t *measured) string { return t.Message }),
	optional("exit_code", func(t *measured) (int, bool) { return *cmp.Or(t.ExitCode, new(int)), t.ExitCode != nil }),
	optional("signal", func(t *measured) (int, bool) { return t.Signal, t.Signal != 0 }),
	document("result", "", func(t *measured) json.RawMessage { return t.Result }),
	text("outputs", func(t *measured) string { return cmp.Or(t.Outputs, &task.Outputs{}).Digest }),
	optional("output_bytes", func(t *measured) (int64, bool) { return cmp.Or(t.Outputs, &task.Outputs{}).Bytes, t.Outputs != nil }),
	text("tier", func(t *measured) string { return t.Tier }),
	text("node", func(t *measured) string { return t.Node }),
	text("path", func(t *measured) string { return t.Path }),
	optional("pid", func(t *measured) (int, bool) { return t.PID, t.PID != 0 }),
	boolean("unreachable", func(t *measured) bool { return t.Unreachable }),
	number("cpu", engine.Thousandths, func(t *measured) int64 { return t.MilliCPU }),
	integer("memory", func(t *measured) int64 { return t.Memory }),
	document("resources", "{}", func(t *measured) task.Resources {
		return task.Resources{MilliCPU: t.MilliCPU, Memory: t.Memory, Named: t.Named}
	}),
	optional("cpu_time_ms", func(t *measured) (int64, bool) {
		if t.live {
			return t.cpuTimeMS, true
		}
		return t.CPUTimeMS, t.CPUTimeMS != 0 || t.PeakRSSBytes != 0
	}),
	optional("rss_bytes", func(t *measured) (int64, bool) { return t.rssBytes, t.live }),
	optional("peak_rss_bytes", func(t *measured) (int64, bool) { return t.PeakRSSBytes, t.PeakRSSBytes != 0 }),
	document("command", "[]", func(t *measured) []string { return t.Command }),
	labels(func(t *measured) map[string]string { return t.Labels }),
	instant("submitted_at", func(t *measured) time.Time { return t.SubmittedAt }),
	instant("started_at", func(t *measured) time.Time { return t.StartedAt }),
	instant("finished_at", func(t *measured) time.Time { return t.FinishedAt }),
	text("team", func(t *measured) string { return t.Team }),
	text("image_digest", func(t *measured) string { return t.ImageDigest }),
}

var nodeColumns = slices.Concat([]column[master]{
	text("node", func(m *master) string { return m.Name }),
}, masterColumns)

var tierColumns = slices.Concat([]column[master]{
	text("name", func(m *master) string { return m.Name }),
	text("parent", func(m *master) string { return m.Parent }),
	integer("nodes", func(m *master) int { return m.Nodes }),
}, masterColumns)

var masterColumns = []column[master]{
	text("path", func(m *master) string { return m.Path }),
	text("tier", func(m *master) string { return m.Tier }),
	text("kind", func(m *master) tier.Kind { return m.Kind }),
	text("level", func(m *master) string { return m.Level }),
	text("url", func(m *master) string { return m.URL }),
	text("version", func(m *master) string { return m.Version }),
	text("state", func(m *master) tier.State { return m.State }),
	text("message", func(m *master) string { return m.Message }),
	number("cpu", engine.Thousandths, func(m *master) int64 { return m.Capacity.Total.MilliCPU }),
	number("cpu_free", engine.Thousandths, func(m *master) int64 { return m.Capacity.Free.MilliCPU }),
	integer("memory", func(m *master) int64 { return m.Capacity.Total.Memory }),
	integer("memory_free", func(m *master) int64 { return m.Capacity.Free.Memory }),
	document("capacity", "{}", func(m *master) tier.Capacity { return m.Capacity }),
	number("load", engine.Thousandths, func(m *master) int64 {
		if m.State == tier.Unreachable {
			return engine.Null
		}
		return int64(math.Round(m.Load * 1000))
	}),
	integer("running", func(m *master) int { return m.Running }),
	labels(func(m *master) map[string]string { return m.Labels }),
}

var jobColumns = []column[task.JobStatus]{
	text("job_id", func(j *task.JobStatus) string { return j.ID }),
	text("id", func(j *task.JobStatus) string { return j.ID }),
	text("owner", func(j *task.JobStatus) string { return j.Owner }),
	text("state", func(j *task.JobStatus) task.State { return j.State }),
	text("reason", func(j *task.JobStatus) task.Reason { return j.Reason }),
	text("message", func(j *task.JobStatus) string { return j.Message }),
	boolean("open", func(j *task.JobStatus) bool { return j.Open }),
	text("retry_of", func(j *task.JobStatus) string { return j.RetryOf }),
	document("retried_as", "[]", func(j *task.JobStatus) []string { return j.RetriedAs }),
	integer("pending", func(j *task.JobStatus) int { return j.Counts.Pending }),
	integer("running", func(j *task.JobStatus) int { return j.Counts.Running }),
	integer("success", func(j *task.JobStatus) int { return j.Counts.Success }),
	integer("fail", func(j *task.JobStatus) int { return j.Counts.Fail }),
	integer("cancelled", func(j *task.JobStatus) int { return j.Cancelled }),
	integer("skipped", func(j *task.JobStatus) int { return j.Counts.Skipped }),
	document("stages", "[]", func(j *task.JobStatus) []task.StageStatus { return j.Stages }),
	instant("submitted_at", func(j *task.JobStatus) time.Time { return j.SubmittedAt }),
	instant("finished_at", func(j *task.JobStatus) time.Time { return j.FinishedAt }),
	text("schedule", func(j *task.JobStatus) string { return j.Schedule }),
	labels(func(j *task.JobStatus) map[string]string { return j.Labels }),
	text("team", func(j *task.JobStatus) string { return j.Team }),
	boolean("held", func(j *task.JobStatus) bool { return j.Held }),
	document("usage", "", func(j *task.JobStatus) *task.JobUsage { return j.Usage }),
}

var serviceColumns = []column[task.ServiceStatus]{
	text("name", func(s *task.ServiceStatus) string { return s.Name }),
	text("owner", func(s *task.ServiceStatus) string { return s.Owner }),
	text("state", func(s *task.ServiceStatus) task.ServiceState { return s.State }),
	text("message", func(s *task.ServiceStatus) string { return s.Message }),
	integer("revision", func(s *task.ServiceStatus) int { return s.Revision }),
	integer("replicas", func(s *task.ServiceStatus) int { return s.Replicas }),
	integer("healthy", func(s *task.ServiceStatus) (n int) {
		for _, instance := range s.Instances {
			if instance.Healthy {
				n++
			}
		}
		return n
	}),
	document("instances", "[]", func(s *task.ServiceStatus) []task.Instance { return s.Instances }),
	text("team", func(s *task.ServiceStatus) string { return s.Team }),
}

// claim is a lock that a task holds, or waits for.
type claim struct {
	task.LockClaim
	state string
}

var lockColumns = []column[claim]{
	text("name", func(c *claim) string { return c.Name }),
	text("interval", func(c *claim) string { return c.Interval }),
	boolean("shared", func(c *claim) bool { return c.Shared }),
	text("state", func(c *claim) string { return c.state }),
	text("task_id", func(c *claim) string { return c.Task }),
	text("lock_group", func(c *claim) string { return c.Group }),
	integer("priority", func(c *claim) int { return c.Priority }),
	optional("token", func(c *claim) (uint64, bool) { return c.Token, c.Token != 0 }),
}
