package conformance

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// Run tests a runner.
func Run(t *testing.T, s Subject) {
	t.Setenv("DAEMONS_OWN", "secret")
	t.Run("endings", func(t *testing.T) { endings(t, NewRig(t, s)) })
	t.Run("surroundings", func(t *testing.T) { surroundings(t, NewRig(t, s)) })
	t.Run("stops", func(t *testing.T) { stops(t, NewRig(t, s)) })
	t.Run("logs", func(t *testing.T) { logs(t, NewRig(t, s)) })
	t.Run("adoption", func(t *testing.T) { adoption(t, NewRig(t, s)) })
	t.Run("strangers", func(t *testing.T) { strangers(t, s) })
	if s.Connect != nil {
		t.Run("withdrawal", func(t *testing.T) { withdrawal(t, s) })
		t.Run("lost calls", func(t *testing.T) { lostCalls(t, s) })
		t.Run("outage", func(t *testing.T) { outage(t, s) })
	}
}

func exitCode(run task.Run) string {
	if run.ExitCode == nil {
		return "none"
	}
	return fmt.Sprint(*run.ExitCode)
}

func endings(t *testing.T, r *Rig) {
	type ending struct {
		launch leaf.Launch
		reason task.Reason
		code   string
	}
	missing, nowhere, slow, deaf := r.Shell(""), r.Shell("true"), r.Shell("exec sleep 300"), r.Shell("trap '' TERM; sleep 300")
	missing.Command = []string{"no-such-program"}
	nowhere.Dir = "/dev/null/nowhere"
	slow.Timeout = time.Second
	deaf.Timeout, deaf.KillGrace = time.Second, time.Second
	killed := ending{r.Shell("kill -9 $$"), task.ReasonSignal, "none"}
	if r.subject.NoSignals {
		killed.reason, killed.code = task.ReasonExitCode, "137"
	}
	all := []ending{
		{r.Shell("true"), "", "0"},
		{r.Shell("exit 1"), task.ReasonExitCode, "1"},
		{r.Shell("exit 127"), task.ReasonExitCode, "127"},
		{r.Shell("exit 137"), task.ReasonExitCode, "137"},
		killed,
		{missing, task.ReasonStartFailed, "none"},
		{nowhere, task.ReasonStartFailed, "none"},
		{slow, task.ReasonTimeout, "none"},
		{deaf, task.ReasonTimeout, "none"},
	}
	for _, e := range all {
		r.Start(e.launch)
	}
	for _, e := range all {
		run := r.Expect(e.launch, e.reason)
		if exitCode(run) != e.code || run.FinishedAt.IsZero() || (e.reason == task.ReasonSignal && run.Signal != 9) {
			t.Errorf("%q: the exit code is %s, not %s, in %+v", e.launch.Command, exitCode(run), e.code, run)
		}
	}
}

// hostile is text that a shell, the kubelet or YARN would change if it were given the chance.
var hostile = []string{
	"", " two  words ", "it's", `"quoted" \ \\n`, "$HOME $(HOME) $$ ${X} `id` $(id)", "a\nb\r\nc\n", "*", "; exit 9 #", "-n",
	"{{HOME}} <LOG_DIR> <CPS> %j", "\x01\x7f\tünï ☃", "#SBATCH --time=1",
}

