package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// tick is the unit of the times in /proc, on every architecture that Go has.
	tick = 10 * time.Millisecond
	mib  = 1 << 20
)

// process is what /proc/PID/stat says.
type process struct {
	parent int
	// reaped is the CPU time of the children that it has waited for.
	cpu, reaped time.Duration
}

func readProcess(pid int) (process, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, err
	}
	// The name may hold spaces. The state, which is the third field, follows it.
	fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
	field := func(n int) int {
		value, _ := strconv.Atoi(fields[n-3])
		return value
	}
	return process{field(4), time.Duration(field(14)+field(15)) * tick, time.Duration(field(16)+field(17)) * tick}, nil
}

// cpuBelow is the CPU time of a process's children, dead or alive, and of their dead children.
func cpuBelow(pid int) time.Duration {
	own, _ := readProcess(pid)
	total := own.reaped
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if other, err := strconv.Atoi(entry.Name()); err == nil {
			if p, err := readProcess(other); err == nil && p.parent == pid {
				total += p.cpu + p.reaped
			}
		}
	}
	return total
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// labelled returns the value of the first line "label: value" of a file.
func labelled(file, label string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == label {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", file, label)
}

// memoryOf returns a line of smaps_rollup, such as Pss, in bytes.
func memoryOf(pid int, label string) (float64, error) {
	value, err := labelled(fmt.Sprintf("/proc/%d/smaps_rollup", pid), label)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kib * 1024, err
}

func loadAverage() string {
	data, _ := os.ReadFile("/proc/loadavg")
	minute, _, _ := strings.Cut(string(data), " ")
	return minute
}

func machine() string {
	model, _ := labelled("/proc/cpuinfo", "model name")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%d cores of %s, Linux %s, %s", runtime.NumCPU(), model, strings.TrimSpace(string(kernel)), runtime.Version())
}
