package sim

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
)

// billLabel is the label that simulated coordinators keep usage by. A storm gives each submission its own.
const billLabel = "submission"

// bill adds up what the machines ran, by their own clocks, for each task, job or service.
type bill map[string]*ran

type ran struct {
	processes   int64
	coreSeconds float64
}

// Started implements Watcher.
func (bill) Started(*Process) {}

// Ended implements Watcher.
func (b bill) Ended(p *Process) {
	id, _, _ := strings.Cut(p.Task(), ".")
	if b[id] == nil {
		b[id] = &ran{}
	}
	b[id].processes++
	b[id].coreSeconds += float64(p.Resources.MilliCPU) / 1000 * p.Run.FinishedAt.Sub(p.Run.StartedAt).Seconds()
}

// checkUsage holds each coordinator's usage to what the machines ran. Only an attempt whose end was
// lost with its node may be an estimate, and that is out by no more than the faults last and the
// wait to give it up.
func (s *Storm) checkUsage() {
	charged := map[string]task.Usage{}
	for _, d := range s.coordinators {
		lines, err := d.Coordinator().Usage(time.Time{}, time.Time{}).Report([]string{"label:" + billLabel})
		if err != nil {
			s.Violate("%s has no usage: %v", d.Peer.Name, err)
		}
		for _, line := range lines {
			charged[line.Labels[billLabel]] = line
		}
	}
	for _, sub := range slices.Concat(s.services, s.submissions) {
		if sub.at.Coordinator() == nil {
			continue
		}
		line, truth := charged[sub.id], s.bill[sub.id]
		if truth == nil {
			truth = &ran{}
		}
		const mostCores = 3
		margin := truth.coreSeconds/100 + 1e-5 + float64(line.Estimated)*mostCores*(stormLength+calmAfter+s.LostAfter+s.ForgetAfter).Seconds()
		// A launch that fails, or is ended while it prepares or holds, is an attempt with no process.
		counted := line.Attempts == truth.processes || (line.Attempts > truth.processes && (!s.Mild || sub.prepares()))
		if !counted || math.Abs(line.Seconds["cpu"]-truth.coreSeconds) > margin || (s.Mild && line.Estimated > 0) {
			s.Violate("%s ran %d processes for %.3f core-seconds, and its usage is %+v", sub.id, truth.processes, truth.coreSeconds, line)
		}
		s.Tally.Ran, s.Tally.Charged = s.Tally.Ran+truth.coreSeconds, s.Tally.Charged+line.Seconds["cpu"]
	}
}

// prepares reports whether any of its attempts has room before it has a process.
func (sub *submission) prepares() bool {
	if sub.job == nil {
		return sub.spec.Setup != nil
	}
	return slices.ContainsFunc(sub.job.Stages, func(stage task.Stage) bool { return stage.Gang != nil || stage.Task.Setup != nil })
}

// labelForBill has a submission's usage kept apart.
func (sub *submission) labelForBill() {
	labels := map[string]string{billLabel: sub.id}
	if sub.job == nil {
		sub.spec.Labels = labels
		return
	}
	for i := range sub.job.Stages {
		sub.job.Stages[i].Task.Labels = labels
	}
}
