package runner

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// account is who tasks run as.
type account struct {
	// uid is -1 for the daemon's own user.
	uid, gid int64
	groups   []int64
	// home is empty if the user has none.
	home string
}

func findAccount(name string) (account, error) {
	a := account{uid: -1}
	if name == "" {
		if own, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
			a.home = ifDir(own.HomeDir)
		}
		return a, nil
	}
	found, err := user.Lookup(name)
	if _, notNumber := strconv.ParseUint(name, 10, 31); err != nil && notNumber == nil {
		if found, err = user.LookupId(name); err != nil {
			found, err = &user.User{Uid: name, Gid: name}, nil
		}
	}
	if err != nil {
		return a, fmt.Errorf("node.user: %w; give a name in /etc/passwd, or a number", err)
	}
	if a.home = ifDir(found.HomeDir); found.Uid == strconv.Itoa(os.Geteuid()) {
		return a, nil
	}
	if os.Geteuid() != 0 {
		return a, fmt.Errorf("node.user: only root can run tasks as %s; start the daemon as root, or leave node.user out", name)
	}
	groups, _ := found.GroupIds() // a bare number has none
	var ids []int64
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return a, fmt.Errorf("node.user: %w", err)
		}
		ids = append(ids, id)
	}
	a.uid, a.gid, a.groups = ids[0], ids[1], ids[2:]
	return a, nil
}

func ifDir(path string) string {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return ""
	}
	return path
}

// admit lets the user pass through the data directory to its tasks' own, without listing it. What is
// above the data directory is not the node's to change.
func (a account) admit(dataDir string) error {
	if a.uid < 0 {
		return nil
	}
	dataDir, err := filepath.EvalSymlinks(dataDir)
	if err != nil {
		return err
	}
	for dir := dataDir; dir != "/"; dir = filepath.Dir(dir) {
		info, err := os.Stat(dir)
		switch {
		case err != nil:
			return err
		case a.mayEnter(info):
		case dir != dataDir:
			return fmt.Errorf("node.user cannot pass through %s to its tasks' directories; allow that with chmod a+x, or move data.dir", dir)
		default:
			if err := os.Chmod(dir, info.Mode()|0o011); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a account) mayEnter(dir os.FileInfo) bool {
	switch owner := dir.Sys().(*syscall.Stat_t); {
	case int64(owner.Uid) == a.uid:
		return dir.Mode()&0o100 != 0
	case int64(owner.Gid) == a.gid || slices.Contains(a.groups, int64(owner.Gid)):
		return dir.Mode()&0o010 != 0
	}
	return dir.Mode()&0o001 != 0
}
