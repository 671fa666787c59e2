package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/cli/parcel"
	"github.com/tasktier/tasktier/internal/cli/taskfile"
	"github.com/tasktier/tasktier/task"
)

// fileFlags is the flags of run for what goes to a task, and what comes back.
type fileFlags struct {
	send, fetch []string
	setup, to   string
}

func (f *fileFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.send, "send", nil, "put this file, or the contents of this folder, in the task's directory; a `PATH`\n"+
		"that .gitignore or .tasktierignore names is left out of a folder (repeatable)")
	flags.StringVar(&f.setup, "setup", "", "a shell `LINE` that each node runs once, among the sent files; what it leaves in\n"+
		"$TASK_SETUP is there for every task")
	flags.StringArrayVar(&f.fetch, "fetch", nil, "bring back the files that match this `GLOB`, such as 'plots/**' (repeatable)")
	flags.StringVar(&f.to, "to", ".", "the `FOLDER` for what --fetch brings back; an array's goes in FOLDER/INDEX")
}

// applyFiles gives a spec what the flags ask for, and sends its files.
func (a *app) applyFiles(ctx context.Context, flags *pflag.FlagSet, o runOptions, spec *task.Spec) error {
	f := o.files
	switch {
	case flags.Changed("to") && len(f.fetch) == 0:
		return misusef("--to says where the files of --fetch go, so it needs that flag")
	case flags.Changed("to") && o.detach:
		return misusef("--detach waits for no outputs; fetch them later, with: tierctl fetch ID --to %s", shellWords(f.to))
	case flags.Changed("setup") && f.setup == "":
		return misusef("--setup: the line is empty")
	}
	if err := (&task.Spec{Command: []string{"true"}, Outputs: f.fetch}).Validate(); err != nil {
		return misuse{ofFlag("--fetch", err)}
	}
	if spec.Outputs = f.fetch; f.setup != "" {
		spec.Setup = []string{"sh", "-c", f.setup}
	}
	var results fs.FileInfo
	if len(f.fetch) > 0 && !o.detach {
		// Made now, so that a folder which cannot be is found before the work is done.
		if err := os.MkdirAll(f.to, 0o777); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		results, _ = os.Stat(f.to) // Without it nothing is left out.
	}
	if len(f.send) == 0 {
		return nil
	}
	spec.Dir = o.spec.spec.Dir // A relative one is among the sent files, and not on this machine.
	c, err := a.target.connect(briefly)
	for i := 0; i < len(f.send) && err == nil; i++ {
		var file task.File
		if file, err = a.sendPath(ctx, c, &parcel.Parcel{Path: f.send[i], Except: results}); err != nil {
			err = fmt.Errorf("--send %s: %w", f.send[i], err)
		}
		spec.Files = append(spec.Files, file)
	}
	return err
}

// sendPath stores a parcel, unless the team has it. With no client it only finds the digest.
func (a *app) sendPath(ctx context.Context, c *client.Client, p *parcel.Parcel) (task.File, error) {
	defer a.screen.show()
	file := task.File{Path: ".", Unpack: true}
	if c == nil {
		sum := sha256.New()
		err := p.Write(sum)
		file.Digest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
		return file, err
	}
	var size int64
	var sent bool
	var err error
	file.Digest, err = c.PutFile(ctx, func(w io.Writer) error {
		m := &meter{Writer: w, shown: time.Now()}
		m.show = func() { a.screen.show(fmt.Sprintf("reading %s: %s", p.Path, task.Size(m.bytes))) }
		if sent = size > 0; sent {
			m.show = func() {
				a.screen.show(fmt.Sprintf("sending %s: %s of %s (%d%%)", p.Path, task.Size(m.bytes), task.Size(size), 100*m.bytes/size))
			}
		}
		err := p.Write(m)
		size = max(size, m.bytes)
		return err
	})
	switch {
	case errors.Is(err, task.ErrNotFound):
		return file, errors.New("only a coordinator of this release stores files, and this daemon is not one; point --url at one")
	case err != nil:
		return file, err
	case p.Totals.Files == 0:
		a.screen.note("warning: %s has no file that is not ignored", p.Path)
	case sent:
		a.screen.note("sent %s: %s, %s", p.Path, plural(p.Totals.Files, "file"), task.Size(p.Totals.Bytes))
	}
	if p.Excepted && sent {
		a.screen.note("%s is left out of it, since --to names that folder", p.Except.Name())
	}
	return file, nil
}

// meter counts what is written, and now and then has that shown.
type meter struct {
	io.Writer
	bytes int64
	shown time.Time
	show  func()
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.Writer.Write(p)
	if m.bytes += int64(n); time.Since(m.shown) > 100*time.Millisecond {
		m.shown = time.Now()
		m.show()
	}
	return n, err
}

// sendNamed turns each "send" of a file's documents into "files". With no client it sends nothing.
func (a *app) sendNamed(ctx context.Context, c *client.Client, file string, documents []taskfile.Document) error {
	stored := map[string]task.File{}
	for _, document := range documents {
		for _, send := range document.Sends {
			path := send.Path
			if path != "" && !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(file), path)
			}
			if _, done := stored[path]; !done {
				var err error
				if stored[path], err = a.sendPath(ctx, c, &parcel.Parcel{Path: path}); err != nil {
					return fmt.Errorf("%s:%d: send %s: %w", file, send.Line, path, err)
				}
			}
			send.Spec.Files = append(send.Spec.Files, stored[path])
		}
	}
	return nil
}
