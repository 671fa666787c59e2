package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tasktier/tasktier/tier"
)

func (b *bench) fleet(ctx context.Context) error {
	l := layout{zones: 10, nodes: b.size(100, 1), embedded: true}
	nodes, window := l.zones*l.nodes, time.Duration(b.size(5000, 100))*time.Millisecond
	began := time.Now()
	return b.withTree(ctx, l, func(ctx context.Context, t *tree) error {
		converged := time.Since(began)
		if _, err := t.runArray(ctx, nodes, nothing); err != nil {
			return err
		}
		// News of the joins is still going round.
		if err := pause(ctx, 2*window); err != nil {
			return err
		}
		var cores samples
		for range b.rounds {
			before, from := ownCPU(), time.Now()
			if err := pause(ctx, window); err != nil {
				return err
			}
			cores.add((ownCPU() - before).Seconds() / time.Since(from).Seconds())
		}
		whole, err := t.Tree(ctx, 0)
		if err != nil {
			return err
		}
		if active := activeNodes(whole); active != nodes {
			return fmt.Errorf("only %d of %d nodes are still active", active, nodes)
		}
		b.add(count(nodes)+" nodes in one process: CPU when idle", cores.median(), " cores", atMost(0.25),
			"%v; all had started and joined after %s s", cores, number(converged.Seconds()))
		return nil
	})
}

func activeNodes(t tier.Tree) (n int) {
	if t.Kind == tier.Node && t.State == tier.Active {
		return 1
	}
	for _, child := range t.Children {
		n += activeNodes(child)
	}
	return n
}