func surroundings(t *testing.T, r *Rig) {
	arguments := r.Shell(`shift; printf '[%s]' "$@" "$V" | tr '\r' R`) // containerd's logs drop a CR before a line's end
	arguments.Command = append(arguments.Command, hostile...)
	arguments.Env = map[string]string{"V": strings.Join(hostile, "|")}
	environment := r.Shell("")
	environment.Command, environment.Env = []string{"env"}, map[string]string{"odd.name-1": "x", "TASK_ID": "mine", "UID": "7"}
	files := r.Shell(`[ "$(pwd -P)" = "$(cd "$TASK_DIR" && pwd -P)" ] && [ -z "$(ls)" ] && : >file && cat "$TASK_INPUTS" && uniq "$TASK_UPSTREAM" && wc -l <"$TASK_UPSTREAM" && echo '{"n": [1, "é"]}' >"$TASK_RESULT"`)
	files.Inputs, files.Upstream = []byte("it's\n$(a) b\n"), []byte(strings.Repeat(`{"id":"a"}`+"\n", 4000))
	elsewhere := r.Shell(`pwd; echo 'not JSON' >"$TASK_RESULT"`)
	elsewhere.Dir = r.subject.Shared
	large := r.Shell(`printf '"%04094d"' 7 >"$TASK_RESULT"; exit 3`)
	for _, l := range []leaf.Launch{arguments, environment, files, elsewhere, large} {
		r.Start(l)
	}

	r.Expect(arguments, "")
	if got, want := r.Output(arguments, runner.Stdout), strings.ReplaceAll("["+strings.Join(hostile, "][")+"]["+arguments.Env["V"]+"]", "\r", "R"); got != want {
		t.Errorf("the arguments came as\n%q, not\n%q", got, want)
	}
	r.Expect(environment, "")
	env := "\n" + r.Output(environment, runner.Stdout)
	for _, variable := range []string{"odd.name-1=x\n", "TASK_ID=mine\n", "UID=7\n", "PATH=/", "HOME=/"} {
		if !strings.Contains(env, "\n"+variable) {
			t.Errorf("%q is not in the environment:%s", variable, env)
		}
	}
	if strings.Contains(env, "DAEMONS_OWN") || strings.Contains(env, "TASK_INPUTS") {
		t.Errorf("the environment has too much:%s", env)
	}
	run := r.Expect(files, "")
	if got := r.Output(files, runner.Stdout); got != string(files.Inputs)+`{"id":"a"}`+"\n4000\n" || strings.Join(strings.Fields(string(run.Result)), "") != `{"n":[1,"é"]}` {
		t.Errorf("the files gave %q, and the result %s", got, run.Result)
	}
	run = r.Expect(elsewhere, "")
	if got := r.Output(elsewhere, runner.Stdout); got != r.subject.Shared+"\n" || run.Result != nil || !strings.Contains(run.Message, "TASK_RESULT") {
		t.Errorf("it ran in %q, and ended as %+v", got, run)
	}
	if run = r.Expect(large, task.ReasonExitCode); len(run.Result) != task.MaxResultBytes {
		t.Errorf("the largest result came as %d bytes: %s", len(run.Result), run.Message)
	}
}

func stops(t *testing.T, r *Rig) {
	polite := r.Shell(`trap 'sleep 2; echo bye; exit 0' TERM; ` + Held)
	deaf := r.Shell(`trap '' TERM; ` + Held)
	deaf.KillGrace = time.Second
	plain, done, early := r.Shell(Held), r.Shell("exit 4"), r.Shell(Held)
	early.KillGrace = time.Second
	for _, l := range []leaf.Launch{polite, deaf, plain, done, early} {
		r.Start(l)
	}
	stop := func(l leaf.Launch) {
		r.Stop(leaf.Stop{Attempt: l.Attempt, Reason: task.ReasonLockRevoked, Message: "why"})
	}
	stop(early)
	r.Await(done, leaf.Ended)
	stop(done)
	for _, l := range []leaf.Launch{polite, deaf, plain} {
		r.awaitHeld(l)
		stop(l)
		stop(l)
	}
	for _, l := range []leaf.Launch{polite, deaf, plain, early} {
		if run := r.Expect(l, task.ReasonLockRevoked); run.Message != "why" {
			t.Errorf("%q ended with the message %q", l.Command, run.Message)
		}
	}
	r.Expect(done, task.ReasonExitCode)
	if got := r.Output(polite, runner.Stdout); !strings.HasSuffix(got, "bye\n") {
		t.Errorf("a task that was given its grace said %q", got)
	}
	if got := r.Output(deaf, runner.Stdout); !strings.HasPrefix(got, "held\n") {
		t.Errorf("a task that was killed said %q", got)
	}
	for _, l := range []leaf.Launch{polite, deaf, plain, early} {
		r.Until("no process is left of "+l.Attempt, func() bool { return !anyProcessNames(l.Attempt) })
	}
}

func anyProcessNames(text string) bool {
	all, _ := os.ReadDir("/proc")
	for _, entry := range all {
		if arguments, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline"); strings.HasPrefix(string(arguments), "sh\x00-c") && strings.Contains(string(arguments), text) {
			return true
		}
	}
	return false
}

