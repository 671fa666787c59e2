package devtree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const noticeVersion = 1

// Notice tells a user's other processes of a tree. It is a private file that is locked for as long
// as the tree's owner lives, so one that a crash left behind is never believed.
type Notice struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Token   string `json:"token"`
	Dir     string `json:"dir"`
}

// noticeDirs are the places for notices, of which the second serves a user with no home to write in.
func noticeDirs() (dirs []string) {
	if cache, err := os.UserCacheDir(); err == nil {
		dirs = append(dirs, filepath.Join(cache, "tasktier", "dev"))
	}
	return append(dirs, filepath.Join(os.TempDir(), "tasktier-"+strconv.Itoa(os.Getuid())))
}

// isPrivate reports whether only this user can have put a notice in dir, or can read one.
func isPrivate(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && info.Mode().Perm() == 0o700 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
}

// Announce lets Announced find the tree, until it is stopped.
func (t *Tree) Announce() error {
	dirs := noticeDirs()
	at := slices.IndexFunc(dirs, func(dir string) bool { return os.MkdirAll(dir, 0o700) == nil && isPrivate(dir) })
	if at < 0 {
		return fmt.Errorf("cannot make %s, as a directory of mode 0700 that is yours", strings.Join(dirs, " or "))
	}
	// Names sort by age. A notice is locked before it is written, so a reader passes over it until then.
	file, err := os.OpenFile(filepath.Join(dirs[at], fmt.Sprintf("%d.json", time.Now().UnixNano())), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	t.notice = file
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return json.NewEncoder(file).Encode(Notice{Version: noticeVersion, URL: t.URL, Token: t.Token, Dir: t.Dir})
}

// Announced returns this user's running trees, newest first.
func Announced() (running []Notice) {
	readNotices(func(_ string, notice Notice, live bool) {
		if live {
			running = append(running, notice)
		}
	})
	slices.Reverse(running)
	return running
}

// SweepAbandoned ends what is left of the trees whose owners were killed.
func SweepAbandoned() (err error) {
	readNotices(func(file string, notice Notice, live bool) {
		if !live && strings.HasPrefix(filepath.Base(notice.Dir), dirPrefix) {
			err = errors.Join(err, Sweep(notice.Dir), os.RemoveAll(file))
		}
	})
	return err
}

func readNotices(visit func(file string, notice Notice, live bool)) {
	for _, dir := range slices.DeleteFunc(noticeDirs(), func(dir string) bool { return !isPrivate(dir) }) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			file, err := os.Open(filepath.Join(dir, entry.Name()))
			if err != nil {
				continue
			}
			var notice Notice
			data, _ := io.ReadAll(file)
			live := syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
			file.Close()
			if json.Unmarshal(data, &notice) == nil && notice.Version == noticeVersion {
				visit(file.Name(), notice, live)
			}
		}
	}
}
