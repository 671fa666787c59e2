package descriptors

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestSocketsLeaveTheReserveToFiles(t *testing.T) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}) != nil {
		t.Fatal("cannot lower the limit")
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) }()
	for dialer := (net.Dialer{Control: Within(100)}); ; {
		conn, err := dialer.Dial("udp", "127.0.0.1:9") // This sends nothing.
		if err != nil {
			if !strings.Contains(err.Error(), "limit of 128 open files") {
				t.Fatal(err)
			}
			break
		}
		defer conn.Close()
		if InReserve(conn) {
			t.Fatal("a socket is in the reserve")
		}
	}
	for range 31 {
		file, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
	}
	conn, err := net.Dial("udp", "127.0.0.1:9")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if !InReserve(conn) {
		t.Error("the last descriptor is not in the reserve")
	}
}