func logs(t *testing.T, r *Rig) {
	long, quiet := r.Start(r.Shell(Held+"seq 1 30000; "+`until [ -e "$1.read" ]; do sleep 0.1; done`)), r.Start(r.Shell("true"))
	talker := r.Start(r.Shell(Held + `echo out; until [ -e "$1.read" ]; do sleep 0.1; done; echo err >&2`))
	followed := make(chan string)
	go func() {
		var out strings.Builder
		err := r.Logs(context.Background(), talker.Attempt, runner.Stdout, true, &out)
		followed <- fmt.Sprint(out.String(), err)
	}()
	r.awaitHeld(talker)
	r.Until("a live task's output shows", func() bool { return r.Output(talker, runner.Stdout) == "held\n" })
	// Each waits until it is read. Two streams that are served as one have no order between them, and
	// containerd 1.6 drops what it has not read of a burst when a container exits.
	readTo := func(l leaf.Launch, end string) {
		r.Let(l)
		r.Until("the output is all there", func() bool { return strings.HasSuffix(r.Output(l, runner.Stdout), end) })
		r.check(os.WriteFile(r.path(l, ".read"), nil, 0o644))
	}
	readTo(talker, "\nout\n")
	readTo(long, "\n30000\n")
	wantOut, wantErr := "held\nout\n", "err\n"
	if r.subject.OneStream {
		wantOut, wantErr = wantOut+wantErr, ""
	}
	if got := <-followed; got != wantOut+"<nil>" {
		t.Errorf("following gave %q", got)
	}
	for _, l := range []leaf.Launch{talker, long, quiet} {
		r.Expect(l, "")
		r.Release(leaf.Release{Attempt: l.Attempt})
	}
	r.Restart(func() {})
	if out, errs := r.Output(talker, runner.Stdout), r.Output(talker, runner.Stderr); out != wantOut || errs != wantErr {
		t.Errorf("after its release the task's output is %q and %q", out, errs)
	}
	if got := r.Output(long, runner.Stdout); len(got) > logLimit+200 || !strings.HasSuffix(got, "\n29999\n30000\n") || !strings.Contains(got, "bytes cut") {
		t.Errorf("long output came as %d bytes, beginning %.80q", len(got), got)
	}
	if got := r.Output(quiet, runner.Stdout); got != "" {
		t.Errorf("a quiet task said %q", got)
	}
	r.Remove(leaf.Remove{Attempt: talker.Attempt})
	r.Until("the output is removed", func() bool { return r.Output(talker, runner.Stdout) == "" })
}

func adoption(t *testing.T, r *Rig) {
	lives, unsure, stopped := r.Shell(Held), r.Shell(Held), r.Shell(Held)
	ends, never := r.Shell(Held+`echo 5 >"$TASK_RESULT"; : >"$1.done"; exit 7`), r.Shell(Held)
	all := []leaf.Launch{lives, unsure, stopped, ends}
	for _, l := range all {
		r.Start(l)
	}
	for _, l := range all {
		r.awaitHeld(l)
	}
	r.Restart(func() {
		r.Let(ends)
		r.Until("a task ends while no master runs", func() bool { return r.Exists(ends, ".done") })
	}, leaf.Adopt{Launch: lives, Started: true}, leaf.Adopt{Launch: unsure}, leaf.Adopt{Launch: stopped, Started: true},
		leaf.Adopt{Launch: ends, Started: true}, leaf.Adopt{Launch: never})
	r.Stop(leaf.Stop{Attempt: stopped.Attempt, Reason: task.ReasonPreempted})
	r.Await(never, leaf.NeverStarted)
	r.Let(r.Start(never))
	r.Await(lives, leaf.Running)
	r.Await(unsure, leaf.Running)
	if run := r.Expect(ends, task.ReasonExitCode); exitCode(run) != "7" || strings.TrimSpace(string(run.Result)) != "5" || r.Output(ends, runner.Stdout) != "held\n" {
		t.Errorf("the task that ended meanwhile came back as %+v", run)
	}
	r.Expect(stopped, task.ReasonPreempted)
	r.Let(lives)
	r.Let(unsure)
	for _, l := range []leaf.Launch{lives, unsure, never} {
		r.Expect(l, "")
	}
	for _, l := range append(all, never) {
		if n := r.starts(l); n != 1 {
			t.Errorf("%s started %d times", l.Attempt, n)
		}
	}
}

// strangers has a second leaf use the same attempt's id, stop it, remove it and sweep.
func strangers(t *testing.T, s Subject) {
	ours, theirs := NewRig(t, s), NewRig(t, s)
	held := ours.Hold(ours.Shell(Held))
	twin := theirs.Shell("exit 6")
	twin.Attempt = held.Attempt
	theirs.Expect(theirs.Start(twin), task.ReasonExitCode)
	theirs.Stop(leaf.Stop{Attempt: twin.Attempt, Reason: task.ReasonTerminated})
	theirs.Release(leaf.Release{Attempt: twin.Attempt})
	theirs.Remove(leaf.Remove{Attempt: twin.Attempt})
	theirs.Restart(func() {})
	theirs.Expect(theirs.Start(theirs.Shell("true")), "")
	ours.Let(held)
	ours.Expect(held, "")
}
