package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/script"
	"github.com/tasktier/tasktier/task"
)

// suspended is the Message of a unit that Slurm has frozen.
const suspended = "SUSPENDED"

// List has the jobs that ended within Slurm's MinJobAge too.
func (m *Manager) List(ctx context.Context) ([]managed.Unit, error) {
	const format = "--Format=JobID:0|,State:0|,exit_code:0|,StartTime:0|,EndTime:0|,Name:0|,Reason:0"
	out, err := m.call("squeue", "--me", "--all", "--sibling", "--noheader", "--states=all", "--sort=i", format).Output(ctx)
	if err != nil {
		return nil, err
	}
	return m.readQueue(out)
}

// readQueue fails on a line of ours that it cannot read, so that no task ends on a guess.
func (m *Manager) readQueue(out string) ([]managed.Unit, error) {
	var units, revoked []managed.Unit
	listed := map[string]bool{}
	for line := range strings.Lines(out) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 7)
		if len(fields) < 7 {
			if strings.Contains(line, m.prefix) {
				return nil, fmt.Errorf("squeue printed %q, which lacks fields", managed.Clip(line))
			}
			continue
		}
		name, ours := strings.CutPrefix(fields[5], m.prefix)
		if !ours || task.CheckName("name", name) != nil {
			continue
		}
		u := managed.Unit{Name: name, ID: fields[0]}
		if fields[1] == "REVOKED" {
			revoked = append(revoked, u)
			continue
		}
		status, statusErr := waitStatus(fields[2])
		start, startErr := epoch(fields[3])
		end, endErr := epoch(fields[4])
		if err := cmp.Or(statusErr, startErr, endErr); err != nil {
			return nil, fmt.Errorf("squeue printed %q: %w", managed.Clip(line), err)
		}
		if u.State, u.Ending = interpret(fields[1], status); u.State == managed.Queued {
			u.Message, u.Unplaceable = fields[6], waitsForEver(fields[6])
		} else {
			u.Message, u.StartedAt, u.Ending.FinishedAt = fields[1], start, end
		}
		units, listed[u.ID] = append(units, u), true
	}
	// In a federation a job is revoked wherever it does not run. If the sibling that has it did not
	// answer, its directory says how far it is.
	for _, u := range revoked {
		if !listed[u.ID] {
			units = append(units, m.fromDirectory(u))
		}
	}
	return units, nil
}

// waitStatus reads an exit code as CODE:SIGNAL, or as the wait status that releases before 23.02 print.
func waitStatus(text string) (int, error) {
	first, second, split := strings.Cut(text, ":")
	code, err := strconv.Atoi(first)
	if err != nil || !split {
		return code, err
	}
	signal, err := strconv.Atoi(second)
	return code<<8 | signal, err
}

// epoch gives no time for a word, such as N/A or Unknown.
func epoch(text string) (time.Time, error) {
	if text == "0" || !strings.ContainsAny(text, "0123456789") {
		return time.Time{}, nil
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0), err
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
		case signal != 0 && status < 32:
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
	case "NODE_FAIL":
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
		if strings.HasPrefix(line, "CLUSTER: ") {
			continue
		}
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 6 {
			return nil, fmt.Errorf("sinfo printed %q, which has not six fields", managed.Clip(line))
		}
		if seen[f[0]] || unusable.MatchString(f[4]) || (m.config.Partition == "" && !strings.HasSuffix(f[1], "*")) {
			continue
		}
		seen[f[0]] = true
		cores, coresErr := strconv.ParseInt(f[2], 10, 64)
		mib, mibErr := strconv.ParseInt(f[3], 10, 64)
		named, namedErr := generic(f[5])
		if err := cmp.Or(coresErr, mibErr, namedErr); err != nil {
			return nil, fmt.Errorf("sinfo printed %q: %w", managed.Clip(line), err)
		}
		nodes = append(nodes, task.Resources{MilliCPU: cores * 1000, Memory: mib << 20, Named: named})
	}
	return nodes, nil
}

// generic reads a node's GRES, as in "gpu:a100:4(S:0-1),mps:400". One that has no count is one.
func generic(text string) (map[string]int64, error) {
	named := map[string]int64{}
	count := regexp.MustCompile(`:(\d+[KMGTP]?)$`)
	for item := range strings.SplitSeq(regexp.MustCompile(`\([^)]*\)`).ReplaceAllString(text, ""), ",") {
		name, _, _ := strings.Cut(item, ":")
		if found := count.FindStringSubmatch(item); found != nil {
			units, err := task.ParseSize(found[1])
			if err != nil {
				return nil, err
			}
			named[name] += int64(units)
		} else if name != "" {
			named[name]++
		}
	}
	return named, nil
}
