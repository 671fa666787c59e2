package runner

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier/leaf"
)

const (
	// leastCheckTime is how long a check may take, even if the interval is shorter.
	leastCheckTime = 2 * time.Second
	// firstCheckAfter is doubled up to the interval, so that a quick starter is soon healthy.
	firstCheckAfter = 25 * time.Millisecond
	// retellAfter spaces the reports of a check whose error reads differently each time.
	retellAfter = time.Second
)

type healthState int

const (
	healthUnchecked healthState = iota
	// healthUnknown holds back the observation of an adopted instance until its first check, so that a
	// master's restart does not take a healthy one out of service.
	healthUnknown
	healthChecked
)

// Each check makes its own connection, as a new client would, and goes through no proxy.
var checkTransport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}

func (r *Runner) startChecks(a *attempt) {
	if a.Health == nil || a.health != healthUnchecked || r.closed {
		return
	}
	if a.health = healthChecked; a.inherited {
		a.health = healthUnknown
	}
	health, address := *a.Health, a.run.Addresses[a.Health.Port]
	r.workers.Go(func() { r.keepChecking(a, health, address) })
}

func (r *Runner) keepChecking(a *attempt, health task.Health, address string) {
	interval, wait := time.Duration(health.Interval), firstCheckAfter
	var toldAt time.Time
	for failingSince := time.Now(); ; wait = min(2*wait, interval) {
		began := time.Now()
		err := check(r.ctx, health, address)
		if err == nil {
			failingSince, wait = time.Time{}, interval
		} else if failingSince.IsZero() {
			failingSince = began
		}
		message := ""
		if err != nil {
			message = strings.ToValidUTF8(fmt.Sprintf("its health check fails: %.300v", err), "?")
		}
		r.mu.Lock()
		reworded := message != a.run.Message && time.Since(toldAt) >= retellAfter
		if a.phase == leaf.Running && (a.run.Healthy != (err == nil) || a.health == healthUnknown || reworded) {
			a.run.Healthy, a.run.Message, a.health, toldAt = err == nil, message, healthChecked, time.Now()
			r.observe(a)
		}
		if err != nil && time.Since(failingSince) >= time.Duration(health.Grace) && !r.closed {
			message := fmt.Sprintf("its health check failed for %s: %v", health.Grace, err)
			r.stop(a, leaf.Stop{Attempt: a.Attempt, Reason: task.ReasonUnhealthy, Message: message})
		}
		r.mu.Unlock()
		select {
		case <-r.ctx.Done():
			return
		case <-a.over:
			return
		case <-time.After(min(wait, interval)):
		}
	}
}

func check(ctx context.Context, health task.Health, address string) error {
	ctx, cancel := context.WithTimeout(ctx, max(time.Duration(health.Interval), leastCheckTime))
	defer cancel()
	if health.Path == "" {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	// The slash keeps a path from being read as part of the host.
	url := "http://" + address + "/" + strings.TrimPrefix(health.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := checkTransport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("GET %s: %w", url, err)
	}
	defer reply.Body.Close()
	if reply.StatusCode < 200 || reply.StatusCode > 399 {
		return fmt.Errorf("GET %s gave %d", url, reply.StatusCode)
	}
	return nil
}

// checkMessage returns the error of the last check, if one was made and failed.
func (a *attempt) checkMessage() string {
	if a.health == healthUnchecked {
		return ""
	}
	return a.run.Message
}
