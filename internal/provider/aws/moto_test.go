//go:build backends

package aws

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

// startMoto returns the URL of a moto that ends with the test.
func startMoto(t *testing.T) string {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // This has it put back afterwards.
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	cache, _ := os.UserCacheDir()
	program := filepath.Join(cmp.Or(os.Getenv("TASKTIER_CACHE"), filepath.Join(cache, "tasktier")), "backends/moto/bin/moto_server")
	port := strconv.Itoa(harness.Port(t))
	cmd := exec.Command(program, "-H", "127.0.0.1", "-p", port)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var said bytes.Buffer
	cmd.Stderr = &said
	if err := cmd.Start(); err != nil {
		t.Fatalf("run scripts/backends/install.sh moto first: %v", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("moto ended with:\n%s", said.Bytes()[max(said.Len()-4000, 0):])
		}
	})
	moto := "http://127.0.0.1:" + port
	harness.Eventually(t, "moto to answer", func() bool {
		response, err := http.Get(moto + "/moto-api/")
		if err == nil {
			response.Body.Close()
		}
		return err == nil
	})
	return moto
}

// cloud is one group in moto, behind a proxy that adds what moto lacks: throttling, pages of tags,
// and launches that take their time.
type cloud struct {
	t           *testing.T
	moto, proxy string
	group       string
	// direct goes round the proxy.
	direct *Provider

	mu    sync.Mutex
	calls map[string]int
	// throttled has how many more calls of each action to refuse.
	throttled map[string]int
	// With slow set, a new desired capacity is shown, but kept from moto until launch.
	slow    bool
	desired string
	// unheardOf is how many more instances EC2 does not know when they are tagged.
	unheardOf int
}

func newCloud(t *testing.T, moto string, strangers, most int32) *cloud {
	c := &cloud{t: t, moto: moto, group: strings.ReplaceAll(t.Name(), "/", "."), calls: map[string]int{}, throttled: map[string]int{}}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.proxy = server.URL
	c.direct = c.providerAt(moto, c.group)
	_, err := c.direct.scaling.CreateLaunchConfiguration(t.Context(), &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: &c.group, ImageId: new("ami-12c6146b"), InstanceType: new("t3.small"),
	})
	c.check(err)
	_, err = c.direct.scaling.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &c.group, LaunchConfigurationName: &c.group, AvailabilityZones: []string{"us-east-1a"},
		MinSize: new(int32(0)), MaxSize: &most, DesiredCapacity: &strangers,
	})
	c.check(err)
	return c
}

func (c *cloud) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cloud) providerAt(endpoint, group string) *Provider {
	p, err := New(c.t.Context(), Config{Group: group, Region: "us-east-1", Endpoint: endpoint, Pool: c.group, Poll: 20 * time.Millisecond})
	c.check(err)
	return p
}

// leader returns a provider that remembers nothing.
func (c *cloud) leader() *Provider { return c.providerAt(c.proxy, c.group) }

func (c *cloud) state() types.AutoScalingGroup {
	group, err := c.direct.describe(c.t.Context())
	c.check(err)
	return group
}

func (c *cloud) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cloud) asked() (desired string) {
	c.locked(func() { desired = c.desired })
	return desired
}

// launch lets the group catch up with its desired capacity.
func (c *cloud) launch() {
	c.locked(func() {
		level, err := strconv.Atoi(c.desired)
		c.check(err)
		c.check(c.direct.setDesired(context.Background(), level))
		c.slow, c.desired = false, ""
	})
}

var (
	desiredElement = regexp.MustCompile(`<DesiredCapacity>\d+`)
	tagElement     = regexp.MustCompile(`(?s)<item>.*?</item>`)
)

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	action := form.Get("Action")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[action]++
	switch {
	case c.throttled[action] > 0 && form.Get("Version") == ec2.ServiceAPIVersion:
		c.throttled[action]--
		http.Error(w, `<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>`, http.StatusServiceUnavailable)
	case c.throttled[action] > 0:
		c.throttled[action]--
		http.Error(w, `<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>`, http.StatusBadRequest)
	case c.unheardOf > 0 && action == "CreateTags":
		c.unheardOf--
		http.Error(w, `<Response><Errors><Error><Code>InvalidInstanceID.NotFound</Code></Error></Errors></Response>`, http.StatusBadRequest)
	case c.slow && action == "SetDesiredCapacity":
		c.desired = form.Get("DesiredCapacity")
		fmt.Fprint(w, `<SetDesiredCapacityResponse/>`)
	case action == "DescribeTags":
		// Two tags a page.
		first, _ := strconv.Atoi(form.Get("NextToken"))
		tags, next := tagElement.FindAllString(c.forward(w, r, body), -1), ""
		if tags = tags[min(first, len(tags)):]; len(tags) > 2 {
			tags, next = tags[:2], strconv.Itoa(first+2)
		}
		fmt.Fprintf(w, `<DescribeTagsResponse><tagSet>%s</tagSet><nextToken>%s</nextToken></DescribeTagsResponse>`, strings.Join(tags, ""), next)
	case c.desired != "":
		fmt.Fprint(w, desiredElement.ReplaceAllString(c.forward(w, r, body), "<DesiredCapacity>"+c.desired))
	default:
		fmt.Fprint(w, c.forward(w, r, body))
	}
}

func (c *cloud) forward(w http.ResponseWriter, r *http.Request, body []byte) string {
	request, _ := http.NewRequest(http.MethodPost, c.moto, bytes.NewReader(body))
	request.Header = r.Header.Clone()
	request.Header.Del("Accept-Encoding")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return err.Error()
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	w.WriteHeader(response.StatusCode)
	return string(reply)
}
