package store

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tasktier/tasktier/tier"
)

// offline stops the replica and lends its directory.
func (h *host) offline(use func(*Dir)) {
	h.kill()
	dir := must(OpenDir(h.path, tier.Branch))
	defer dir.Close()
	use(dir)
}

func (g *group) backup() []byte {
	var backup bytes.Buffer
	check(g.asLeader(func(h *host) error { return h.Backup(g.t.Context(), &backup) }))
	return backup.Bytes()
}

func restore(t *testing.T, dir *Dir, backup []byte) error {
	path := filepath.Join(t.TempDir(), "backup")
	check(os.WriteFile(path, backup, 0o600))
	return Restore(dir, path)
}

func TestRestoreDropsTheIdentityAndTheOthersJoin(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	g.commit(put(identityKey, "me"))
	backup := g.backup()
	if err := g.followers()[0].Backup(t.Context(), io.Discard); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a follower's Backup returned %v", err)
	}
	g.commit(put("later", "2"))
	g.hosts[1].offline(func(dir *Dir) { refused(t, restore(t, dir, backup), "already holds records") })
	for _, h := range g.hosts {
		h.wipe()
	}
	g.hosts[1].offline(func(dir *Dir) { check(restore(t, dir, backup)) })
	for _, h := range g.hosts {
		h.start()
	}
	g.settle(3)
	g.hosts[1].kill()
	g.expect(first)
}

func TestBadBackupRestoresNothing(t *testing.T) {
	t.Parallel()
	backup := startGroup(t, 1).backup()
	flipped := slices.Clone(backup)
	flipped[len(flipped)-blockHeader-1] ^= 1
	newGroup(t, 1, false).hosts[0].offline(func(dir *Dir) {
		for want, bad := range map[string][]byte{
			"is not a backup":    []byte(`{"title": "Unauthorized"}` + "\n"),
			"has format 2":       bytes.Replace(backup, []byte(`"format":1`), []byte(`"format":2`), 1),
			`kind "coordinator"`: bytes.Replace(backup, []byte("branch"), []byte("coordinator"), 1),
			"cut short":          backup[:len(backup)-blockHeader],
			"fails its checksum": flipped,
		} {
			refused(t, restore(t, dir, bad), want)
			refused(t, Recover(dir, false), "holds no records")
		}
		check(restore(t, dir, backup))
	})
}

func TestRecoveredReplicaShunsItsFormerFellows(t *testing.T) {
	t.Parallel()
	g := startGroup(t, 3)
	g.commit(put(identityKey, "me"))
	survivor, _ := g.lead()
	survivor.offline(func(dir *Dir) { check(Recover(dir, false)) })
	g.commit(put("theirs", "2"))
	survivor.start()
	survivor.greetAll("")
	expect(t, lead(t, survivor), map[string]string{"a": "1", identityKey: "me"})
	if len(survivor.Replicas()) != 1 {
		t.Errorf("the members are %v", survivor.Replicas())
	}
	survivor.offline(func(dir *Dir) { check(Recover(dir, true)) })
	survivor.start()
	expect(t, lead(t, survivor), first)
}
