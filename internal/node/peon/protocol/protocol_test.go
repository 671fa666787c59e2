package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/task"
)

// recorded is what testdata/v1.frames holds. Never change that file: running peons speak it.
var recorded = []Message{
	&Setup{DeadhandNS: 300e9, LogLimit: 64 << 20, UID: 1000, GID: 100, Groups: []int64{100, 27}, Cgroups: Cgroups{"/u", "/c", "/m"}},
	&Launch{
		Attempt: "a-1", Command: []string{"sh", "-c", "", "\xff"}, Env: []string{"A=b"}, Dir: "/srv", Files: []string{Inputs, "x\n"},
		MilliCPU: 500, Memory: 1 << 28, TimeoutNS: 3600e9, GraceNS: 10e9, LeaseNS: 123456789e3, Ports: []int64{20001},
	},
	&Stop{Attempt: "a-1", Reason: "preempted", Message: "for b"},
	&Renew{Attempt: "a-1", LeaseNS: 223456789e3},
	&Record{
		Phase: Ended, Attempt: "a-1", PID: 4242, Ports: []int64{20001}, StartedNS: 1.7e18, FinishedNS: 1.8e18, Reason: "timeout", Message: "late",
		ExitCode: -1, Signal: 9, Result: `{"n":1}`, Note: "noted", CPUTimeMS: 12, PeakRSSBytes: 1 << 20, Leftovers: 2,
	},
}

func blank(like Message) Message {
	return reflect.New(reflect.TypeOf(like).Elem()).Interface().(Message)
}

func TestRecordedFramesAreStillReadAndWritten(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.frames")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range recorded {
		var frame Frame
		if frame, data, err = Next(data); frame == nil {
			t.Fatalf("no frame for %T: %v", want, err)
		}
		if got := blank(want); frame.Decode(got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, want %+v", got, want)
		}
		if written := Append(nil, want); !bytes.HasPrefix(written[lengthBytes:], frame[lengthBytes:]) {
			t.Errorf("an old reader would misread today's %T", want)
		}
	}
}

func TestFieldsMayBeAddedAtTheEnd(t *testing.T) {
	frame := Append(nil, &Stop{Attempt: "a", Reason: "r"})
	older, newer := frame[:len(frame)-1], append(slices.Clone(frame), 2, 'x')
	for _, frame := range []Frame{older, newer} {
		got := Stop{Message: "stale"}
		if err := frame.Decode(&got); err != nil || got != (Stop{Attempt: "a", Reason: "r"}) {
			t.Errorf("read %+v, %v", got, err)
		}
	}
	frame[lengthBytes]++
	if _, _, err := Next(frame); !errors.Is(err, ErrVersion) {
		t.Errorf("another version gave %v", err)
	}
}

func TestAnyDamageToARecordIsNoticed(t *testing.T) {
	good := AppendRecord(nil, recorded[4].(*Record))
	if _, err := ParseRecord(append(slices.Clone(good), "an older record's end"...)); err != nil {
		t.Fatal(err)
	}
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 0x10
		for _, bad := range [][]byte{good[:i], flipped} {
			if _, err := ParseRecord(bad); err == nil {
				t.Errorf("damage at byte %d went unnoticed", i)
			}
		}
	}
}

func TestTheLargestRecordFitsItsFile(t *testing.T) {
	const n = math.MinInt64
	long := strings.Repeat("x", MaxMessageBytes)
	record := Record{n, long[:128], n, slices.Repeat([]int64{65535}, 64), n, n, long[:128], long, n, n, strings.Repeat("x", MaxResultBytes), long, n, n, n, n, 1, "sha256:" + strings.Repeat("0", 64)}
	if size := len(AppendRecord(nil, &record)); size > RecordBytes {
		t.Errorf("it takes %d bytes", size)
	}
}

func TestCopiesOfPackageTasksConstants(t *testing.T) {
	ours := []task.Reason{ReasonTimeout, ReasonOutOfMemory, ReasonStartFailed, ReasonDeadhand, ReasonLost}
	theirs := []task.Reason{task.ReasonTimeout, task.ReasonOutOfMemory, task.ReasonStartFailed, task.ReasonDeadhand, task.ReasonLost}
	if !slices.Equal(ours, theirs) || MaxResultBytes != task.MaxResultBytes {
		t.Error("they differ")
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range recorded {
		f.Add(Append(nil, m)[headBytes:])
	}
	f.Add(binary.AppendVarint([]byte{0, 0}, math.MaxInt64))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, like := range recorded {
			first, second := blank(like), blank(like)
			if Frame(append([]byte{0, 0, 0, 0, Version, byte(like.kind())}, body...)).Decode(first) != nil {
				continue
			}
			if err := Frame(Append(nil, first)).Decode(second); err != nil || !reflect.DeepEqual(first, second) {
				t.Errorf("%+v came back as %+v, %v", first, second, err)
			}
		}
	})
}
