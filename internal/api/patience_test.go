package api

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/tier"
)

// patience is far longer than a prompt client needs, even on a busy machine. Every limit on a
// request but that of a stream is at most twice it.
const patience = 2 * time.Second

// serveRoutes serves the routes that add gives it, which must need no core, and returns a way to connect.
func serveRoutes(t *testing.T, add func(*Server)) (*Server, func(request string) (net.Conn, *bufio.Reader)) {
	t.Helper()
	t.Parallel()
	keys, err := auth.NewKeyring(auth.Settings{Tokens: []string{"secret"}})
	if err != nil {
		t.Fatal(err)
	}
	s := newServer(Config{Kind: tier.Node, Keys: keys, Fault: func() error { return nil }, Log: slog.New(slog.DiscardHandler), Patience: patience}, nil)
	add(s)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := s.HTTP()
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { s.Close(); server.Close() })
	return s, func(request string) (net.Conn, *bufio.Reader) {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		fmt.Fprint(conn, request)
		return conn, bufio.NewReader(conn)
	}
}

func head(line, token string, length int) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", line, token, length)
}

func answer(from *bufio.Reader) (status int, body string, err error) {
	response, err := http.ReadResponse(from, nil)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return response.StatusCode, string(content), err
}

func TestSlowAndEndlessRequestsAreCutOff(t *testing.T) {
	_, connect := serveRoutes(t, func(*Server) {})
	cases := map[string]struct{ request, says string }{
		"silence":              {"", ""},
		"endless headers":      {"POST /v1/tasks HTTP/1.1\r\nX: ", ""},
		"huge headers":         {"GET /healthz HTTP/1.1\r\nX: " + strings.Repeat("x", 70<<10), ""},
		"a dripping body":      {head("POST /v1/tasks", "secret", 100_000), "408"},
		"a stranger's body":    {head("POST /v1/tasks", "wrong", 100_000), "401"},
		"an announced monster": {head("POST /v1/tasks", "secret", maxBodyBytes+1), "413"},
	}
	ends := make(chan string)
	for name, c := range cases {
		conn, replies := connect(c.request)
		go func() {
			for c.request != "" {
				time.Sleep(patience / 4)
				if _, err := conn.Write([]byte(" ")); err != nil {
					return
				}
			}
		}()
		go func() {
			said, err := io.ReadAll(replies)
			if isTimeout(err) || !strings.Contains(string(said), c.says) {
				t.Errorf("%s: got %q, %v", name, said, err)
			}
			ends <- name
		}()
	}
	for range cases {
		<-ends
	}
}

func TestAClientThatStopsReadingIsCutOff(t *testing.T) {
	ended := make(chan struct{})
	_, connect := serveRoutes(t, func(s *Server) {
		s.router.Get("/large", s.serve(Route{Local: true}, func(c *Call) error {
			defer close(ended)
			if err := c.writeJSON(http.StatusOK, "application/json", strings.Repeat("x", 24<<20)); !isTimeout(err) {
				t.Errorf("the write gave %v", err)
			}
			return nil
		}))
	})
	connect(head("GET /large", "", 0))
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("the handler still writes")
	}
}

func TestWaitsStreamsAndUpgradesOutlastEveryLimit(t *testing.T) {
	const long = patience * 5 / 2
	_, connect := serveRoutes(t, func(s *Server) {
		Handle(s, Route{Method: http.MethodPost, Path: "/wait", Role: auth.Read, Local: true}, func(c *Call, _ *struct{}) (string, error) {
			time.Sleep(long)
			return "waited", c.Err()
		})
		s.Stream(Route{Method: http.MethodGet, Path: "/stream", Local: true}, bytesType, func(c *Call, w io.Writer) error {
			fmt.Fprint(w, "streamed")
			time.Sleep(long)
			return c.Err()
		})
		s.Upgrade("/echo", auth.Admin, echo)
	})
	_, waited := connect(head("POST /wait", "secret", 2) + "{}")
	_, streamed := connect(head("GET /stream", "", 0))
	conn, echoed := connect(head("GET /echo", "secret", 0))
	for want, replies := range map[string]*bufio.Reader{`"waited"` + "\n": waited, "streamed": streamed} {
		if status, body, err := answer(replies); status != http.StatusOK || body != want || err != nil {
			t.Errorf("got %d %q, %v; want %q", status, body, err, want)
		}
	}
	if !echoes(conn, echoed) {
		t.Error("the upgraded connection was cut")
	}
}

// echo returns at once, as a handler does that passes its connection on.
func echo(w http.ResponseWriter, _ *http.Request, _ auth.User) {
	if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
		go func() { _, _ = io.Copy(conn, buffered) }()
	}
}

func echoes(conn net.Conn, replies *bufio.Reader) bool {
	fmt.Fprintln(conn, "hello")
	line, _ := replies.ReadString('\n')
	return line == "hello\n"
}

func TestAnUpgradeLastsAsLongAsItsUser(t *testing.T) {
	s, connect := serveRoutes(t, func(s *Server) { s.Upgrade("/echo", auth.Submit, echo) })
	reload := func(accounts ...auth.Account) {
		if err := s.config.Keys.Reload(auth.Settings{Tokens: []string{"secret"}, Accounts: accounts}); err != nil {
			t.Fatal(err)
		}
		s.Reauthorize()
	}
	user := func(name string, role auth.Role, maxPriority int) auth.Account {
		return auth.Account{User: auth.User{Name: name, Role: role, MaxPriority: &maxPriority}, Tokens: []string{name}}
	}
	reload(user("kept", auth.Submit, 5), user("removed", auth.Submit, 5), user("demoted", auth.Admin, 5), user("limited", auth.Submit, 5))
	alive := map[string]func() bool{}
	for _, name := range []string{"kept", "removed", "demoted", "limited"} {
		conn, replies := connect(head("GET /echo", name, 0))
		if alive[name] = func() bool { return echoes(conn, replies) }; !alive[name]() {
			t.Fatalf("%s has no connection", name)
		}
	}
	reload(user("kept", auth.Submit, 5), user("demoted", auth.Submit, 5), user("limited", auth.Submit, 4))
	for name, isAlive := range alive {
		if got := isAlive(); got != (name == "kept") {
			t.Errorf("the connection of %s is alive: %v", name, got)
		}
	}
}

func TestAPanicTellsTheClientNothing(t *testing.T) {
	_, connect := serveRoutes(t, func(s *Server) {
		Handle(s, Route{Method: http.MethodGet, Path: "/bug", Local: true}, func(*Call, *None) (None, error) { panic("hunter2") })
	})
	_, replies := connect(head("GET /bug", "", 0))
	if status, body, err := answer(replies); status != http.StatusInternalServerError || strings.Contains(body, "hunter2") || err != nil {
		t.Errorf("got %d %q, %v", status, body, err)
	}
}
