package files

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

func naming(digest string) string {
	return fmt.Sprintf(`{"command": ["cat", "f"], "files": [{"digest": %q, "path": "f"}]}`, digest)
}

func TestAFileBelongsToTheTeamsThatSentIt(t *testing.T) {
	t.Parallel()
	f, c, node := pair(t, "files.max_size=20KiB", "teams.cy.max_files=10KiB")
	f.Start()
	digest := digestOf("secret")
	path := "/v1/files/" + digest
	unknown := c.DoAs(cyToken, http.MethodGet, path, "").Want(http.StatusNotFound).Body
	wantIn(t, c.DoAs(annToken, http.MethodPost, "/v1/tasks", naming(digest)).Want(http.StatusUnprocessableEntity).Body, "files[0].digest", "send it first")
	wantIn(t, c.DoAs(annToken, http.MethodPut, path, "other").Want(http.StatusUnprocessableEntity).Body, digestOf("other"))
	c.DoAs(annToken, http.MethodPut, "/v1/files/sha256:abc", "").Want(http.StatusUnprocessableEntity)
	c.DoAs(annToken, http.MethodPut, path, "secret").Want(http.StatusCreated)
	c.DoAs(annToken, http.MethodPut, "/v1/files/"+digestOf(""), "").Want(http.StatusCreated)
	c.Restart()
	c.DoAs(bobToken, http.MethodPut, path, "secret").Want(http.StatusOK)
	c.DoAs(bobToken, http.MethodPut, path, "other").Want(http.StatusUnprocessableEntity)
	want(t, "its size", c.DoAs(bobToken, http.MethodHead, path, "").Want(http.StatusOK).Header.Get("Content-Length"), "6")
	want(t, "the file", c.DoAs(bobToken, http.MethodGet, path, "").Want(http.StatusOK).Body, "secret")
	id := harness.As[task.Status](c.DoAs(annToken, http.MethodPost, "/v1/tasks", strings.Replace(naming(digest), "{", `{"outputs": ["f"], `, 1)).Want(http.StatusCreated)).ID
	made := c.Await(id, task.Success).Outputs.Digest
	c.DoAs(bobToken, http.MethodGet, "/v1/tasks/"+id+"/outputs", "").Want(http.StatusOK)

	want(t, "what another team is told", c.DoAs(cyToken, http.MethodGet, path, "").Want(http.StatusNotFound).Body, unknown)
	c.DoAs(cyToken, http.MethodHead, path, "").Want(http.StatusNotFound)
	c.DoAs(cyToken, http.MethodPut, path, "").Want(http.StatusUnprocessableEntity)
	c.DoAs(cyToken, http.MethodPost, "/v1/tasks", naming(digest)).Want(http.StatusUnprocessableEntity)
	c.DoAs(cyToken, http.MethodGet, "/v1/files/"+made, "").Want(http.StatusNotFound)
	c.DoAs(cyToken, http.MethodGet, "/v1/tasks/"+id+"/outputs", "").Want(http.StatusForbidden)
	c.DoAs(cyToken, http.MethodPut, path, "secret").Want(http.StatusCreated)

	send := func(token string, size int) harness.Reply {
		text := strings.Repeat("x", size)
		return c.DoAs(token, http.MethodPut, "/v1/files/"+digestOf(text), text)
	}
	send(annToken, 20<<10).Want(http.StatusCreated)
	wantIn(t, send(annToken, 20<<10+1).Want(http.StatusRequestEntityTooLarge).Body, "files.max_size")
	send(cyToken, 10<<10-6).Want(http.StatusCreated)
	wantIn(t, send(cyToken, 1).Want(http.StatusTooManyRequests).Body, "teams.cy.max_files")
	want(t, "objects in the store", len(glob(c.DataDir+"/files/*/v1/files/*")), 5)
	id = harness.As[task.Status](c.DoAs(cyToken, http.MethodPost, "/v1/tasks", `{"command": ["touch", "f"], "outputs": ["f"]}`).Want(http.StatusCreated)).ID
	status := c.Await(id, task.Fail)
	wantIn(t, string(status.Reason)+status.Message, "output_failed", "teams.cy.max_files")

	wantIn(t, node.Do(http.MethodPost, "/v1/tasks", naming(digest)).Want(http.StatusUnprocessableEntity).Body, "files: only a coordinator")
}

