//go:build files

package files

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	store "github.com/tasktier/tasktier/internal/host/files"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

var weed = flag.String("weed", "", "the `program` of SeaweedFS")

// seaweed is an S3 server on loopback, which checks signatures and has the bucket "fleet".
type seaweed struct {
	t    *testing.T
	url  string
	args []string
	cmd  *exec.Cmd
}

func newSeaweed(t *testing.T) *seaweed {
	if *weed == "" {
		t.Skip("give -weed, as .ci/suites/files.sh does")
	}
	// The daemons inherit these.
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": "/dev/null", "AWS_SHARED_CREDENTIALS_FILE": "/dev/null", "AWS_PROFILE": "",
	} {
		t.Setenv(name, value)
	}
	dir, port := t.TempDir(), harness.Port(t)
	write(t, dir+"/s3.json", `{"identities": [{"name": "all", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin"]}]}`, 0o600)
	s := &seaweed{t: t, url: fmt.Sprint("http://127.0.0.1:", port), args: []string{
		"server", "-dir", dir, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64",
		"-volume.max=32", "-s3", "-s3.config", dir + "/s3.json", "-s3.port", fmt.Sprint(port), "-s3.port.iceberg=0",
		"-s3.localSocket", dir + "/s3.sock", "-filer.localSocket", dir + "/filer.sock",
	}}
	for _, name := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		s.args = append(s.args, fmt.Sprint("-", name, "=", harness.Port(t)))
	}
	s.start()
	t.Cleanup(s.kill)
	admin := s3.New(s3.Options{BaseEndpoint: &s.url, UsePathStyle: true, Region: "us-east-1", Credentials: credentials.NewStaticCredentialsProvider("key", "secret", "")})
	harness.Eventually(t, "the bucket is made", func() bool {
		_, err := admin.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("fleet")})
		return err == nil
	})
	return s
}

func (s *seaweed) start() {
	s.cmd = exec.Command(*weed, s.args...)
	s.cmd.Dir, s.cmd.SysProcAttr = s.args[2], &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(s.t, s.cmd.Start())
}

func (s *seaweed) kill() {
	_ = s.cmd.Process.Kill() // It may have been killed already.
	_ = s.cmd.Wait()
}

func TestS3(t *testing.T) {
	server := newSeaweed(t)
	const part = 5 << 20
	bucket, err := store.OpenStore(t.Context(), "s3://fleet/some/prefix", store.S3Config{Endpoint: server.url, Spool: t.TempDir(), PartBytes: part})
	check(t, err)
	for _, s := range []store.Store{bucket, store.Dir(t.TempDir())} {
		for _, size := range []int{0, 1, part, 2*part + 1} {
			text := strings.Repeat("0123456", size/7+1)[:size]
			broken := io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrUnexpectedEOF))
			want(t, "a put that breaks off fails", s.Put(t.Context(), "a/o", broken) != nil, true)
			_, sizeErr := s.Size(t.Context(), "a/o")
			_, openErr := s.Open(t.Context(), "a/o")
			want(t, fmt.Sprint("it leaves nothing: ", sizeErr, openErr), errors.Is(sizeErr, fs.ErrNotExist) && errors.Is(openErr, fs.ErrNotExist), true)
			check(t, s.Put(t.Context(), "a/o", strings.NewReader(text)))
			object, err := s.Open(t.Context(), "a/o")
			check(t, err)
			got, err := io.ReadAll(object)
			check(t, err, object.Close(), s.Remove(t.Context(), "a/o"), s.Remove(t.Context(), "a/o"))
			want(t, fmt.Sprintf("%T with %d bytes", s, size), string(got), text)
		}
	}

	f, c, _ := pair(t, "files.store=s3://fleet/tree", "files.endpoint="+server.url)
	f.Start()
	waiting, running := once("cat f"), once("until [ -e $1/go ]; do sleep 0.05; done; echo made > o; echo why; exit 1", f.Dir)
	waiting.Files, running.Outputs = []task.File{put(t, c, "f", "stored")}, []string{"o"}
	put(t, c, "f", "unnamed")
	ending := c.Await(c.Submit(running), task.Running).ID

	server.kill()
	starting := c.Submit(waiting)
	write(t, f.Dir+"/go", "", 0o600)
	awaitMessage(t, c, starting, "waits for its files")
	awaitMessage(t, c, ending, "waits to store its outputs")
	c.Do(http.MethodPut, "/v1/files/"+digestOf("x"), "x").Want(http.StatusServiceUnavailable)
	c.Run(harness.Shell("true"))
	server.start()
	want(t, "attempts", len(c.Await(starting, task.Success).Attempts)+len(c.Await(ending, task.Fail).Attempts), 2)
	want(t, "the file and the outputs", c.Output(starting)+" "+outputsOf(t, c, ending), "stored o=made")

	bucket, err = store.OpenStore(t.Context(), "s3://fleet", store.S3Config{Endpoint: server.url})
	check(t, err)
	objects := func(n int) func() bool {
		return func() bool {
			found := 0
			return bucket.List(t.Context(), "tree", func(page []store.Object) error { found += len(page); return nil }) == nil && found == n
		}
	}
	harness.Eventually(t, "the log is archived", objects(4))
	c.Set("files.grace=1s")
	c.Restart()
	harness.Eventually(t, "the file that nothing names has gone", objects(3))
}
