// Package files owns what a coordinator knows of its stored files: which there are, which teams have
// each, and when one is no longer needed. The bytes are elsewhere. It does no I/O.
package files

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/reject"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

const (
	filePrefix = "file/"
	homeKey    = "filestore"
	// maxPerTeam bounds a team's records, which a limit in bytes does not.
	maxPerTeam = 1_000_000
	// DefaultQuota is teams.T.max_files for a team that does not set it.
	DefaultQuota = 100 << 30
)

// Settings is a coordinator's files.* and their kin. With its zero value there is no store.
type Settings struct {
	Stored   bool
	MaxBytes int64
	// Quotas is teams.T.max_files.
	Quotas map[string]int64
	// Grace is how long a file stays that nothing names.
	Grace time.Duration
	// Logs is as in tier.Filing.
	Logs string
}

// File is one stored file.
type File struct {
	// Object is its name in the store. No name is used twice, so a late removal cannot hit a file that was sent again.
	Object string `json:"object"`
	Bytes  int64  `json:"bytes"`
}

type record struct {
	File
	Claims []*claim `json:"teams"`
}

// claim says that a team has sent or made a file.
type claim struct {
	Team string `json:"team"`
	// used is when the team last sent, asked for or named it. A rebuilt core starts the grace afresh.
	used time.Time
}

func (r *record) claimOf(team string) *claim {
	if i := slices.IndexFunc(r.Claims, func(c *claim) bool { return c.Team == team }); i >= 0 {
		return r.Claims[i]
	}
	return nil
}

// Holding is what one team keeps.
type Holding struct {
	Files int
	Bytes int64
}

// Index is one coordinator's.
type Index struct {
	j        *journal.Journal
	settings *Settings
	home     string
	files    map[string]*record
	objects  map[string]bool
	teams    map[string]Holding
}

// Open loads the index. It reads settings anew each time, so that they can be reloaded in place.
func Open(j *journal.Journal, boot tier.Boot, settings *Settings) (*Index, error) {
	x := &Index{j: j, settings: settings, files: map[string]*record{}, objects: map[string]bool{}, teams: map[string]Holding{}}
	return x, cmp.Or(journal.Load(boot, homeKey, &x.home), journal.Each(boot, filePrefix, func(digest string, r *record) {
		x.files[digest], x.objects[r.Object] = r, true
		for _, c := range r.Claims {
			c.used = j.Now
			x.charge(c.Team, r, 1)
		}
	}))
}

func (x *Index) charge(team string, r *record, n int) {
	if h := x.teams[team]; h.Files+n == 0 {
		delete(x.teams, team)
	} else {
		x.teams[team] = Holding{h.Files + n, h.Bytes + int64(n)*r.Bytes}
	}
}

// Step gives the coordinator its folder in the store, as soon as that can be recorded. The name outlives
// a restore from a backup, as the coordinator's id does not.
func (x *Index) Step() {
	if x.home == "" && x.settings.Stored && x.j.MayWrite(journal.CapableFormat) {
		x.home = x.j.ID
		x.j.Put(homeKey, x.home)
	}
}

// Home returns the coordinator's folder in the store, or an error about field if it can store nothing.
func (x *Index) Home(field string) (string, error) {
	if !x.settings.Stored {
		return "", reject.Field(field, "needs a file store, and this coordinator has replicas; set files.store on each to an s3:// URL, or to a directory that they share")
	}
	return cmp.Or(x.home, x.j.ID), x.j.Require(journal.CapableFormat, field)
}

// Find returns a file that the team has, or that any has if the caller is an admin, and renews its grace.
// Another team's is as unknown as one that was never sent.
func (x *Index) Find(team string, admin bool, digest string) (File, error) {
	if r := x.files[digest]; r != nil {
		c := r.claimOf(team)
		if c == nil && admin {
			c = r.Claims[0]
		}
		if c != nil {
			c.used = x.j.Now
			return r.File, nil
		}
	}
	return File{}, fmt.Errorf("%w: the file %s is unknown; it was never sent by your team, or nothing named it for too long, so send it", task.ErrNotFound, digest)
}

