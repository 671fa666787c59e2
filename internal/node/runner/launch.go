package runner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/task"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (r *Runner) launchMessage(a *attempt) *protocol.Launch {
	m := &protocol.Launch{
		Attempt: a.Attempt, Command: a.Command, Dir: a.Dir,
		MilliCPU: a.Resources.MilliCPU, Memory: a.Resources.Memory,
		TimeoutNS: int64(a.Timeout), GraceNS: int64(a.KillGrace), LeaseNS: onBootClock(a.Lease),
		Input: inputOf(a.Stdin, a.TTY), Env: make([]string, 0, len(a.Env)+6),
	}
	dir := r.layout.Task(a.Attempt)
	m.Env = append(m.Env, "TASK_DIR="+dir, "TASK_RESULT="+dir+"/"+protocol.ResultName)
	input := func(variable, suffix string, contents []byte) {
		if contents != nil {
			m.Env = append(m.Env, variable+"="+r.layout.File(a.Attempt, suffix))
			m.Files = append(m.Files, suffix, string(contents))
		}
	}
	input("TASK_INPUTS", protocol.Inputs, a.Inputs)
	input("TASK_UPSTREAM", protocol.Upstream, a.Upstream)
	input("TASK_PEERS", protocol.Peers, a.peers())
	r.addPMI(a, m)
	for i, port := range a.ports {
		m.Env = append(m.Env, "TASK_PORT_"+task.Variable(a.Ports[i])+"="+strconv.Itoa(port.number))
		m.Ports = append(m.Ports, int64(port.number))
	}
	if p := a.preparation; p != nil {
		if m.Env = append(m.Env, p.env...); p.staged {
			m.Staged = 1
		}
	}
	ours := m.Env
	for name, value := range a.Env {
		variable := name + "=" + value
		if !slices.ContainsFunc(ours, func(own string) bool { return strings.HasPrefix(own, variable[:len(name)+1]) }) {
			m.Env = append(m.Env, variable)
		}
	}
	if a.preparation != nil && a.preparation.container != nil {
		r.contain(m, a)
		return m
	}
	if _, set := a.Env["PATH"]; !set {
		m.Env = append(m.Env, "PATH="+defaultPath)
	}
	if _, set := a.Env["HOME"]; !set {
		m.Env = append(m.Env, "HOME="+cmp.Or(r.account.home, dir))
	}
	return m
}

// finalRun puts the record of an attempt that has ended into a user's terms.
func finalRun(record *protocol.Record, memoryLimit int64) task.Run {
	run := task.Run{
		State: task.Fail, Reason: task.Reason(record.Reason), Message: record.Message,
		PID: int(record.PID), Signal: int(record.Signal),
		StartedAt: unixTime(record.StartedNS), FinishedAt: unixTime(record.FinishedNS),
		CPUTimeMS: record.CPUTimeMS, PeakRSSBytes: record.PeakRSSBytes, ImageDigest: record.ImageDigest,
	}
	if record.ExitCode >= 0 {
		run.ExitCode = new(int(record.ExitCode))
	}
	switch {
	case run.Reason == task.ReasonOutOfMemory && memoryLimit == 0:
		run.Message = "killed because the node ran out of memory"
	case run.Reason == task.ReasonOutOfMemory:
		run.Message = fmt.Sprintf("killed at its memory limit of %s; ask for more in resources.memory", task.Size(memoryLimit))
	case run.Reason != "":
	case record.ExitCode == 0:
		run.State = task.Success
	case record.ExitCode > 0:
		run.Reason, run.Message = task.ReasonExitCode, fmt.Sprintf("exited with %d", record.ExitCode)
	default:
		name := cmp.Or(unix.SignalName(syscall.Signal(record.Signal)), fmt.Sprint("signal ", record.Signal))
		run.Reason, run.Message = task.ReasonSignal, "killed by "+name
	}
	var complaint string
	run.Result, complaint = parseResult(record.Result)
	parts := slices.DeleteFunc([]string{run.Message, record.Note, complaint}, func(part string) bool { return part == "" })
	run.Message = strings.ToValidUTF8(strings.Join(parts, "; "), "?")
	return run
}

func parseResult(text string) (result json.RawMessage, complaint string) {
	if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); text == "" {
		return nil, ""
	}
	if !utf8.ValidString(text) {
		return nil, "TASK_RESULT was ignored: it is not UTF-8"
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return nil, "TASK_RESULT was ignored: it is not JSON: " + err.Error()
	}
	return compact.Bytes(), ""
}

func unixTime(ns int64) time.Time {
	if ns == 0 {
		return time.Time{}
	}
	return time.Unix(0, ns).UTC()
}
