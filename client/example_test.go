package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// Run a command, follow its output and read its result. `tierctl dev` prints the two variables.
func Example() {
	c, err := client.New(client.Config{URLs: []string{os.Getenv("TASKTIER_URL")}, Token: os.Getenv("TASKTIER_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	status, err := c.Submit(ctx, task.Spec{Command: []string{"echo", "hello"}})
	if err != nil {
		log.Fatal(err)
	}
	if err := c.Logs(ctx, status.ID, client.LogOptions{Follow: true}, os.Stdout); err != nil {
		log.Fatal(err)
	}
	if status, err = c.Wait(ctx, status.ID); err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State, "on", status.Node)
}

// A request that is at fault names its field, whether the client or the daemon finds the fault.
func ExampleClient_Submit_invalid() {
	c, err := client.New(client.Config{URLs: []string{"http://127.0.0.1:7700"}})
	if err != nil {
		log.Fatal(err)
	}
	_, err = c.Submit(context.Background(), task.Spec{Command: []string{"true"}, Retries: -1})
	if fault, ok := errors.AsType[*task.FieldError](err); ok {
		fmt.Println(fault.Field, fault.Message)
	}
	// Output: retries is negative
}