// Check returns an error unless the team may submit this spec.
func (x *Index) Check(team string, admin bool, spec *task.Spec) (err error) {
	switch {
	case len(spec.Files) > 0:
		_, err = x.Home("files")
	case len(spec.Outputs) > 0:
		_, err = x.Home("outputs")
	}
	for i := 0; i < len(spec.Files) && err == nil; i++ {
		if _, unknown := x.Find(team, admin, spec.Files[i].Digest); unknown != nil {
			return reject.Field(fmt.Sprintf("files[%d].digest", i), "your team has no file %s; send it first, with PUT /v1/files/DIGEST or tierctl's --send", spec.Files[i].Digest)
		}
	}
	return err
}

// Filing returns what the attempts of a spec are told of the store.
func (x *Index) Filing(spec *task.Spec, receives bool) (f tier.Filing) {
	if _, err := x.Home(""); err != nil {
		return f
	}
	if f.Store, f.Logs, f.Receive = x.j.ID, x.settings.Logs, receives; receives || len(spec.Files)+len(spec.Outputs) > 0 {
		f.MaxBytes = x.settings.MaxBytes
	}
	return f
}

// Settings returns those in force.
func (x *Index) Settings() Settings { return *x.settings }

// Holding returns what a team keeps.
func (x *Index) Holding(team string) Holding { return x.teams[team] }

// Quota returns the most bytes that a team may keep.
func (x *Index) Quota(team string) int64 { return cmp.Or(x.settings.Quotas[team], DefaultQuota) }

// Full is the error for a team that has no room for another file.
func Full(team string, quota int64) error {
	return fmt.Errorf("%w: the team %s may keep %s, in up to %d files, and has no room for this one; files go when their tasks have left the history, or raise teams.%[2]s.max_files",
		task.ErrOverloaded, team, task.Size(quota), maxPerTeam)
}

// Add records that a team has a file, which is durable. It returns the object that holds the file from
// now on: an earlier one if there is one, unless that is the one named as missing.
func (x *Index) Add(team, digest string, file File, missing string) (object string, err error) {
	r := x.files[digest]
	if r == nil {
		r = &record{File: file}
	}
	c := r.claimOf(team)
	if h := x.teams[team]; c == nil && (h.Bytes+r.Bytes > x.Quota(team) || h.Files >= maxPerTeam) {
		return "", Full(team, x.Quota(team))
	}
	if c == nil || r.Object == missing {
		x.j.Put(filePrefix+digest, r)
	}
	if c == nil {
		c = &claim{Team: team}
		r.Claims = append(r.Claims, c)
		x.charge(team, r, 1)
	}
	if r.Object == missing {
		delete(x.objects, missing)
		r.Object = file.Object
	}
	c.used, x.files[digest], x.objects[r.Object] = x.j.Now, r, true
	return r.Object, nil
}

// Holds reports whether an object of the store holds a file.
func (x *Index) Holds(object string) bool { return x.objects[object] }

// Keep renews the grace of a file that something of the team's names.
func (x *Index) Keep(team, digest string) { _, _ = x.Find(team, true, digest) }

// Empty reports whether there is no file.
func (x *Index) Empty() bool { return len(x.files) == 0 }

// Expire drops the claims whose grace is over, and the files that are left with none. Keep must have been
// called in this turn for all that is named. It reports whether the turn was too short for all of them.
func (x *Index) Expire() (more bool) {
	var due []string
	over := func(c *claim) bool { return x.j.Now.Sub(c.used) > x.settings.Grace }
	for digest, r := range x.files {
		if slices.ContainsFunc(r.Claims, over) {
			due = append(due, digest)
		}
	}
	slices.Sort(due)
	for _, digest := range due {
		if x.j.Full() {
			return true
		}
		r := x.files[digest]
		for _, c := range r.Claims {
			if over(c) {
				x.charge(c.Team, r, -1)
			}
		}
		if r.Claims = slices.DeleteFunc(r.Claims, over); len(r.Claims) > 0 {
			x.j.Put(filePrefix+digest, r)
			continue
		}
		delete(x.files, digest)
		delete(x.objects, r.Object)
		x.j.Delete(filePrefix + digest)
	}
	return false
}

// Received is the outputs of one task of a stage that another follows.
type Received struct {
	Stage  string `json:"stage"`
	Index  int    `json:"index"`
	Digest string `json:"digest"`
}

// ReceivedPage is some of what a task receives. Next, unless zero, is where the rest begins.
type ReceivedPage struct {
	Outputs []Received `json:"outputs"`
	Next    int        `json:"next,omitempty"`
}
