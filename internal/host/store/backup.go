package store

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/hashicorp/raft"
)

// identityKey is the record in which a core keeps the id that its peers know it by.
const identityKey = "id"

// Backup writes every record that was committed before the call: a line of JSON, then an image.
// It holds up no commit. If this replica does not lead it returns ErrNotLeader and writes nothing.
func (r *Raft) Backup(ctx context.Context, w io.Writer) error {
	index, err := r.barrier()
	if err != nil {
		return err
	}
	if err := json.NewEncoder(w).Encode(label{format, r.config.Dir.kind}); err != nil {
		return err
	}
	return writeImage(w, r.until(ctx, index))
}

// Restore fills an empty data directory from a backup, as the only replica of a new group. A backup
// is behind what the daemon's peers have seen, so the daemon will join them as a new member.
func Restore(dir *Dir, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	defer file.Close()
	backup := bufio.NewReader(file)
	var found label
	if line, err := backup.ReadSlice('\n'); err != nil || json.Unmarshal(line, &found) != nil || found.Format < 1 {
		return fmt.Errorf("%s is not a backup: make one with GET /v1/backup", path)
	}
	if err := found.check("the backup "+path, dir.kind); err != nil {
		return err
	}
	return refound(dir, func(d *disk, visit visitor) error {
		if d.last() > 0 {
			return fmt.Errorf("data.dir %s already holds records: move its directory `store` aside first", dir.path)
		}
		if err := readImage(backup, withoutIdentity(visit)); err != nil {
			return fmt.Errorf("cannot restore %s: %w", path, err)
		}
		return nil
	})
}

// Recover makes a stopped replica the only one of a new group, with all that its log holds. Its
// former fellows can join only once they are empty. The daemon keeps its place with its peers,
// unless asNew is set: that is for a replica which they have found to be behind.
func Recover(dir *Dir, asNew bool) error {
	return refound(dir, func(d *disk, visit visitor) error {
		if d.last() == 0 {
			return fmt.Errorf("data.dir %s holds no records: recover a replica that does, or restore a backup", dir.path)
		}
		if asNew {
			visit = withoutIdentity(visit)
		}
		return d.scan(d.last(), visit)
	})
}

func withoutIdentity(visit visitor) visitor {
	return func(key, value []byte) error {
		if string(key) == identityKey {
			return nil
		}
		return visit(key, value)
	}
}

// refound replaces a replica's state by what scan visits, under a new id in a new group, so that no
// former member takes it for the replica that it was. If it is interrupted, run it again with Recover.
func refound(dir *Dir, scan func(*disk, visitor) error) (err error) {
	d, stable, err := openReplica(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stable.Close(), d.log.Close()) }()
	term, err := stable.GetUint64([]byte(keyTerm))
	if err != nil {
		return err
	}
	term = max(term, d.base.Load().Term) + 1
	id := raft.ServerID(newID())
	// The replica records its URL when it starts.
	members := raft.Configuration{Servers: []raft.Server{{ID: id, Address: address(id, "")}}}
	if err := d.snapshot(d.last()+1, term, members, func(visit visitor) error { return scan(d, visit) }); err != nil {
		return err
	}
	if err := stable.Put(map[string]string{keyID: string(id), keyGroup: newID(), keyTerm: strconv.FormatUint(term, 10)}); err != nil {
		return err
	}
	return d.log.DeleteRange(0, d.last())
}
