package harness

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
)

func TestAReservedPortGoesOnlyToWhoeverNamesIt(t *testing.T) {
	reserved := map[int]bool{}
	for range 300 {
		reserved[Port(t)] = true
	}
	// Were they not held, about twenty of these would be among them.
	for range 1000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if listener.Close(); reserved[listener.Addr().(*net.TCPAddr).Port] {
			t.Fatalf("%v was given away", listener.Addr())
		}
	}
	address := fmt.Sprint("127.0.0.1:", Port(t))
	for range 2 {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("with no server a dial gave %v", err)
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
