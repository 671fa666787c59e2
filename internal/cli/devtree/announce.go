package devtree

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tasktier/tasktier/internal/node/sweep"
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

// announce posts a notice with no URL yet, which says that a tree is on its way.
func (t *Tree) announce() error {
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
	return t.updateNotice("")
}

// updateNotice appends, so that a reader never sees a notice half replaced. The last line counts.
func (t *Tree) updateNotice(url string) error {
	if t.notice == nil {
		return nil
	}
	return json.NewEncoder(t.notice).Encode(Notice{Version: noticeVersion, URL: url, Token: t.Token, Dir: t.Dir})
}

// Newest returns this user's newest tree, waiting while that is starting or ending. If there is none
// it waits for grace: a script may run tierctl in the very moment after "tierctl dev &".
func Newest(grace time.Duration) (notice Notice, found bool) {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		running := Announced()
		switch waited := time.Since(began); {
		case len(running) > 0 && running[0].URL != "":
			return running[0], true
		case waited > startTimeout || (len(running) == 0 && waited > grace):
			return Notice{}, false
		}
	}
}

// Announced returns this user's running trees, newest first. One that is starting or ending has no URL.
func Announced() (running []Notice) {
	readNotices(func(_ string, notice Notice, live bool) {
		if live {
			running = append(running, notice)
		}
	})
	slices.Reverse(running)
	return running
}

// sweepAbandoned ends what is left of the trees whose owners were killed.
func sweepAbandoned() (err error) {
	readNotices(func(file string, notice Notice, live bool) {
		if !live && strings.HasPrefix(filepath.Base(notice.Dir), dirPrefix) {
			err = errors.Join(err, sweep.Dir(notice.Dir), os.RemoveAll(file))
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
			for lines := json.NewDecoder(file); lines.More(); {
				if lines.Decode(&notice) != nil {
					break
				}
			}
			live := syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
			file.Close()
			if notice.Version == noticeVersion {
				visit(file.Name(), notice, live)
			}
		}
	}
}