func TestAFileStaysWhileItIsNamed(t *testing.T) {
	t.Parallel()
	f, c, _ := pair(t)
	f.Start()
	queued, served, staged, ended := put(t, c, "f", "queued"), put(t, c, "f", "served"), put(t, c, "f", "staged"), put(t, c, "f", "ended")
	scheduled, unnamed := put(t, c, "f", "scheduled"), put(t, c, "f", "unnamed")
	tooLarge := func(file task.File) string {
		return strings.Replace(naming(file.Digest), "{", `{"resources": {"cpu": 99}, `, 1)
	}
	// What a user has named stays in the history for longer.
	post := func(path, body string) string {
		return harness.As[struct{ ID string }](c.Do(http.MethodPost, path, body).Want(http.StatusCreated)).ID
	}
	waiting := post("/v1/tasks", tooLarge(queued))
	c.Do(http.MethodPut, "/v1/services/s", `{"replicas": 0, "task": `+naming(served.Digest)+`}`).Want(http.StatusCreated)
	job := post("/v1/jobs", `{"stages": [{"name": "a", "task": `+tooLarge(staged)+`}]}`)
	c.Do(http.MethodPut, "/v1/schedules/y", `{"cron": "@yearly", "task": `+naming(scheduled.Digest)+`}`).Want(http.StatusCreated)
	id := post("/v1/tasks", strings.Replace(naming(ended.Digest), `["cat", "f"]`, `["sh", "-c", "echo out > o; echo why >&2; exit 1"], "outputs": ["o"]`, 1))
	c.Await(id, task.Fail)
	objects := func(n int) func() bool { return func() bool { return len(glob(c.DataDir+"/files/*/v1/*/*")) == n } }
	logs := c.DataDir + "/files/*/v1/logs/*.stderr"
	harness.Eventually(t, "the log is archived", func() bool { return len(glob(logs)) == 1 && objects(8)() })
	write(t, glob(logs)[0]+".part1", "by a crash", 0o600)
	write(t, glob(c.DataDir + "/files/*/v1/files")[0]+"/LEFT.part1", "by a crash", 0o600)

	c.Set("files.grace=1s")
	c.Restart()
	harness.Eventually(t, "what nothing names has gone", objects(7))
	c.Do(http.MethodHead, "/v1/files/"+unnamed.Digest, "").Want(http.StatusNotFound)
	for _, file := range []task.File{queued, served, staged, ended, scheduled} {
		c.Do(http.MethodHead, "/v1/files/"+file.Digest, "").Want(http.StatusOK)
	}
	want(t, "the outputs", outputsOf(t, c, id), "o=out")
	table, err := harness.Client(c).SQL(t.Context(), "SELECT outputs, output_bytes FROM tasks WHERE outputs IS NOT NULL")
	check(t, err)
	made := c.Await(id, task.Fail).Outputs
	want(t, "the outputs in SQL", fmt.Sprint(table.Rows), fmt.Sprint("[[", made.Digest, " ", made.Bytes, "]]"))

	for _, path := range []string{"tasks/" + waiting, "services/s", "jobs/" + job, "schedules/y"} {
		if reply := c.Do(http.MethodDelete, "/v1/"+path, ""); reply.Status/100 != 2 {
			t.Fatal(reply.Body)
		}
	}
	c.Set("history.keep=1s")
	c.Restart()
	harness.Eventually(t, "the store is empty", objects(0))
}

func TestReplicasNeedAStoreThatTheyShare(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	node := f.Node("n1")
	replicas := harness.Replicas(3, f.Coordinator, "coordinator", harness.Tier("main", node))
	f.Start()
	leader := harness.Leader(replicas...)
	leader.AwaitNodes(1)
	wantIn(t, leader.Do(http.MethodPut, "/v1/files/"+digestOf("x"), "x").Want(http.StatusUnprocessableEntity).Body, "files.store")
	wantIn(t, leader.Do(http.MethodPost, "/v1/tasks", `{"command": ["true"], "outputs": ["o"]}`).Want(http.StatusUnprocessableEntity).Body, "outputs: ", "files.store")
	for _, d := range replicas {
		d.Kill()
		d.Set("files.store=" + f.Dir + "/shared")
	}
	for _, d := range replicas {
		d.Start()
	}
	leader = harness.Leader(replicas...)
	follower := replicas[0]
	if follower == leader {
		follower = replicas[1]
	}
	spec := harness.Shell("cat f")
	spec.Files = []task.File{put(t, follower, "f", "through a follower")}
	leader.Kill()
	want(t, "its output", follower.Output(follower.Run(spec).ID), "through a follower")
}
