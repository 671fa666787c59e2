// Package pmi owns the server through which a rank of an MPI program finds the others: version 1 of the
// Process Management Interface, as MPICH speaks it on PMI_FD.
//
// Each rank has a server of its own, a process that its peon starts beside it, so no daemon's restart
// touches it. The servers form a tree over TCP, and at each barrier all of them learn every new key.
package pmi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/tasktier/tasktier/tier"
)

const (
	// Argument makes the tiermaster program a server.
	Argument = "serve-pmi"
	// Variable holds the server's Config, as JSON.
	Variable = "TASKTIER_PMI"
	// FD is the descriptor on which a rank and its server each have their end of the connection.
	FD = 3
	// fanOut is how many servers one has below it. Two levels serve a thousand ranks, and three the most.
	fanOut = 32
)

// Config is what one rank's server is told.
type Config struct {
	Rank, Size int
	// Secret is shown by each server to the one above it.
	Secret string
	// Listen is this server's address, if it has any below it, and Parent that of the one above.
	Listen, Parent string
	// Mapping is PMI_process_mapping, unless that would be too long.
	Mapping string
	// UID, unless negative, and GID are who the server becomes.
	UID, GID int
}

// Listens reports whether a rank's server has others below it, and so needs a port.
func Listens(rank, size int) bool { return rank*fanOut+1 < size }

// Configure returns the Config of a rank, but for its user.
func Configure(roster *tier.Roster, rank, size int) Config {
	address := func(of int) string {
		first := 0
		for _, node := range roster.Nodes {
			if first += node.Ranks; of < first && of < len(roster.PMIPorts) {
				return net.JoinHostPort(node.Host, strconv.Itoa(roster.PMIPorts[of]))
			}
		}
		return ""
	}
	c := Config{Rank: rank, Size: size, Secret: roster.Secret, Listen: address(rank), Mapping: mapping(roster.Nodes), UID: -1}
	if rank > 0 {
		c.Parent = address((rank - 1) / fanOut)
	}
	return c
}

// mapping says which ranks share a node, in runs of (first node, nodes, ranks on each). Without it a
// library compares host names.
func mapping(nodes []tier.RosterNode) string {
	var text strings.Builder
	for first, end := 0, 0; first < len(nodes); first = end {
		for end < len(nodes) && nodes[end].Ranks == nodes[first].Ranks {
			end++
		}
		fmt.Fprintf(&text, ",(%d,%d,%d)", first, end-first, nodes[first].Ranks)
	}
	if whole := "(vector" + text.String() + ")"; len(whole) < maxValue {
		return whole
	}
	return ""
}

// Main is the whole of a server's process. Its peon takes an exit code for the rank's own, and ends the
// rank. So a server that is merely done does not exit, but dies by a signal.
func Main() int {
	// A rank that is asked to end may yet need its server. That goes when the rank hangs up.
	signal.Ignore(syscall.SIGTERM)
	err := serveInherited()
	if abort, aborted := errors.AsType[Abort](err); aborted {
		return abort.Code
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tasktier: PMI:", err)
		return 1
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func serveInherited() error {
	var c Config
	if err := json.Unmarshal([]byte(os.Getenv(Variable)), &c); err != nil {
		return fmt.Errorf("%s is started by a peon, which sets %s: %w", Argument, Variable, err)
	}
	if c.UID >= 0 {
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(c.GID), syscall.Setuid(c.UID)); err != nil {
			return fmt.Errorf("become node.user: %w", err)
		}
	}
	return Serve(c, os.NewFile(FD, "PMI_FD"))
}
