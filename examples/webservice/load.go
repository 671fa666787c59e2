package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

const (
	workers = 4
	pause   = 20 * time.Millisecond
)

// load is the service's users.
type load struct {
	client *client.Client

	mu       sync.Mutex
	answers  map[string]int
	failures []error
}

// start sends requests until stop is called, which waits for those in flight.
func (l *load) start(ctx context.Context) (stop func()) {
	var running sync.WaitGroup
	sending, cancel := context.WithCancel(ctx)
	for range workers {
		running.Go(func() {
			for ; sending.Err() == nil; time.Sleep(pause) {
				l.request(ctx)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (l *load) request(ctx context.Context) {
	answer, err := l.fetch(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures = append(l.failures, err)
	} else {
		l.answers[answer]++
	}
}

// fetch asks a healthy instance. An instance serves for two seconds after it was last shown as
// healthy, so a busier client could look them up once a second.
func (l *load) fetch(ctx context.Context) (string, error) {
	status, err := l.client.Service(ctx, *name)
	if err != nil {
		return "", err
	}
	healthy := slices.DeleteFunc(status.Instances, func(i task.Instance) bool { return !i.Healthy })
	if len(healthy) == 0 {
		return "", errors.New("no instance is healthy")
	}
	url := "http://" + healthy[rand.IntN(len(healthy))].Addresses["http"]
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	// On a kept connection the transport would repeat a request that failed.
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s gave %s", url, reply.Status)
	}
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}
