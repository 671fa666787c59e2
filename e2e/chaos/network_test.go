//go:build chaos

package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

const insideVariable = "CHAOS_IN_NAMESPACE"

// TestMain runs the tests in namespaces of their own, with no way out, which vanish with them.
func TestMain(m *testing.M) {
	var cmd *exec.Cmd
	inside := os.Getenv(insideVariable) != ""
	if inside {
		cmd = exec.Command("sh", "-ec", `mount -t tmpfs tmpfs /run; ip link set lo up
			ip link add switch type bridge; ip address add 10.77.0.254/24 dev switch; ip link set switch address 02:00:00:00:00:fe up`)
	} else {
		cmd = exec.Command(os.Args[0], os.Args[1:]...)
		cmd.Env = append(os.Environ(), insideVariable+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		if inside || cmd.ProcessState == nil {
			fmt.Println("this suite needs root, iproute2 and nftables:", err)
		}
		os.Exit(1)
	}
	if inside {
		m.Run()
	}
}

func shell(t testing.TB, script string, args ...string) {
	t.Helper()
	if said, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v: %s", script, args, err, said)
	}
}

// network is one host for each daemon, on one switch. The test itself reaches them all.
type network struct {
	t     testing.TB
	hosts map[*harness.Daemon]int
}

func (n *network) name(d *harness.Daemon) string { return fmt.Sprint("host", n.hosts[d]) }
func (n *network) ip(d *harness.Daemon) string   { return fmt.Sprint("10.77.0.", n.hosts[d]) }

// on turns a fleet's way to declare a daemon into one that gives it a host.
func (n *network) on(declare func(string, ...string) *harness.Daemon) func(string, ...string) *harness.Daemon {
	return func(name string, settings ...string) *harness.Daemon {
		d := declare(name, settings...)
		n.hosts[d] = len(n.hosts) + 1
		launcher := d.DataDir + ".sh"
		shell(n.t, `ip netns add "$1"; ip link add "$1" type veth peer name eth0 netns "$1"; ip link set "$1" master switch up
			ip -n "$1" address add "$2/24" dev eth0; ip -n "$1" link set eth0 up; ip -n "$1" link set lo up
			printf '#!/bin/sh\nexec nsenter --net=/run/netns/%s "%s" "$@"\n' "$1" "$3" >"$4"; chmod +x "$4"`,
			n.name(d), n.ip(d), d.Program, launcher)
		d.Program, d.Address = launcher, n.ip(d)+":7700"
		d.URL = "http://" + d.Address
		d.Set("http.address="+d.Address, "tls.disabled=true")
		return d
	}
}

// nft gives rules to some hosts, all at once.
func (n *network) nft(hosts []*harness.Daemon, rules string) {
	args := []string{rules}
	for _, d := range hosts {
		args = append(args, n.name(d))
	}
	shell(n.t, `rules=$1; shift; printf '%s\n' "$@" | xargs -P0 -I{} nsenter --net=/run/netns/{} nft "$rules"`, args...)
}

// deafen has each of the listeners drop what the speakers send.
func (n *network) deafen(listeners, speakers []*harness.Daemon) (heal func()) {
	var sources []string
	for _, d := range speakers {
		sources = append(sources, n.ip(d))
	}
	n.nft(listeners, "table ip cut { chain input { type filter hook input priority 0; ip saddr { "+strings.Join(sources, ", ")+" } drop; }; }")
	return func() { n.nft(listeners, "flush ruleset") }
}

// others returns every daemon but these.
func (n *network) others(these ...*harness.Daemon) (others []*harness.Daemon) {
	for d := range n.hosts {
		if !slices.Contains(these, d) {
			others = append(others, d)
		}
	}
	return others
}

// isolate cuts some daemons off from the rest, both ways.
func (n *network) isolate(island ...*harness.Daemon) (heal func()) {
	rest := n.others(island...)
	return both(n.deafen(island, rest), n.deafen(rest, island))
}

func both(first, second func()) func() { return func() { first(); second() } }
