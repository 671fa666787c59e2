package task_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/task"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]task.Size{
		"0": 0, "4096": 4096, "512MiB": 512 << 20, "512m": 512 << 20, "2GB": 2e9, "1.5 GiB": 3 << 29, "1Ki": 1024, "1e3": 1000,
		"9007199254740993": 9007199254740993,
	} {
		if got, err := task.ParseSize(text); got != want || err != nil {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "-1k", "1.5", "1 parsec", "1,5GiB", "9999999PiB", "NaN", "inf", "1mm"} {
		if got, err := task.ParseSize(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestDurationsNeedAUnitAndPrintShort(t *testing.T) {
	var d task.Duration
	for _, text := range []string{"30", "-1s", "-1d", "d", "1y", "1.2.3d", "99999w", ""} {
		if d.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was read as %v", text, d)
		}
	}
	for text, want := range map[string]string{"1d": "24h", "1w2d3h": "219h", "0.1d": "2h24m", "1 H 30m": "1h30m"} {
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != want {
			t.Errorf("%q was read as %v, %v", text, d, err)
		}
	}
	for d, want := range map[time.Duration]string{time.Hour: "1h", 90 * time.Minute: "1h30m", 10 * time.Second: "10s", 10 * time.Minute: "10m", 0: "0s"} {
		if got := task.Duration(d).String(); got != want {
			t.Errorf("%v prints as %q, not %q", d, got, want)
		}
	}
}

func read[T any](text string) (*T, error) {
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return nil, err
	}
	return value, any(value).(interface{ Validate() error }).Validate()
}

func TestRepliesGiveResourcesAsNumbersAndNoNotifyToken(t *testing.T) {
	for given, want := range map[string]string{
		``:                                       `,"resources":{"cpu":1}`,
		`,"resources":{"memory":"1KiB","gpu":2}`: `,"resources":{"cpu":1,"memory":1024,"gpu":2}`,
		`,"resources":{"cpu":0.007}`:             `,"resources":{"cpu":0.007}`,
		`,"notify":{"url":"http://a","token":"hush"}`: `,"resources":{"cpu":1},"notify":{"url":"http://a"}`,
	} {
		spec, err := read[task.Spec](`{"command":["x"]` + given + `}`)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(spec.Shown()); string(got) != `{"command":["x"]`+want+`}` {
			t.Errorf("%s is shown as %s", given, got)
		}
	}
}

func wantField[T any](t *testing.T, cases map[string]string) {
	t.Helper()
	for text, field := range cases {
		_, err := read[T](text)
		if fe, ok := errors.AsType[*task.FieldError](err); !ok || fe.Field != field {
			t.Errorf("%.100s: got %v, want an error in %s", text, err, field)
		}
	}
}

func TestABadSpecNamesItsField(t *testing.T) {
	cases := map[string]string{`{}`: "command", `{"command":[""]}`: "command", `{"command":["x","a\u0000"]}`: "command[1]"}
	for rest, field := range map[string]string{
		`"id":".hidden"`: "id", `"id":"a/b"`: "id", `"env":{"A=B":"c"}`: "env", `"env":{"A":"\u0000"}`: "env.A", `"retries":-1`: "retries",
		`"resources":{"cpu":0}`: "resources.cpu", `"resources":{"cpu":0.0015}`: "resources.cpu", `"resources":{"gpu":-1}`: "resources.gpu",
		`"resources":{"gpu":0.5}`: "resources.gpu", `"resources":{"CPU":1}`: "resources.CPU", `"resources":{"memory":"lots"}`: "resources.memory",
		`"ports":["a-b","a_b"]`: "ports[1]", `"notify":{"url":"file:///x"}`: "notify.url", `"notify":{"url":"http://a","token":"a\nb"}`: "notify.token",
		`"placement":{"apart":"az"}`: "placement.group", `"placement":{"strategy":"best"}`: "placement.strategy",
		`"locks":[{"name":"a","interval":"2026-01-02/2026-01-02"}]`: "locks[0].interval",
		`"dir":"` + strings.Repeat("x", task.MaxSpecBytes) + `"`:    "spec",
	} {
		cases[`{"command":["x"],`+rest+`}`] = field
	}
	wantField[task.Spec](t, cases)
}

func TestABadJobNamesItsField(t *testing.T) {
	stage := func(name, rest string) string { return `{"name":"` + name + `","task":{"command":["x"]}` + rest + `}` }
	job := func(stages ...string) string { return `{"stages":[` + strings.Join(stages, ",") + `]}` }
	wantField[task.Job](t, map[string]string{
		job():                               "stages",
		job(stage("a.b", "")):               "stages[0].name",
		job(stage("a", ""), stage("a", "")): "stages[1].name",
		job(stage("a", `,"after":["b"]`)):   "stages[0].after",
		job(stage("a", `,"after":["b"]`), stage("b", `,"after":["a"]`)):             "stages[1].after",
		job(stage("a", `,"count":6000000`), stage("b", `,"count":6000000`)):         "stages",
		job(stage("a", `,"count":2,"max_inputs":2`)):                                "stages[0].count",
		job(stage("a", `,"inputs":[{"name":"two\nlines"}]`)):                        "stages[0].inputs[0].name",
		job(`{"name":"a","speculate":true,"task":{"command":["x"],"fenced":true}}`): "stages[0].speculate",
	})
	if _, err := read[task.Job](job(stage("a", ""), stage("b", `,"after":["a"]`), stage("c", `,"after":["a","b"]`))); err != nil {
		t.Errorf("a diamond is no cycle: %v", err)
	}
}

func TestABadServiceNamesItsField(t *testing.T) {
	wantField[task.Service](t, map[string]string{
		`{"name":"s","task":{"command":["x"]},"health":{"port":"http"}}`:                          "health.port",
		`{"name":"s","task":{"command":["x"],"ports":["h"]},"health":{"port":"h","path":"/a b"}}`: "health.path",
		`{"name":"s","task":{"command":["x"]},"replicas":-1}`:                                     "replicas",
		`{"name":"s","task":{"id":"mine","command":["x"]}}`:                                       "task.id",
	})
}
