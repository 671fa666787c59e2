package slurm

import (
	"maps"
	"os"
	"testing"

	"github.com/tasktier/tasktier/internal/backend/managed"
	"github.com/tasktier/tasktier/task"
)

func TestExitCodesOfOldAndNewReleases(t *testing.T) {
	m := &Manager{prefix: "o-"}
	for code, want := range map[string]task.Reason{
		"256": task.ReasonExitCode, "1:0": task.ReasonExitCode, "9": task.ReasonSignal, "0:9": task.ReasonSignal,
		"4021": task.ReasonNodeFault, "0:53": task.ReasonNodeFault, "0:0": task.ReasonNodeFault,
	} {
		units, err := m.readQueue("7|FAILED|" + code + "|1700000000|Unknown|o-a|None\nsomeone else's\n")
		if err != nil || len(units) != 1 || units[0].Ending.Reason != want {
			t.Errorf("%s gave %+v, %v; want %s", code, units, err, want)
		}
	}
	for _, line := range []string{"7|FAILED|one|1|2|o-a|None", "7|FAILED|1:x|1|2|o-a|None", "7|FAILED|1:0|2030-01-01|2|o-a|None", "7|FAILED|o-a"} {
		if units, err := m.readQueue(line); err == nil {
			t.Errorf("%q was read as %+v", line, units)
		}
	}
}

func TestARevokedJobBelongsToASibling(t *testing.T) {
	m := &Manager{prefix: "o-", root: t.TempDir()}
	const revoked = "7|REVOKED|0:0|1|2|o-a|None\n"
	expect := func(made error, out string, want managed.State) {
		t.Helper()
		if units, err := m.readQueue(out); made != nil || err != nil || len(units) != 1 || units[0].State != want {
			t.Fatalf("%q gave %+v, %v, %v; want state %d", out, units, made, err, want)
		}
	}
	expect(nil, revoked+"7|RUNNING|0:0|1|2|o-a|None\n", managed.Running)
	expect(nil, "7|TIMEOUT|0:0|1|2|o-a|None\n"+revoked, managed.Ended)
	expect(os.Mkdir(m.path("a"), 0o700), revoked, managed.Queued)
	expect(os.Symlink(gateStarted, m.path("a", gateFile)), revoked, managed.Running)
	expect(os.WriteFile(m.path("a", "end"), []byte("tasktier-end 1 own exit 0\n"), 0o600), revoked, managed.Ended)
}

func TestWhichRefusalsAreForEver(t *testing.T) {
	const policy = "\nsbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
	for said, want := range map[string]bool{
		"QOSMaxWallDurationPerJobLimit" + policy: true, "QOSMinGRES" + policy: true,
		"QOSMaxSubmitJobPerUserLimit" + policy: false, "AssocMaxSubmitJobLimit" + policy: false,
		"Requested time limit is invalid (missing or exceeds some limit)": true,
		"Invalid authentication credential":                               false, "Protocol authentication error": false,
	} {
		if refusedForEver(said) != want {
			t.Errorf("%q: want %t", said, want)
		}
	}
	for reason, want := range map[string]bool{"PartitionTimeLimit": true, "QOSMaxCpuPerJobLimit": true, "QOSMaxJobsPerUserLimit": false, "Resources": false} {
		if waitsForEver(reason) != want {
			t.Errorf("%q: want %t", reason, want)
		}
	}
}

func TestGenericResources(t *testing.T) {
	for text, want := range map[string]map[string]int64{"(null)": {}, "gpu:a100:4(S:0-1),gpu:t4,bandwidth:no_consume:4K": {"gpu": 5, "bandwidth": 4096}} {
		if got, err := generic(text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
