// Command racer stands in for a daemon that has a data race, and that runs until it is killed.
package main

import (
	"fmt"
	"sync"
	"time"
)

func main() {
	count, done := 0, sync.WaitGroup{}
	done.Go(func() { count++ })
	// Sleeping orders nothing for the detector. It keeps the writes apart, since two at one instant can go unseen.
	time.Sleep(50 * time.Millisecond)
	count++
	done.Wait()
	fmt.Println("counted", count)
	time.Sleep(2 * time.Minute)
}
