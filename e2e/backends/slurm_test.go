//go:build backends

package backends

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/internal/backend/slurm"
	"github.com/tasktier/tasktier/internal/runner"
	"github.com/tasktier/tasktier/internal/testkit/conformance"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

// slurmConf has no accounting, and forgets a finished job within seconds.
const slurmConf = `ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=@/munge.sock
MailProg=/bin/true
StateSaveLocation=@/state
SlurmdSpoolDir=@/spool
SlurmctldPidFile=@/slurmctld.pid
SlurmdPidFile=@/slurmd.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=64
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MessageTimeout=5
MinJobAge=10
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=seat
NodeName=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=8192 Gres=seat:2
PartitionName=all Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
`

func startSlurm(t *testing.T) (*site, conformance.Subject) {
	s := newSite(t, "slurm")
	settings := slurm.Config{Dir: s.path("jobs"), Conf: s.write("slurm.conf", slurmConf)}
	s.write("cgroup.conf", "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n")
	s.write("gres.conf", "Name=seat Count=2 Flags=CountOnly\n")
	s.env = append(s.env, "SLURM_CONF="+settings.Conf)
	s.run("mkdir", "state", "spool")
	s.run("mungekey", "--keyfile=@/munge.key")
	s.serve("munged", "munged", "--foreground", "--key-file=@/munge.key", "--socket=@/munge.sock", "--pid-file=@/munge.pid", "--seed-file=@/munge.seed")
	s.await("", "test", "-S", "munge.sock")
	controller := s.serve("slurmctld", "slurmctld", "-D")
	s.serve("slurmd", "slurmd", "-D")
	s.await("idle", "sinfo", "--noheader")
	t.Log(s.run("sinfo", "--version"))
	return s, conformance.Subject{
		Connect: func(owner string) (managed.Manager, error) { return slurm.New(settings, owner) },
		Poll:    300 * time.Millisecond, Shared: s.path("shared"), Small: task.Resources{MilliCPU: 500}, Whole: task.Resources{MilliCPU: 32000},
		Outage: func(_ *testing.T, during func()) {
			controller.stop(syscall.SIGTERM)
			defer controller.start()
			during()
		},
	}
}

func TestSlurm(t *testing.T) {
	s, subject := startSlurm(t)
	t.Run("conformance", func(t *testing.T) { conformance.Run(t, subject) })
	c := cluster{subject, "slurm", []string{"slurm.dir=" + s.path("jobs"), "slurm.conf=" + s.path("slurm.conf"), "slurm.scratch=" + s.dir}}
	t.Run("spill", func(t *testing.T) { spill(t, c) })
	t.Run("pool", func(t *testing.T) { grow(t, c) })
	t.Run("resources", func(t *testing.T) { slurmResources(t, s, subject) })
	t.Run("a forgotten job keeps its result", func(t *testing.T) {
		r := conformance.NewRigWith(t, subject, managed.Policy{LostAfter: time.Second})
		l := r.Hold(r.Shell(conformance.Held + `echo 5 >"$TASK_RESULT"; exit 7`))
		r.Restart(func() {
			r.Let(l)
			r.Until("Slurm forgets the job", func() bool {
				return s.run("squeue", "--noheader", "--states=all", "--name="+r.Owner+"-"+l.Attempt) == ""
			})
		}, leaf.Adopt{Launch: l, Started: true})
		if run := r.Expect(l, task.ReasonExitCode); *run.ExitCode != 7 || string(run.Result) != "5" || r.Output(l, runner.Stdout) != "held\n" {
			t.Errorf("it came back as %+v", run)
		}
	})
	t.Run("a withdrawal outlasts a crash", func(t *testing.T) { slurmHalfWithdrawn(t, s, subject) })
	t.Run("a suspended job stops", func(t *testing.T) {
		r := conformance.NewRig(t, subject)
		l := r.Hold(r.Shell(conformance.Held))
		job := []string{"squeue", "--noheader", "--name=" + r.Owner + "-" + l.Attempt}
		s.run("scontrol", "suspend", s.run(append(job, "--format=%i")...))
		s.await("SUSPENDED", append(job, "--format=%T")...)
		r.Stop(leaf.Stop{Attempt: l.Attempt, Reason: task.ReasonLockRevoked})
		r.Expect(l, task.ReasonLockRevoked)
	})
	t.Run("past the time limit", func(t *testing.T) {
		s.run("scontrol", "update", "PartitionName=all", "MaxTime=10")
		defer s.run("scontrol", "update", "PartitionName=all", "MaxTime=UNLIMITED")
		r := conformance.NewRig(t, subject)
		l := r.Shell("true")
		l.Timeout = time.Hour
		if run := r.Await(r.Start(l), leaf.Refused); run.Reason != task.ReasonUnsatisfiable || !strings.Contains(run.Message, "PartitionTimeLimit") {
			t.Errorf("it was refused as %+v", run)
		}
	})
	t.Run("its own endings", func(t *testing.T) { slurmEndings(t, s, subject) })
}

