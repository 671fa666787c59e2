// Webservice rolls an HTTP service from one version to the next under load, and counts the requests
// that failed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

var (
	name     = flag.String("name", "webservice", "the service's name")
	replicas = flag.Int("replicas", 3, "how many instances to run")
	version  = flag.String("serve", "", "for the service's own instances, the version to answer with")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	run := drive
	if *version != "" {
		run = serve
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func drive() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	c, err := client.New(client.Config{URLs: strings.Split(os.Getenv("TASKTIER_URL"), ","), Token: os.Getenv("TASKTIER_TOKEN")})
	if err != nil {
		return fmt.Errorf("set TASKTIER_URL and TASKTIER_TOKEN as tierctl dev prints them: %w", err)
	}
	if _, err := c.Service(ctx, *name); err == nil {
		return fmt.Errorf("there is a service named %s already; choose another with -name", *name)
	} else if !errors.Is(err, task.ErrNotFound) {
		return err
	}
	defer func() { _ = c.DeleteService(context.Background(), *name) }()
	if err := deploy(ctx, c, "v1"); err != nil {
		return err
	}

	users := &load{client: c, answers: map[string]int{}}
	users.request(ctx)
	stopLoad := users.start(ctx)
	err = deploy(ctx, c, "v2")
	stopLoad()
	if err != nil {
		return err
	}
	users.request(ctx)
	fmt.Printf("v1 answered %d, v2 answered %d, and %d failed\n", users.answers["v1"], users.answers["v2"], len(users.failures))
	return errors.Join(users.failures...)
}

// deploy returns once every instance is healthy and of this version.
func deploy(ctx context.Context, c *client.Client, version string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	status, err := c.PutService(ctx, task.Service{
		Name: *name, Replicas: replicas, Health: &task.Health{Port: "http", Path: "/"},
		Task: task.Spec{Command: []string{self, "-serve", version}, Ports: []string{"http"}, Resources: task.Request{MilliCPU: 100}},
	})
	for ; err == nil; status, err = c.Service(ctx, *name) {
		switch status.State {
		case task.ServiceReady:
			log.Printf("%s is ready at %s", *name, version)
			return nil
		case task.ServiceHalted:
			return errors.New(status.Message)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}
