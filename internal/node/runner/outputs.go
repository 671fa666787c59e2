package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/archive"
	filestore "github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/internal/node/peon/protocol"
	"github.com/tasktier/tasktier/internal/node/relay"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// storePatience is how long an attempt that was told to stop still waits for a store that is away.
const storePatience = 10 * time.Second

// handover is the storing of an ended attempt's outputs. Until it is done the core is not told of the end, so
// the attempt keeps its room, and its peon keeps the record from which the next master would begin again.
type handover struct {
	done  bool
	shown string
	// giveUp ends the retries, but not a transfer that is under way.
	giveUp context.CancelFunc
}

// handOver reports whether the core may be told of an attempt's end, and otherwise sees to what comes first.
func (r *Runner) handOver(a *attempt) bool {
	if a.handover != nil {
		return a.handover.done
	}
	if len(a.Outputs) == 0 || a.run.StartedAt.IsZero() {
		r.oweLogs(a)
		return true
	}
	patience, giveUp := context.WithCancel(r.ctx)
	a.handover = &handover{giveUp: giveUp}
	if a.stop != nil {
		time.AfterFunc(storePatience, giveUp)
	}
	launch := a.Launch
	r.workers.Go(func() {
		defer giveUp()
		defer time.AfterFunc(time.Second, func() { r.showStoring(a, "has ended, and stores its outputs") }).Stop()
		var made collected
		err := relay.Persist(patience, func(err error) { r.showStoring(a, "has ended, and waits to store its outputs: "+err.Error()) }, func() (err error) {
			made, err = r.storeOutputs(&launch)
			return err
		})
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.closed {
			a.noteOutputs(made, err)
			a.handover.done = true
			r.oweLogs(a)
			r.observe(a)
		}
	})
	return false
}

// hurry takes the order to stop an attempt whose command has ended.
func (a *attempt) hurry(s leaf.Stop) {
	if a.stop != nil {
		return
	}
	if a.stop = &s; a.handover != nil {
		time.AfterFunc(storePatience, a.handover.giveUp)
	}
}

func (r *Runner) showStoring(a *attempt, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if message = clipMessage(message); !a.handover.done && !r.closed && message != a.handover.shown {
		a.handover.shown = message
		run := task.Run{PID: a.run.PID, StartedAt: a.run.StartedAt, Message: message}
		r.sink.Observe(leaf.Observation{Attempt: a.Attempt, Phase: leaf.Running, Run: run})
	}
}

func (a *attempt) noteOutputs(made collected, err error) {
	run, note := &a.run, made.note
	switch {
	case err == nil:
		run.Outputs = made.outputs
	case run.State == task.Success && a.stop != nil && errors.Is(err, relay.ErrAway):
		run.State, run.Reason, run.Message = task.Fail, a.stop.Reason, a.stop.Message
	case run.State == task.Success:
		run.State, run.Reason = task.Fail, task.ReasonOutputFailed
	}
	if err != nil {
		note = "its outputs were not stored: " + err.Error()
	}
	if note != "" {
		run.Message = strings.TrimPrefix(run.Message+"; "+clipMessage(note), "; ")
	}
}

// collected is what came of an attempt's outputs. With none that matched, outputs is nil.
type collected struct {
	outputs *task.Outputs
	note    string
}

// storeOutputs packs the outputs straight into a request, so that they need no room on a disk that may be full.
func (r *Runner) storeOutputs(l *leaf.Launch) (made collected, err error) {
	if r.relay == nil || l.Filing.Store == "" {
		return made, errors.New("the task's coordinator has no file store")
	}
	reader, writer := io.Pipe()
	sum, packed := filestore.NewDigester(), make(chan error, 1)
	var totals archive.Totals
	var note string
	go func() {
		var err error
		totals, note, err = r.packOutputs(l, io.MultiWriter(writer, sum))
		_ = writer.CloseWithError(err)
		packed <- err
	}()
	var stored task.Outputs
	body := bufio.NewReader(reader)
	if _, empty := body.Peek(1); empty == nil {
		stored, err = relay.Call[task.Outputs](r.ctx, r.relay, http.MethodPost, l.Filing.Store, "outputs/"+l.Env["TASK_ID"]+"/"+l.Attempt, body)
	}
	_ = reader.Close()
	switch packErr := <-packed; {
	case packErr != nil && !errors.Is(packErr, io.ErrClosedPipe):
		return made, packErr
	case err != nil:
		return made, err
	case sum.Bytes == 0:
		return collected{note: strings.TrimSuffix("no file matched its outputs; "+note, "; ")}, nil
	case stored.Digest != sum.Digest():
		return made, fmt.Errorf("%w: the outputs were damaged on their way", relay.ErrAway)
	}
	stored.Files = totals.Files
	return collected{&stored, note}, nil
}

