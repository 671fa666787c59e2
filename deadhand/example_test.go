package deadhand_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"time"

	"github.com/tasktier/tasktier/deadhand"
)

// A worker serves a switch and stops when it trips. Its supervisor pings it for as long as it lives.
func Example() {
	hand := deadhand.New(time.Second)
	worker := httptest.NewServer(hand)
	defer worker.Close()

	supervisor, die := context.WithCancel(context.Background())
	go deadhand.KeepAlive(supervisor, worker.URL+deadhand.Path, 100*time.Millisecond) //nolint:errcheck // it ends with its context
	die()

	<-hand.Tripped()
	fmt.Println("no pings: stopping")
	// Output: no pings: stopping
}
