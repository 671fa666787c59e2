package slurm

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

// List has the jobs that ended within Slurm's MinJobAge too.
func (m *Manager) List(ctx context.Context) ([]managed.Unit, error) {
	const format = "--Format=JobID:0|,State:0|,exit_code:0|,StartTime:0|,EndTime:0|,Name:0|,Reason:0"
	out, err := m.call("squeue", "--me", "--all", "--noheader", "--states=all", "--sort=i", format).Output(ctx)
	if err != nil {
		return nil, err
	}
	var units []managed.Unit
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 7)
		if len(fields) < 7 {
			continue
		}
		name, ours := strings.CutPrefix(fields[5], m.prefix)
		if !ours || task.CheckName("name", name) != nil {
			continue
		}
		u := managed.Unit{Name: name, ID: fields[0]}
		status, _ := strconv.Atoi(fields[2])
		if u.State, u.Ending = interpret(fields[1], status); u.State == managed.Queued {
			u.Message = fields[6]
		} else {
			u.StartedAt, u.Ending.FinishedAt = epoch(fields[3]), epoch(fields[4])
		}
		units = append(units, u)
	}
	return units, nil
}

func epoch(text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && seconds > 0 {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}

// interpret reads a job's state, and the wait status of its script. A state that is not known here
// counts as running, so that no task ends on a guess.
func interpret(state string, status int) (managed.State, managed.Ending) {
	imposed := func(reason task.Reason) (managed.State, managed.Ending) {
		return managed.Ended, managed.Imposed(reason, "Slurm ended the job as "+state)
	}
	switch state {
	case "PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT":
		return managed.Queued, managed.Ending{}
	case "COMPLETED", "FAILED":
		switch signal := status & 0x7f; {
		case signal != 0 && status < 0x100:
			return managed.Ended, script.Signalled(signal)
		case signal != 0 || (state == "FAILED" && status == 0):
			return imposed(task.ReasonNodeFault) // Slurm's own code for a launch that failed
		}
		return managed.Ended, managed.Exited(status >> 8)
	case "OUT_OF_MEMORY":
		return imposed(task.ReasonOutOfMemory)
	case "TIMEOUT", "DEADLINE":
		return imposed(task.ReasonTimeout)
	case "PREEMPTED":
		return imposed(task.ReasonPreempted)
	case "CANCELLED":
		return imposed(task.ReasonTerminated)
	case "NODE_FAIL", "REVOKED":
		return imposed(task.ReasonLost)
	case "BOOT_FAIL":
		return imposed(task.ReasonNodeFault)
	}
	return managed.Running, managed.Ending{}
}

// Nodes lists those of the partition that are not down or drained. One that is powered down counts.
func (m *Manager) Nodes(ctx context.Context) ([]task.Resources, error) {
	args := []string{"--Node", "--noheader", "--format=%N|%P|%c|%m|%T|%G"}
	if m.config.Partition != "" {
		args = append(args, "--partition="+m.config.Partition)
	}
	out, err := m.call("sinfo", args...).Output(ctx)
	if err != nil {
		return nil, err
	}
	nodes, seen := []task.Resources{}, map[string]bool{}
	unusable := regexp.MustCompile(`^(down|drain|fail|future|inval|unknown)|\*$`)
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 6 || seen[f[0]] || unusable.MatchString(f[4]) || (m.config.Partition == "" && !strings.HasSuffix(f[1], "*")) {
			continue
		}
		seen[f[0]] = true
		cores, _ := strconv.ParseInt(f[2], 10, 64)
		mib, _ := strconv.ParseInt(f[3], 10, 64)
		nodes = append(nodes, task.Resources{MilliCPU: cores * 1000, Memory: mib << 20, Named: generic(f[5])})
	}
	return nodes, nil
}

// generic reads a node's GRES, as in "gpu:a100:4(S:0-1),mps:400".
func generic(text string) map[string]int64 {
	named := map[string]int64{}
	for item := range strings.SplitSeq(regexp.MustCompile(`\([^)]*\)`).ReplaceAllString(text, ""), ",") {
		parts := strings.Split(item, ":")
		if units, err := task.ParseSize(parts[len(parts)-1]); err == nil && len(parts) > 1 {
			named[parts[0]] += int64(units)
		}
	}
	return named
}
