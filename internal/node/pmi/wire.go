package pmi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
)

// The limits that a rank is told of, and the most that it may put.
const (
	maxName  = 256
	maxKey   = 64
	maxValue = 1024
	maxLine  = 4096
	maxPut   = 1 << 20
)

// storeName is that of the one store of keys that a gang has.
const storeName = "tasktier"

// Abort is the error with which Serve says that MPI_Abort was called.
type Abort struct{ Code int }

func (a Abort) Error() string { return "MPI_Abort with " + strconv.Itoa(a.Code) }

var errHungUp = errors.New("the rank has hung up")

// server is one rank's.
type server struct {
	Config
	tree *tree
	// known has every key that the rank can get, and fresh those that it has put since the last barrier.
	known, fresh keys
	putBytes     int
}

// Serve answers a rank until it hangs up, which is no error.
func Serve(c Config, rank io.ReadWriter) error {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	s := &server{Config: c, known: keys{}, fresh: keys{}}
	if c.Mapping != "" {
		s.known["PMI_process_mapping"] = c.Mapping
	}
	var err error
	if s.tree, err = join(ctx, stop, c); err != nil {
		return err
	}
	defer s.tree.close()
	lines := make(chan string)
	go readLines(ctx, stop, rank, lines)
	for err == nil {
		select {
		case line := <-lines:
			var reply string
			if reply, err = s.answer(ctx, parse(line)); reply != "" {
				_, _ = io.WriteString(rank, reply+"\n") // A rank that has gone is noticed by its reader.
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if errors.Is(err, Abort{}) {
		// To the gang, a rank that exits with 0 ends nobody.
		s.tree.abort()
	}
	if errors.Is(err, errHungUp) {
		return nil
	}
	return err
}

func readLines(ctx context.Context, stop context.CancelCauseFunc, rank io.Reader, lines chan<- string) {
	scanner := bufio.NewScanner(rank)
	scanner.Buffer(nil, maxLine)
	for scanner.Scan() {
		select {
		case lines <- scanner.Text():
		case <-ctx.Done():
			return
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		stop(fmt.Errorf("the rank wrote a line of over %d bytes to PMI_FD", maxLine))
	}
	stop(errHungUp)
}

// request is the words of one line, each name=value. A value that is put runs to the end of the line.
type request map[string]string

func parse(line string) request {
	line, value, _ := strings.Cut(line, " value=")
	r := request{"value": value}
	for word := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(word, "=")
		r[name] = value
	}
	return r
}

func (s *server) answer(ctx context.Context, r request) (reply string, err error) {
	switch r["cmd"] {
	case "init":
		if r["pmi_version"] != "1" {
			return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1", nil
		}
		return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0", nil
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0", maxName, maxKey, maxValue), nil
	case "get_appnum":
		return "cmd=appnum appnum=0 rc=0", nil
	case "get_universe_size":
		return fmt.Sprintf("cmd=universe_size size=%d rc=0", s.Size), nil
	case "get_my_kvsname":
		return "cmd=my_kvsname kvsname=" + s.name() + " rc=0", nil
	case "put":
		return "cmd=put_result " + s.put(r["key"], r["value"]), nil
	case "get":
		if value, found := s.known[r["key"]]; found {
			return "cmd=get_result rc=0 msg=success value=" + value, nil
		}
		return "cmd=get_result rc=-1 msg=key_not_found", nil
	case "barrier_in":
		all, err := s.tree.exchange(ctx, s.fresh)
		if err != nil {
			return "", err
		}
		maps.Copy(s.known, all)
		s.fresh = keys{}
		return "cmd=barrier_out rc=0", nil
	case "finalize":
		return "cmd=finalize_ack rc=0", nil
	case "abort":
		return "", Abort{exitCode(r["exitcode"])}
	case "publish_name", "unpublish_name", "lookup_name":
		return "cmd=" + strings.TrimSuffix(r["cmd"], "_name") + "_result info=ok rc=1 msg=not_supported", nil
	}
	if r["mcmd"] == "spawn" {
		return "", errors.New("MPI_Comm_spawn is not supported: a gang has all its ranks from the start")
	}
	return "", fmt.Errorf("the command %.40q is not one of PMI-1", r["cmd"])
}

// name differs from gang to gang, since libraries name their shared memory after it.
func (s *server) name() string {
	return storeName + "_" + strconv.FormatUint(digest(s.Secret), 36)
}

// exitCode is what a shell would show, but that no failure becomes 0.
func exitCode(text string) int {
	code, err := strconv.Atoi(text)
	if err != nil || (code != 0 && code&0xff == 0) {
		return 1
	}
	return code & 0xff
}

func (s *server) put(key, value string) string {
	switch size := len(key) + len(value); {
	case key == "" || len(key) > maxKey || len(value) > maxValue:
		return "rc=-1 msg=key_or_value_has_a_wrong_length"
	case s.putBytes+size > maxPut:
		return "rc=-1 msg=a_rank_may_put_at_most_1MiB"
	default:
		s.known[key], s.fresh[key], s.putBytes = value, value, s.putBytes+size
		return "rc=0 msg=success"
	}
}
