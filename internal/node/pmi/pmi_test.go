package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tasktier/tasktier/tier"
)

// client is a rank's end of its connection.
type client struct {
	conn    net.Conn
	replies *bufio.Reader
	served  chan error
}

func (c *client) say(line string) { fmt.Fprintln(c.conn, line) }

func (c *client) ask(line string) string {
	c.say(line)
	reply, _ := c.replies.ReadString('\n')
	return strings.TrimSuffix(reply, "\n")
}

// gang starts so many servers, on loopback.
func gang(t *testing.T, size int) (clients []*client, roster *tier.Roster) {
	roster = &tier.Roster{Nodes: []tier.RosterNode{{Host: "127.0.0.1", Ranks: size}}, Secret: t.Name()}
	for rank := 0; Listens(rank, size); rank++ {
		// Nothing else uses this address, so the port stays free.
		roster.Nodes[0].Host = "127.19.0.1"
		listener, err := net.Listen("tcp", "127.19.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		roster.PMIPorts = append(roster.PMIPorts, listener.Addr().(*net.TCPAddr).Port)
		listener.Close()
	}
	for rank := range size {
		ours, theirs := net.Pipe()
		c := &client{ours, bufio.NewReader(ours), make(chan error, 1)}
		go func() {
			c.served <- Serve(Configure(roster, rank, size), theirs)
			theirs.Close()
		}()
		t.Cleanup(func() { ours.Close() })
		clients = append(clients, c)
	}
	return clients, roster
}

func TestEveryRankGetsEveryKeyAfterEachBarrier(t *testing.T) {
	clients, roster := gang(t, 2*fanOut+6)
	// One that lacks the secret must not take the place of rank 1.
	if stranger, err := net.Dial("tcp", Configure(roster, 1, len(clients)).Parent); err == nil {
		defer stranger.Close()
		_, _ = stranger.Write(hello("another gang", 1))
	}
	var ranks sync.WaitGroup
	for rank, c := range clients {
		ranks.Go(func() {
			for round := range 2 {
				c.ask(fmt.Sprintf("cmd=put kvsname=k key=%d-%d value=of %d\xff", round, rank, rank))
				if reply := c.ask("cmd=barrier_in"); reply != "cmd=barrier_out rc=0" {
					t.Errorf("rank %d leaves the barrier with %q", rank, reply)
				}
				for other := range clients {
					if reply := c.ask(fmt.Sprintf("cmd=get kvsname=k key=%d-%d", round, other)); !strings.HasSuffix(reply, fmt.Sprintf("value=of %d\xff", other)) {
						t.Errorf("rank %d gets %q of rank %d", rank, reply, other)
						return
					}
				}
			}
			c.conn.Close()
			if err := <-c.served; err != nil {
				t.Errorf("rank %d: %v", rank, err)
			}
		})
	}
	ranks.Wait()
}

func TestOneRankAlone(t *testing.T) {
	clients, _ := gang(t, 1)
	for _, step := range [][2]string{
		{"cmd=init pmi_version=2 pmi_subversion=0", "rc=-1"},
		{"cmd=init pmi_version=1 pmi_subversion=1", "rc=0"},
		{"cmd=get_universe_size", "size=1"},
		{"cmd=get kvsname=k key=PMI_process_mapping", "value=(vector,(0,1,1))"},
		{"cmd=get kvsname=k key=absent", "rc=-1"},
		{"cmd=put kvsname=k key=long value=" + strings.Repeat("x", maxValue+1), "rc=-1"},
		{"cmd=lookup_name service=s", "cmd=lookup_result"},
		{"cmd=barrier_in", "cmd=barrier_out"},
	} {
		if reply := clients[0].ask(step[0]); !strings.Contains(reply, step[1]) {
			t.Errorf("%.50s: got %q, want %q", step[0], reply, step[1])
		}
	}
	refused := false
	for i := 0; i <= maxPut/maxValue && !refused; i++ {
		refused = strings.Contains(clients[0].ask(fmt.Sprintf("cmd=put kvsname=k key=%d value=%s", i, strings.Repeat("x", maxValue))), "1MiB")
	}
	if !refused {
		t.Error("a rank may put without bound")
	}
	clients[0].say("mcmd=spawn")
	if err := <-clients[0].served; err == nil || !strings.Contains(err.Error(), "MPI_Comm_spawn") {
		t.Errorf("a spawn gives %v", err)
	}
}

func TestAbort(t *testing.T) {
	for code, want := range map[string]int{"7": 7, "-1": 255, "256": 1, "x": 1} {
		clients, _ := gang(t, 1)
		clients[0].say("cmd=abort exitcode=" + code)
		if err := <-clients[0].served; !errors.Is(err, Abort{want}) {
			t.Errorf("the code %s gives %v", code, err)
		}
	}
	clients, _ := gang(t, 3)
	for _, c := range clients {
		c.say("cmd=barrier_in")
	}
	for _, c := range clients {
		_, _ = c.replies.ReadString('\n')
	}
	clients[2].say("cmd=abort exitcode=0")
	for rank, c := range clients {
		if err := <-c.served; !errors.Is(err, Abort{}) {
			t.Errorf("an abort with 0 gives rank %d %v", rank, err)
		}
	}
}

func TestABarrierFailsOnceARankHasGone(t *testing.T) {
	defer func(was time.Duration) { lossPause = was }(lossPause)
	lossPause = time.Millisecond
	clients, _ := gang(t, 2)
	clients[0].say("cmd=barrier_in")
	clients[1].ask("cmd=barrier_in")
	_, _ = clients[0].replies.ReadString('\n')
	clients[1].conn.Close()
	clients[0].say("cmd=barrier_in")
	if err := <-clients[0].served; err == nil || !strings.Contains(err.Error(), "rank 1 has ended") {
		t.Errorf("got %v", err)
	}
}

func TestMapping(t *testing.T) {
	nodes := []tier.RosterNode{{Ranks: 4}, {Ranks: 4}, {Ranks: 1}}
	if got := mapping(nodes); got != "(vector,(0,2,4),(2,1,1))" {
		t.Errorf("got %s", got)
	}
	for i := range 200 {
		nodes = append(nodes, tier.RosterNode{Ranks: 1 + i%2})
	}
	if got := mapping(nodes); got != "" {
		t.Errorf("a mapping of %d bytes is offered", len(got))
	}
}