func slurmResources(t *testing.T, s *site, subject conformance.Subject) {
	r := conformance.NewRig(t, subject)
	if want := (task.Resources{MilliCPU: 32000, Memory: 8 << 30, Named: map[string]int64{"seat": 2}}); !r.State().Capacity.Equal(want) {
		t.Errorf("the capacity is %s, not %s", r.State().Capacity, want)
	}
	l, odd := r.Shell(conformance.Held), r.Shell("true")
	l.Resources, l.Timeout = task.Resources{MilliCPU: 2500, Memory: 100 << 20, Named: map[string]int64{"seat": 1}}, time.Hour
	odd.Resources.Named = map[string]int64{"unheard": 1}
	r.Hold(l)
	if got := s.run("squeue", "--noheader", "--name="+r.Owner+"-"+l.Attempt, "--format=%C %m %l %b"); !strings.HasPrefix(got, "3 100M 1:01:00 gres") || !strings.HasSuffix(got, "seat:1") {
		t.Errorf("the job has %s", got)
	}
	if run := r.Await(r.Start(odd), leaf.Refused); run.Reason != task.ReasonUnsatisfiable {
		t.Errorf("a resource that Slurm lacks gave %+v", run)
	}
}

// slurmHalfWithdrawn has Slurm start a job that a master withdrew, but died before cancelling.
func slurmHalfWithdrawn(t *testing.T, s *site, subject conformance.Subject) {
	r := conformance.NewRig(t, subject)
	s.run("scontrol", "update", "PartitionName=all", "State=DOWN")
	l := r.Start(r.Shell(conformance.Held))
	job := []string{"squeue", "--noheader", "--states=all", "--format=%T", "--name=" + r.Owner + "-" + l.Attempt}
	s.await("PENDING", job...)
	r.Restart(func() {
		m, err := subject.Connect(r.Owner)
		s.check(err)
		if certain, err := m.Withdraw(t.Context(), managed.Unit{Name: l.Attempt}); !certain {
			t.Errorf("the withdrawal failed: %v", err)
		}
		s.run("scontrol", "update", "PartitionName=all", "State=UP")
		s.await("FAILED", job...)
	}, leaf.Adopt{Launch: l})
	if r.Await(l, leaf.Refused); r.Exists(l, ".starts") {
		t.Error("it started")
	}
}

func slurmEndings(t *testing.T, s *site, subject conformance.Subject) {
	r := conformance.NewRig(t, subject)
	r.Expect(r.Start(glutton(r)), task.ReasonOutOfMemory)

	cancelled := r.Hold(r.Shell(conformance.Held))
	s.run("scancel", "--name="+r.Owner+"-"+cancelled.Attempt)
	r.Expect(cancelled, task.ReasonTerminated)

	preempted := r.Hold(r.Shell(`trap 'echo bye; exit 0' TERM; ` + conformance.Held))
	s.run("sbatch", "--partition=urgent", "--cpus-per-task=32", "--output=/dev/null", "--wrap=true")
	if r.Expect(preempted, task.ReasonPreempted); r.Output(preempted, runner.Stdout) != "held\nbye\n" {
		t.Errorf("a preempted task said %q", r.Output(preempted, runner.Stdout))
	}

	lost := r.Hold(r.Shell(conformance.Held))
	s.run("scontrol", "update", "NodeName=localhost", "State=DOWN", "Reason=test")
	r.Expect(lost, task.ReasonLost)
}

// glutton holds 200 MB, with leave for a third of that, for long enough that a monitor sees it.
func glutton(r *conformance.Rig) leaf.Launch {
	l := r.Shell(`exec awk 'BEGIN { s = "x"; while (length(s) < 100000000) s = s s; t = s "y"; system("sleep 60") }'`)
	l.Resources.Memory = 64 << 20
	return l
}
