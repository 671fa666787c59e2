package kubernetes

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
)

func openLog(t *testing.T, follow bool, kubelet http.HandlerFunc) (io.ReadCloser, error) {
	server := httptest.NewServer(kubelet)
	t.Cleanup(server.Close)
	m := &Manager{owner: "o", api: server.URL, pods: "/pods", client: server.Client()}
	return m.Open(t.Context(), managed.Unit{Name: "a", StartedAt: time.Now()}, "stdout", follow)
}

// A real kubelet says these things only in a race, or on a node that has run out of something.
func TestAKubeletsComplaintIsNotOutput(t *testing.T) {
	id := strings.Repeat("1f", 32)
	for _, c := range []struct {
		complaint      string
		follow, broken bool
	}{
		{complaint: ""},
		{complaint: "", follow: true},
		{complaint: "unable to retrieve container logs for containerd://" + id},
		{complaint: `failed to try resolving symlinks in path "/var/log/pods/p/task/0.log": lstat /var/log/pods/p: no such file or directory`},
		{complaint: `failed to open log file "/var/log/pods/p/task/0.log": open /var/log/pods/p/task/0.log: too many open files`, broken: true},
		{complaint: `failed to read log file "/var/log/pods/p/task/0.log": read /var/log/pods/p/task/0.log: input/output error`, broken: true},
		{complaint: `rpc error: code = NotFound desc = an error occurred when try to find container "` + id + `": not found`, follow: true, broken: true},
		{complaint: "rpc error: code = DeadlineExceeded desc = context deadline exceeded", follow: true, broken: true},
		{complaint: `failed to watch directory "/var/log/pods/p/task": no such file or directory`, follow: true, broken: true},
		{complaint: "failed to create fsnotify watcher: too many open files", follow: true, broken: true},
	} {
		for _, said := range []string{"", "held\nbye\n", "no newline", strings.Repeat("long ", 20_000), c.complaint + "\n"} {
			log, err := openLog(t, c.follow, func(w http.ResponseWriter, _ *http.Request) {
				half := len(c.complaint) / 2
				_, _ = io.WriteString(w, said+c.complaint[:half])
				_ = http.NewResponseController(w).Flush()
				_, _ = io.WriteString(w, c.complaint[half:])
			})
			if err != nil {
				t.Fatalf("%+v: %v", c, err)
			}
			got, err := io.ReadAll(log)
			_ = log.Close()
			if string(got) != said || (err != nil) != c.broken || (c.broken && !strings.Contains(err.Error(), c.complaint)) {
				t.Errorf("%+v after %.20q gave %.200q, %v", c, said, got, err)
			}
		}
	}
}

func TestATasksOwnErrorIsOutput(t *testing.T) {
	for _, said := range []string{"rpc error: code = NotFound desc = no such user", `failed to open log file "out.log": no such file or directory`} {
		log, err := openLog(t, false, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, said) })
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(log); string(got) != said || err != nil {
			t.Errorf("%q gave %q, %v", said, got, err)
		}
		_ = log.Close()
	}
}

func TestAFollowerGetsEachLineAtOnce(t *testing.T) {
	log, err := openLog(t, true, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if line, err := bufio.NewReader(log).ReadString('\n'); line != "first\n" {
		t.Errorf("it gave %q, %v", line, err)
	}
}
