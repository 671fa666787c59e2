package api

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/tasktier/tasktier/task"
)

func decodeAs[T any](body string) error { return decode([]byte(body), new(T)) }

func TestDecodeNamesTheField(t *testing.T) {
	spec, tasks, job := decodeAs[task.Spec], decodeAs[batch], decodeAs[task.Job]
	for _, c := range []struct {
		decode      func(string) error
		body        string
		status      int
		field, says string
	}{
		{spec, ``, 400, "", "no body"},
		{spec, `null`, 422, "", "must be an object"},
		{spec, `[]`, 422, "", "must be an object, not a list"},
		{spec, `command=true`, 400, "", "not valid JSON"},
		{spec, `{"command": ["a"`, 400, "command", "ends too soon"},
		{spec, `{"command": ["a"]} {}`, 400, "", "after top-level value"},
		{spec, `{"comand": ["a"]}`, 422, "comand", `did you mean "command"`},
		{spec, `{"Command": ["a"]}`, 422, "Command", `did you mean "command"`},
		{spec, `{"killGrace": "1s"}`, 422, "killGrace", `did you mean "kill_grace"`},
		{spec, `{"notify": {"secret": "x"}}`, 422, "notify.secret", "use token or url"},
		{spec, `{"id": "a", "id": "b"}`, 422, "id", "given twice"},
		{spec, `{"env": {"A": "1", "A": "2"}}`, 422, "env.A", "given twice"},
		{spec, `{"resources": {"cpu": 1, "cpu": 2}}`, 422, "resources.cpu", "given twice"},
		{spec, `{"command": "ls"}`, 422, "command", "must be a list, not a string"},
		{spec, `{"command": ["a", 1]}`, 422, "command[1]", "must be a string, not a number"},
		{spec, `{"command": ["a", null]}`, 422, "command[1]", "must not be null"},
		{spec, `{"command": ["` + "\xff" + `"]}`, 400, "command[0]", "invalid UTF-8"},
		{spec, `{"command": ["a", "\ud800"]}`, 400, "command[1]", "surrogate"},
		{spec, `{"env": {"0": 8080}}`, 422, "env.0", "must be a string, not a number"},
		{spec, `{"env": {"A": null}}`, 422, "env.A", "must not be null"},
		{spec, `{"env": ["A=b"]}`, 422, "env", "must be an object, not a list"},
		{spec, `{"placement": {"require": {"a/b": true}}}`, 422, "placement.require.a/b", "must be a string, not true"},
		{spec, `{"timeout": 30}`, 422, "timeout", `a duration such as "30s", not a number`},
		{spec, `{"timeout": "30"}`, 422, "timeout", "with a unit"},
		{spec, `{"kill_grace": "-1s"}`, 422, "kill_grace", "negative"},
		{spec, `{"retries": 1.5}`, 422, "retries", "whole number"},
		{spec, `{"priority": 99999999999999999999}`, 422, "priority", "64 bits"},
		{spec, `{"fenced": "yes"}`, 422, "fenced", "true or false, not a string"},
		{spec, `{"resources": {"cpu": -1}}`, 422, "resources.cpu", "negative"},
		{spec, `{"resources": 2}`, 422, "resources", "must be an object"},
		{spec, `{"locks": [null]}`, 422, "locks[0]", "must not be null"},
		{tasks, `{"tasks": [{}, null]}`, 422, "tasks[1]", "must not be null"},
		{tasks, `{"tasks": [{}, {"resources": {"memory": "lots"}}]}`, 422, "tasks[1].resources.memory", "not a size"},
		{tasks, `{"tasks": [` + strings.Repeat("{},", task.MaxBatchTasks) + `{}]}`, 422, "tasks", "more than 10000"},
		{job, `{"stages": [` + strings.Repeat("{},", task.MaxJobStages) + `{}]}`, 422, "stages", "more than 10000"},
		{job, `{"stages": [{"target_bytes": "1 parsec"}]}`, 422, "stages[0].target_bytes", "not a size"},
		{job, `{"stages": [{"inputs": [{"bytes": {}}]}]}`, 422, "stages[0].inputs[0].bytes", "a size such as"},
		{job, `{"stages": [{}, {"partitions": [{"env": {"A": 1}}]}]}`, 422, "stages[1].partitions[0].env.A", "must be a string"},
	} {
		p := problemOf(c.decode(c.body))
		if p == nil || p.Status != c.status || p.Field != c.field || !strings.Contains(p.Detail, c.says) || !strings.HasPrefix(p.Detail, c.field) {
			t.Errorf("%.70s\n got %#v\nwant %d, field %q, saying %q", c.body, p, c.status, c.field, c.says)
		}
	}
}

func TestDecodeTakesWhatPeopleSend(t *testing.T) {
	var got task.Spec
	body := "\ufeff" + `{"command": ["echo", "\ud83d\ude00"], "dir": null, "env": {"A": ""}, "labels": null, "resources": null, "timeout": null}` + "\r\n"
	if err := decode([]byte(body), &got); err != nil {
		t.Fatal(err)
	}
	if want := (task.Spec{Command: []string{"echo", "😀"}, Env: map[string]string{"A": ""}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if err := decodeAs[batch](`{"tasks": [` + strings.Repeat("{},", task.MaxBatchTasks-1) + `{}]}`); err != nil {
		t.Errorf("a batch at the limit: %v", err)
	}
}

func TestDecodeQuotesNoSecret(t *testing.T) {
	for _, body := range []string{
		`{"env": "hunter2"}`, `{"env": {"A": ["hunter2"]}}`, `{"notify": "hunter2"}`,
		`{"notify": {"token": "hunter2", "token": "hunter2"}}`, `{"env": {"A": "hunter2` + "\n" + `"}}`, `{"env": {"A": "\uhunter2"}}`,
	} {
		if err := decodeAs[task.Spec](body); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s gave %v", body, err)
		}
	}
}

// FuzzDecode checks that a job is either refused as the user's fault, or survives being sent again.
func FuzzDecode(f *testing.F) {
	f.Add(`{"id":"j","stages":[{"name":"a","task":{"command":["x"],"env":{"A":"b"},"resources":{"cpu":0.5,"memory":"1GiB"},"timeout":"1s"},"count":2}]}`)
	f.Add(`{"stages":[{"inputs":[{"name":"a","bytes":"1k"}],"partitions":[{"args":[null]}],"task":{"locks":[{"name":1}]}}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var job, again task.Job
		if err := decode([]byte(body), &job); err != nil {
			if p := problemOf(err); p == nil || p.Status >= http.StatusInternalServerError || !utf8.ValidString(p.Field) || strings.Contains(p.Detail, "task.Spec") {
				t.Fatalf("%q gave %#v", body, err)
			}
			return
		}
		encoded, err := json.Marshal(job, lenient)
		if err == nil {
			err = decode(encoded, &again)
		}
		if err != nil {
			t.Fatalf("%q was taken, but not as %s: %v", body, encoded, err)
		}
	})
}
