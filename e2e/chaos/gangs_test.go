//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

var (
	mpich = flag.Bool("mpich", false, "run the tests that need mpicc.mpich and mpiexec.mpich")
	torch = flag.String("torch", "", "a Python that has PyTorch")
)

// hosts is a branch with two nodes, each daemon on a host of its own.
type hosts struct {
	*harness.Fleet
	t     testing.TB
	front *harness.Daemon
	nodes []*harness.Daemon
}

var gangNetwork = &network{hosts: map[*harness.Daemon]int{}}

func startHosts(t testing.TB, cores int) *hosts {
	h := &hosts{Fleet: harness.New(t), t: t}
	gangNetwork.t = t
	top := gangNetwork.on(h.Branch)("prod")
	for _, name := range []string{"n1", "n2"} {
		h.nodes = append(h.nodes, gangNetwork.on(h.Node)(name, harness.Under(top), fmt.Sprint("node.cpu=", cores)))
	}
	h.front = gangNetwork.on(h.Coordinator)("coordinator", harness.Tier("main", top))
	h.Start()
	h.front.AwaitNodes(len(h.nodes))
	return h
}

// run returns what tierctl run printed, and its exit code.
func (h *hosts) run(args ...string) (string, int) {
	cmd := h.Tierctl(h.front, append([]string{"run", "--gang"}, args...)...)
	said, _ := cmd.CombinedOutput()
	return string(said), cmd.ProcessState.ExitCode()
}

func (h *hosts) job(id string) task.JobStatus {
	return harness.Get[task.JobStatus](h.front, "/v1/jobs/"+id)
}

func compile(t testing.TB, source string) string {
	if !*mpich {
		t.Skip("needs -mpich; see make test-gangs")
	}
	program := filepath.Join(t.TempDir(), "program")
	shell(t, `mpicc.mpich -o "$1" "$2"`, program, source)
	return program
}

func TestGangOfMPIRanks(t *testing.T) {
	example, ranks := compile(t, "../../examples/mpi/allreduce.c"), compile(t, "testdata/ranks.c")
	h := startHosts(t, 2)
	flags := []string{"--mpi", "--count", "4"}

	said, code := h.run(append(flags, "--", example)...)
	for rank := range 4 {
		if want := fmt.Sprintf("[%d] rank %[1]d of 4: the sum is 6\n", rank); code != 0 || !strings.Contains(said, want) {
			t.Fatalf("exit %d, and no %q in:\n%s", code, want, said)
		}
	}

	if said, code := h.run(append(flags, "--", ranks, "abort")...); code != 7 || !strings.Contains(said, "rank 1 failed first") {
		t.Errorf("MPI_Abort gives the exit code %d and:\n%s", code, said)
	}

	gate := filepath.Join(h.Dir, "gate")
	// The hosts share a kernel, so the library would else use its memory between them.
	h.run(append(flags, "--env", "UCX_TLS=tcp,self", "--detach", "--id", "long", "--", ranks, gate)...)
	for rank := range 4 {
		id := fmt.Sprint("long.run.", rank)
		h.front.Await(id, task.Running)
		harness.Eventually(t, id+" is up", func() bool { return strings.Contains(h.front.Output(id), "up") })
	}
	for _, node := range h.nodes {
		node.Kill()
	}
	h.nodes[1].Start()
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	h.nodes[0].Start()
	if status := h.front.Await("long.run.3", task.Success); len(status.Attempts) != 1 || !strings.HasSuffix(h.front.Output(status.ID), "6\n") {
		t.Errorf("after its node masters were killed: %+v", status)
	}
}

func TestGangOfPyTorchRanksResumesFromItsCheckpoint(t *testing.T) {
	if *torch == "" {
		t.Skip("needs -torch; see make test-gangs")
	}
	h := startHosts(t, 1)
	script, _ := filepath.Abs("../../examples/training/train.py")
	checkpoint := filepath.Join(h.Dir, "line.pt")
	done := make(chan string, 1)
	go func() {
		said, code := h.run("--count", "2", "--retries", "1", "--id", "fit", "--env", "GLOO_SOCKET_IFNAME=eth0", "--env", "OMP_NUM_THREADS=1",
			"--", *torch, script, checkpoint, "--steps", "100")
		done <- fmt.Sprintf("%s\nexit %d", said, code)
	}()
	for _, err := os.Stat(checkpoint); err != nil; _, err = os.Stat(checkpoint) {
		select {
		case said := <-done:
			t.Fatalf("it ended with no checkpoint:\n%s", said)
		case <-time.After(50 * time.Millisecond):
		}
	}
	if err := syscall.Kill(h.front.Await("fit.run.1", task.Running).PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	said := <-done
	for _, want := range []string{"[1] resuming at step ", "[0] y = 3.00 x + 2.00", "[1] y = 3.00 x + 2.00", "\nexit 0"} {
		if !strings.Contains(said, want) {
			t.Errorf("no %q in:\n%s", want, said)
		}
	}
	if generations := h.job("fit").Stages[0].Gang.Generations; len(generations) != 2 || len(generations[1].Nodes) != 2 {
		t.Errorf("it ran as %+v", generations)
	}
}

// BenchmarkGangBesideMPIExec times 8 ranks on two hosts, from submission to the end of tierctl, and in turn
// MPICH's own launcher on one host. It reports their medians.
func BenchmarkGangBesideMPIExec(b *testing.B) {
	program := compile(b, "../../examples/mpi/allreduce.c")
	h := startHosts(b, 4)
	var ours, theirs []float64
	for b.Loop() {
		began := time.Now()
		if said, code := h.run("--mpi", "--count", "8", "--", program); code != 0 {
			b.Fatal(said)
		}
		between := time.Now()
		if said, err := exec.Command("mpiexec.mpich", "-n", "8", program).CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, said)
		}
		ours, theirs = append(ours, between.Sub(began).Seconds()), append(theirs, time.Since(between).Seconds())
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(median(ours), "s/gang")
	b.ReportMetric(median(theirs), "s/mpiexec")
	b.ReportMetric(median(ours)/median(theirs), "gang/mpiexec")
}
