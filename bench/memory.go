package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/tasktier/tasktier/task"
)

const peons = 50

func (b *bench) memory(ctx context.Context) error {
	// PSS splits a page among all that map it, and a node master on a real machine has no branches
	// beside it to share its executable with. So it runs from a copy.
	dir, err := os.MkdirTemp("", "tasktier-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, os.DirFS(b.bin)); err != nil {
		return err
	}
	var master, anonymous, peon, agents samples
	for range b.rounds {
		err := b.withTree(ctx, layout{slots: peons, nodeProgram: filepath.Join(dir, "tiermaster")}, func(ctx context.Context, t *tree) error {
			if err := pause(ctx, time.Second); err != nil {
				return err
			}
			idle, idleErr := memoryOf(t.first(nodeLevel).pid, "Pss")
			own, ownErr := memoryOf(t.first(nodeLevel).pid, "Anonymous")
			each, err := t.peonMemory(ctx)
			master.add(idle / mib)
			anonymous.add(own / mib)
			peon.add(each / mib)
			return errors.Join(idleErr, ownErr, err)
		})
		if err != nil {
			return err
		}
		if b.has(nomad) {
			pss, err := b.askPeer(ctx, nomad, "memory", 0)
			if err != nil {
				return err
			}
			agents.add(pss[0] / mib)
		}
	}
	b.add("A peon's PSS, with 50 running", peon.median(), " MiB", atMost(1.2), "%v", peon)
	if b.has(nomad) {
		b.add("An idle node master's PSS against Nomad's two agents'", master.median()/agents.median(), "×", atMost(0.2),
			"%v MiB, of which %s is anonymous, against %v", master, number(anonymous.median()), agents)
	} else {
		b.add("An idle node master's PSS", master.median(), " MiB", goal{}, "%v, of which %s is anonymous", master, number(anonymous.median()))
	}
	return nil
}

// peonMemory fills the tree, and returns the mean PSS of its tasks' parents.
func (t *tree) peonMemory(ctx context.Context) (float64, error) {
	full, err := t.fill(ctx, peons, 0)
	if err == nil {
		err = full()
	}
	if err != nil {
		return 0, err
	}
	var pids []int
	if err := t.each(ctx, task.Running, func(s task.Status) { pids = append(pids, s.PID) }); err != nil {
		return 0, err
	}
	total := 0.0
	for _, pid := range pids {
		p, err := readProcess(pid)
		if err != nil {
			return 0, err
		}
		pss, err := memoryOf(p.parent, "Pss")
		if err != nil {
			return 0, err
		}
		total += pss
	}
	return total / float64(len(pids)), nil
}