// packOutputs writes nothing if nothing matches.
func (r *Runner) packOutputs(l *leaf.Launch, to io.Writer) (_ archive.Totals, note string, err error) {
	// The task's user cannot put a link in its directory's place, but may be the daemon's own.
	tasks, err := os.OpenRoot(r.layout.Tasks())
	if err != nil {
		return archive.Totals{}, "", err
	}
	defer tasks.Close()
	root, err := tasks.OpenRoot(l.Attempt)
	if errors.Is(err, fs.ErrNotExist) {
		return archive.Totals{}, "", nil
	} else if err != nil {
		return archive.Totals{}, "", err
	}
	defer root.Close()
	buffered := bufio.NewWriterSize(to, 256<<10)
	packer, unfit, bytes := archive.NewPacker(buffered), 0, int64(0)
	packer.Times = true
	packer.Unfit = func(name, why string) error {
		if unfit++; unfit == 1 {
			note = fmt.Sprintf("%.200q was left out of its outputs: it %s", name, why)
		}
		return nil
	}
	packer.Choose = func(name string, info fs.FileInfo) archive.Choice {
		choice := chooseOutput(l.Outputs, name)
		if choice != archive.Take || !info.Mode().IsRegular() {
			return choice
		}
		// The master may be root, and a hard link could give it another user's file to read.
		if stat := info.Sys().(*syscall.Stat_t); r.account.uid >= 0 && int64(stat.Uid) != r.account.uid && info.Mode()&0o004 == 0 {
			_ = packer.Unfit(name, "is another user's")
			return archive.Leave
		}
		if bytes += info.Size(); bytes > l.Filing.MaxBytes {
			return archive.Leave
		}
		return choice
	}
	if err = packer.Add(root, ".", "."); err == nil && bytes > l.Filing.MaxBytes {
		err = fmt.Errorf("they are %s, and the limit is %s, which is files.max_size", task.Size(bytes), task.Size(l.Filing.MaxBytes))
	}
	if unfit > 1 {
		note += fmt.Sprintf(", and so were %d more", unfit-1)
	}
	if err != nil || packer.Totals.Files == 0 {
		return packer.Totals, note, err
	}
	return packer.Totals, note, errors.Join(packer.Close(), buffered.Flush())
}

// chooseOutput takes what matches a pattern, or is in a folder that does, and enters a folder that may hold a match.
func chooseOutput(patterns []string, name string) archive.Choice {
	switch name {
	case ".":
		return archive.Enter
	case protocol.ResultName:
		return archive.Leave
	}
	choice := archive.Leave
	for _, pattern := range patterns {
		// Each place in the pattern that the steps so far can have led to. So the cost is a product, whatever the pattern.
		parts := slices.DeleteFunc(strings.Split(pattern, "/"), func(part string) bool { return part == "" || part == "." })
		reached := make([]bool, len(parts)+1)
		reached[0] = true
		for step := range strings.SplitSeq(name, "/") {
			reached = advance(parts, reached, step)
		}
		if reached[len(parts)] {
			return archive.Take
		}
		if slices.Contains(reached, true) {
			choice = archive.Enter
		}
	}
	return choice
}

// advance returns the places in a pattern's parts that one more step of a name leads to. Its end keeps all below.
func advance(parts []string, reached []bool, step string) []bool {
	next := make([]bool, len(reached))
	for i, part := range parts {
		matches, _ := path.Match(part, step) // The spec's patterns have been checked.
		switch {
		case !reached[i]:
		case part == "**":
			reached[i+1], next[i] = true, true
		case matches:
			next[i+1] = true
		}
	}
	next[len(parts)] = next[len(parts)] || reached[len(parts)]
	return next
}
