package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	hyperQueue = "hyperqueue"
	slurm      = "slurm"
	nomad      = "nomad"
)

// peerNames are those that bench/peers/install.sh can install.
var peerNames = []string{slurm, nomad}

func (b *bench) has(peer string) bool { return slices.Contains(b.peers, peer) }

// askPeer has a peer's script start it afresh and measure it. The script fails unless every task
// succeeded, and otherwise prints a number a line.
func (b *bench) askPeer(ctx context.Context, peer, measure string, n int) (samples, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(b.scripts, "sandbox.sh"), peer, measure, strconv.Itoa(n), strconv.Itoa(slots))
	cmd.Env = append(os.Environ(), "BENCH_HQ="+b.hq)
	var said bytes.Buffer
	cmd.Stderr, cmd.Cancel = &said, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", peer, measure, err, &said)
	}
	var found samples
	for _, word := range strings.Fields(string(out)) {
		x, err := strconv.ParseFloat(word, 64)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", peer, measure, err)
		}
		found.add(x)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s %s printed nothing: %s", peer, measure, &said)
	}
	return found, nil
}

// xargs times n runs of a command, with no manager at all, and returns their CPU time too.
func xargs(ctx context.Context, n int, command []string) (took, cpu time.Duration, err error) {
	// With -I the command is given no argument, so it is the same as a task's.
	cmd := exec.CommandContext(ctx, "xargs", append([]string{"-P", strconv.Itoa(slots), "-I", "{}"}, command...)...)
	cmd.Stdin, cmd.Env = strings.NewReader(strings.Repeat("x\n", n)), []string{}
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, 0, fmt.Errorf("xargs: %w", err)
	}
	return time.Since(began), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}
