// Command bench owns the measurements of docs/performance.md. Each is taken beside what it is
// compared with, in one run, and every task that it counts is checked to have succeeded.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/daemon"
)

const (
	slots = 16
	// rowLimit ends a row that hangs, even on a machine that is very busy.
	rowLimit = 25 * time.Minute
)

// bench is one run.
type bench struct {
	bin, scripts string
	// forkless is the program of nodes that fork nothing.
	forkless string
	// hq, if set, is the program of HyperQueue.
	hq     string
	peers  []string
	rounds int
	// divisor shrinks every load.
	divisor int
	// only, if set, is in the name of each hostile load that is to run.
	only string
	report
	// floor is the rate of xargs, once a row has measured it.
	floor float64
}

type row struct {
	name    string
	measure func(*bench, context.Context) error
}

var rows = []row{
	{"rate", (*bench).rate}, {"latency", (*bench).latency}, {"busy", (*bench).busy}, {"preempt", (*bench).preempt},
	{"memory", (*bench).memory}, {"control", (*bench).control}, {"fleet", (*bench).fleet}, {"queue", (*bench).queue},
	{"spread", (*bench).spread}, {"cached", (*bench).cached},
	{"release", (*bench).release}, {"syncs", (*bench).syncs}, {"failover", (*bench).failover},
	{"container", (*bench).container}, {"scale", (*bench).scale}, {"soak", (*bench).soak}, {"hostile", (*bench).hostile},
	{"records", (*bench).recordAgainstRelease}, {"record", (*bench).record},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == forklessCommand {
		os.Exit(daemon.Main(config.TierMaster, os.Args[2:], daemon.Options{NewRunner: newForkless}))
	}
	log.SetFlags(log.Ltime)
	if len(os.Args) == 3 && os.Args[1] == nestCommand {
		if err := nest(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	b := &bench{forkless: "/proc/self/exe"}
	flag.StringVar(&b.bin, "bin", "bin", "the `directory` of the daemons")
	flag.StringVar(&b.scripts, "scripts", "bench/peers", "the `directory` of the peers' scripts")
	flag.IntVar(&b.rounds, "rounds", 3, "how many measurements each median is taken from")
	flag.IntVar(&b.divisor, "shrink", 1, "divide every load by `N`")
	flag.StringVar(&b.only, "load", "", "of the hostile loads, run those whose name has this `text`")
	flag.StringVar(&b.hq, "hq", "", "the `path` of HyperQueue's hq program, to measure beside the other peers")
	quick := flag.Bool("quick", false, "only show that the benchmarks work: -rounds 1 -shrink 100")
	rowList := flag.String("rows", strings.Join(names, ","), "the rows to measure")
	peerList := flag.String("peers", strings.Join(peerNames, ","), "the peers to measure, which need root; may be empty")
	plot := flag.String("plot", "", "write a plot of the rates to this SVG `file`")
	flag.Parse()
	if *quick {
		b.rounds, b.divisor = 1, 100
	}
	if flag.NArg() > 0 || b.rounds < 1 || b.divisor < 1 {
		return errors.New("-rounds and -shrink must be at least 1, and there are no arguments but flags; see -help")
	}
	chosen, rowErr := choose("-rows", *rowList, names)
	peers, peerErr := choose("-peers", *peerList, peerNames)
	bin, binErr := filepath.Abs(b.bin)
	if err := errors.Join(rowErr, peerErr, binErr); err != nil {
		return err
	}
	if b.peers, b.bin = peers, bin; b.hq != "" {
		b.peers = append(b.peers, hyperQueue)
	}

	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer release()
	err := b.measure(ctx, chosen)
	if *plot != "" {
		err = errors.Join(err, writePlot(*plot, b.bars))
	}
	return err
}

func choose(flagName, list string, known []string) ([]string, error) {
	chosen := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has no %q; choose from %s", flagName, name, strings.Join(known, ","))
		}
	}
	return chosen, nil
}

// measure goes on after a row that fails, and prints what the others found.
func (b *bench) measure(ctx context.Context, chosen []string) (failures error) {
	began, load := time.Now(), loadAverage()
	for _, r := range rows {
		if !slices.Contains(chosen, r.name) || ctx.Err() != nil {
			continue
		}
		log.Print(r.name)
		limited, cancel := context.WithTimeout(ctx, rowLimit)
		if err := r.measure(b, limited); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		cancel()
		debug.FreeOSMemory()
	}
	b.print(os.Stdout, b.divisor == 1 && b.rounds >= 3)
	fmt.Printf("\n%s. Rounds: %d. Took %s, from a load average of %s.\n", machine(), b.rounds, time.Since(began).Round(time.Second), load)
	return errors.Join(failures, ctx.Err())
}

// size returns a load as shrunk, but no less than least.
func (b *bench) size(full, least int) int { return max(full/b.divisor, least) }
