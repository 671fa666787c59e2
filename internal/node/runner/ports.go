package runner

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// port is a TCP port that is an attempt's.
type port struct {
	number int
	// claim is an abstract Unix socket named after the port, or -1. Nothing connects to it: it keeps the
	// other nodes of this host, and this one, from picking a port that a task has not yet bound.
	claim int
}

// pickPorts gives an attempt a free port for each name.
func (r *Runner) pickPorts(a *attempt) (err error) {
	a.ports, err = r.findPorts(len(a.Ports))
	return err
}

// findPorts claims so many free ports, and with an error returns those that it got. It starts at random,
// so that a port is seldom reused while clients may still have its last owner's address.
func (r *Runner) findPorts(n int) (found []port, err error) {
	if n == 0 {
		return nil, nil
	}
	first, size := r.config.FirstPort, r.config.LastPort-r.config.FirstPort+1
	start := rand.IntN(size)
	for i := 0; i < size && len(found) < n; i++ {
		if p := keepPort(first + (start+i)%size); p.claim >= 0 && unbound(p.number) {
			found = append(found, p)
		} else {
			p.free()
		}
	}
	if len(found) < n {
		err = fmt.Errorf("node.ports (%d-%d) has %d ports free and the task needs %d", first, r.config.LastPort, len(found), n)
	}
	return found, err
}

// keepPort claims a port if nobody else has.
func keepPort(number int) port {
	claim, _ := bind(syscall.AF_UNIX, &syscall.SockaddrUnix{Name: "@tasktier/port/" + strconv.Itoa(number)})
	return port{number: number, claim: claim}
}

// unbound reports whether a task could bind the port on any address, with no socket option.
func unbound(number int) bool {
	for family, address := range map[int]syscall.Sockaddr{
		syscall.AF_INET:  &syscall.SockaddrInet4{Port: number},
		syscall.AF_INET6: &syscall.SockaddrInet6{Port: number},
	} {
		fd, err := bind(family, address)
		if err == nil {
			_ = syscall.Close(fd)
		} else if family == syscall.AF_INET || errors.Is(err, syscall.EADDRINUSE) {
			return false
		}
	}
	return true
}

func bind(family int, address syscall.Sockaddr) (int, error) {
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := syscall.Bind(fd, address); err != nil {
		_ = syscall.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (p *port) free() {
	if p.claim >= 0 {
		_ = syscall.Close(p.claim)
		p.claim = -1
	}
}

func (a *attempt) freePorts() {
	for i := range a.ports {
		a.ports[i].free()
	}
	for i := range a.rankPorts {
		a.rankPorts[i].free()
	}
}

func (r *Runner) addresses(a *attempt) map[string]string {
	if len(a.ports) == 0 || len(a.ports) != len(a.Ports) {
		return nil
	}
	addresses := map[string]string{}
	for i, name := range a.Ports {
		addresses[name] = net.JoinHostPort(r.config.Host, strconv.Itoa(a.ports[i].number))
	}
	return addresses
}
