package runner

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"strconv"

	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/pmi"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
	"github.com/tasktier/tasktier/tier/leaf"
)

// hold keeps a prepared rank from starting, if it has no roster yet, and reports whether it did.
func (r *Runner) hold(a *attempt) bool {
	if a.Rank == nil || a.Rank.Roster != nil {
		return false
	}
	hold := &tier.Hold{Host: r.config.Host}
	var wanted []*int
	if a.Rank.Index == 0 {
		wanted, hold.Secret = append(wanted, &hold.Port), rand.Text()
	}
	if a.Rank.MPI && pmi.Listens(a.Rank.Index, a.Rank.Size) {
		wanted = append(wanted, &hold.PMIPort)
	}
	var err error
	if a.rankPorts, err = r.findPorts(len(wanted)); err != nil {
		r.decline(a, leaf.Refused, task.ReasonInsufficientResources, err.Error())
		return true
	}
	for i, port := range a.rankPorts {
		*wanted[i] = port.number
	}
	a.phase, a.run, a.hold = leaf.Held, task.Run{}, hold
	r.observe(a)
	return true
}

// Start implements runner.Holder.
func (r *Runner) Start(s leaf.Start) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.attempts[s.Attempt]
	if a == nil || r.closed || a.Rank == nil || a.Rank.Roster != nil {
		return
	}
	if a.Rank, a.Env, a.Lease = s.Rank, s.Env, s.Lease; a.phase == leaf.Held {
		a.phase = 0
		r.enqueue(a)
	}
}

// peers returns the contents of TASK_PEERS, or nil for an attempt that is no rank.
func (a *attempt) peers() (lines []byte) {
	if a.Rank != nil && a.Rank.Roster != nil {
		for _, node := range a.Rank.Roster.Nodes {
			lines = append(lines, bytes.Repeat([]byte(node.Host+"\n"), min(max(node.Ranks, 0), a.Rank.Size))...)
		}
	}
	return lines
}

// addPMI gives a rank of an MPI program its server.
func (r *Runner) addPMI(a *attempt, m *protocol.Launch) {
	if a.Rank == nil || a.Rank.Roster == nil || !a.Rank.MPI {
		return
	}
	config := pmi.Configure(a.Rank.Roster, a.Rank.Index, a.Rank.Size)
	config.UID, config.GID = int(r.account.uid), int(r.account.gid)
	encoded, _ := json.Marshal(config) // It holds only numbers and strings.
	self, _ := os.Executable()         // Without it the peon fails to start the server, and says so.
	m.Companion = []string{self, pmi.Argument}
	m.CompanionEnv = []string{pmi.Variable + "=" + string(encoded), "GOMAXPROCS=1"}
	m.Env = append(m.Env, "PMI_FD="+strconv.Itoa(pmi.FD), "PMI_RANK="+strconv.Itoa(config.Rank), "PMI_SIZE="+strconv.Itoa(config.Size))
}
