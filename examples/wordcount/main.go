// Wordcount counts the words of files with a map-reduce job. It plans the reduce stage only once
// the map stage has said how much there is to reduce.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

var (
	target = flag.Int64("target", 1<<20, "bytes of input for each map task")
	words  = flag.Int("words", 10_000, "entries of map output for each reduce task")
	top    = flag.Uint("top", 10, "how many words to print")
	role   = flag.String("role", "driver", "driver, or for the job's own tasks map or reduce")
	shared = flag.String("shared", "", "for map tasks, the directory to write to")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	run := map[string]func() error{"driver": drive, "map": mapFiles, "reduce": reduce}[*role]
	if run == nil {
		log.Fatalf("-role %q is not driver, map or reduce", *role)
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func drive() error {
	if flag.NArg() == 0 || *target < 1 || *words < 1 {
		return errors.New("usage: wordcount [-target BYTES] [-words N] [-top N] FILE...; BYTES and -words are at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c, err := client.New(client.Config{URLs: strings.Split(os.Getenv("TASKTIER_URL"), ","), Token: os.Getenv("TASKTIER_TOKEN")})
	if err != nil {
		return fmt.Errorf("set TASKTIER_URL and TASKTIER_TOKEN as tierctl dev prints them: %w", err)
	}
	inputs, err := describe(flag.Args())
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "wordcount-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	job, err := c.SubmitJob(ctx, task.Job{Open: true, Stages: []task.Stage{{
		Name: "map", Task: task.Spec{Command: []string{self, "-role=map", "-shared=" + dir}},
		Inputs: inputs, TargetBytes: task.Size(*target), Sealed: true,
	}}})
	if err != nil {
		return err
	}
	// This does nothing to a job that has ended, and leaves no task of one that has not.
	defer func() { _, _ = c.CancelJob(context.Background(), job.ID) }()
	entries, err := awaitMaps(ctx, c, job.ID)
	if err != nil {
		return err
	}
	reducers := (entries + *words - 1) / *words
	log.Printf("%s: the map stage wrote %d entries, so the reduce stage gets %d tasks", job.ID, entries, reducers)
	_, err = c.PutStage(ctx, job.ID, task.Stage{
		Name: "reduce", Task: task.Spec{Command: []string{self, "-role=reduce"}},
		After: []string{"map"}, Count: &reducers, Upstream: true,
	})
	if err != nil {
		return err
	}
	if _, err := c.CloseJob(ctx, job.ID); err != nil {
		return err
	}
	if job, err := c.WaitJob(ctx, job.ID); err != nil || job.State != task.Success {
		return cmp.Or(err, errors.New(job.Message))
	}
	return printTop(ctx, c, job.ID, reducers)
}

func describe(files []string) (inputs []task.Input, err error) {
	for _, file := range files {
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, task.Input{Name: file, Bytes: task.Size(info.Size())})
	}
	return inputs, nil
}

// awaitMaps returns how many entries the map stage wrote, once it has succeeded.
func awaitMaps(ctx context.Context, c *client.Client, id string) (entries int, err error) {
	var stage task.StageStatus
	for stage.State != task.Success {
		job, err := c.PollJob(ctx, id, 100*time.Millisecond)
		if err != nil {
			return 0, err
		}
		if stage = job.Stages[0]; stage.State == task.Fail {
			return 0, errors.New(stage.Message)
		}
	}
	for i := range stage.Counts.Success {
		status, err := c.Task(ctx, fmt.Sprintf("%s.map.%d", id, i))
		if err != nil {
			return 0, err
		}
		var result mapResult
		if err := json.Unmarshal(status.Result, &result); err != nil {
			return 0, err
		}
		entries += result.Entries
	}
	return entries, nil
}

// printTop gathers the reduce tasks' output. No two of them have the same word.
func printTop(ctx context.Context, c *client.Client, id string, reducers int) error {
	total := counts{}
	for i := range reducers {
		var output strings.Builder
		if err := c.Logs(ctx, fmt.Sprintf("%s.reduce.%d", id, i), client.LogOptions{}, &output); err != nil {
			return err
		}
		if err := json.Unmarshal([]byte(output.String()), &total); err != nil {
			return err
		}
	}
	ranked := slices.SortedFunc(maps.Keys(total), func(a, b string) int { return cmp.Or(total[b]-total[a], cmp.Compare(a, b)) })
	for _, word := range ranked[:min(*top, uint(len(ranked)))] {
		fmt.Println(total[word], word)
	}
	return nil
}
