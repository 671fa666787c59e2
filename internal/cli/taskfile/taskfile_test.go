package taskfile

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"
)

func parsed(t *testing.T, text string) string {
	t.Helper()
	documents, err := Parse("f", []byte(text), "")
	if err != nil {
		return err.Error()
	}
	data, err := json.Marshal(documents)
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(`"Task":null,`, "", `"Batch":null,`, "", `,"Batch":null`, "", `"Job":null,`, "", `,"Job":null`, "", `,"Service":null`, "").Replace(string(data))
}

const plainYAML = `command: [sleep, 010, ~, 1.10, café]
env:
  PORT: 8080
  ON: no
  EMPTY:
resources: {cpu: .5, memory: 1.5 GiB}
timeout: 1h
retries: "2"
rerun: NO
`

func TestEveryWayOfSavingGivesTheSameTask(t *testing.T) {
	const want = `[{"Task":{"command":["sleep","010","~","1.10","café"],"env":{"EMPTY":"","ON":"no","PORT":"8080"},` +
		`"resources":{"cpu":0.5,"memory":1610612736},"timeout":"1h","retries":2,"rerun":false}}]`
	const asJSON = "{\n\t\"command\": [\"sleep\", \"010\", \"~\", 1.10, \"caf\\u00e9\"], \"env\": {\"PORT\": 8080, \"ON\": \"no\", \"EMPTY\": null},\n" +
		"\t\"resources\": {\"cpu\": \"0.5\", \"memory\": 1610612736}, \"timeout\": \"1h\", \"retries\": 2.0, \"rerun\": false, \"notify\": null}"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plainYAML)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"YAML":                 plainYAML,
		"BOM, CRLF and blanks": "\ufeff\r\n---\r\n" + strings.ReplaceAll(plainYAML, "\n", "\r\n\r\n") + "---\r\n",
		"UTF-16":               string(wide),
		"Latin-1":              strings.ReplaceAll(plainYAML, "é", "\xe9"),
		"JSON":                 "\ufeff" + asJSON,
		"a trailing comma":     strings.NewReplacer(`"notify": null`, "", "null", `""`).Replace(asJSON),
	} {
		if got := parsed(t, text); got != want {
			t.Errorf("%s gave\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestKindsAndFaults(t *testing.T) {
	for text, want := range map[string]string{
		`{"command":["\ud83d\ude00"]}` + "\n" + `{"command":["b"]}`: `[{"Task":{"command":["😀"]}},{"Task":{"command":["b"]}}]`,
		`[{"command":["a"]}]`:                               `[{"Batch":[{"command":["a"]}]}]`,
		"tasks:\n- command: [a]":                            `[{"Batch":[{"command":["a"]}]}]`,
		"name: web\ntask: {command: [a]}":                   `[{"Service":{"name":"web","task":{"command":["a"]}}}]`,
		"task: {command: [a]}":                              "f:1: name: a service needs one",
		"command: [a]\nretires: 1":                          "f:2: retires: is not a field; did you mean retries?",
		"comand: [a]":                                       "f:1: comand: is not a field; did you mean command?",
		"{\"command\": [\"a\"],\n\"zzz\":1}":                "f:2: zzz: is not a field; the fields here are id, command,",
		"command: [a]\ncommand: [b]":                        "f:2: command: is given twice",
		"command: echo hi":                                  `for a shell, write ["sh", "-c", "echo hi"]`,
		"command: [a]\ntimeout: 30":                         `f:2: timeout: "30" is not a duration`,
		"command: [a]\nretries: 1.000":                      `f:2: retries: "1.000" is not a whole number`,
		"command: [a]\nenv: [A=b]":                          "f:2: env: must be names with values",
		"command: [a, {}]":                                  "f:1: command[1]: must be a single value; put it in quotes",
		"command: [a]\nenv:\n\tA: b":                        "indent YAML with spaces",
		"{\"command\":\n[\"a\" \"b\"]}":                     "f: line 2 is not valid JSON",
		"{\u201ccommand\u201d: [\"a\"]}":                    "f: line 1 is not valid JSON",
		`{"command": ["a"`:                                  "it ends before its last bracket",
		"# nothing\n":                                       "f is empty",
		"// a task\n{\"command\": [\"a\"],\n\"id\": \"b\"}": "start a comment with #",
		"```yaml\ncommand: [a]\n```":                        "remove the ``` lines",
		"kind: Pod":                                         "f:1: this is not a task",
		"command: [a]\nenv: &e {<<: *e}":                    "repeats its aliases too many times",
		"stages:\n- name: a\n  task:\n    command: [x]\n    resources: {cpu: -1}":          "f:5: stages[0].task.resources.cpu: \"-1\" is not a number of cores",
		"stages:\n- name: a\n  task: {command: [x]}\n  after: [b]":                         `f:4: stages[0].after: "a" follows "b"`,
		"stages:\n- &a {name: a, count: 1_000, task: {command: [x]}}\n- {<<: *a, name: b}": `{"name":"b","task":{"command":["x"]},"count":1000}`,
	} {
		if got := parsed(t, text); !strings.Contains(got, want) {
			t.Errorf("%q gave\n%s\nwant\n%s", text, got, want)
		}
	}
}

func TestSyntaxEatsNoText(t *testing.T) {
	for text, want := range map[string]string{
		"command: [test, !, -e, /]":                    `f:1: YAML reads "!," as a tag`,
		"{command: [é, ! , x]}":                        `f:1: YAML reads "!" as a tag`,
		"command:\n- test\n- ! -e":                     `f:3: YAML reads "!" as a tag`,
		"command: [a]\nenv:\n  A: !secret word":        `f:3: YAML reads "!secret" as a tag`,
		"command: [a, !!binary aGk=]":                  "as a tag",
		"command: [a, &b c]":                           "f:1: command[1]: starts with &b",
		"command: [a]\nenv:\n  A: &amp":                "f:3: env.A: starts with &amp",
		"command:\n- ls\n- *txt":                       "f:3: YAML reads *txt as an alias",
		"command: [ls, *.txt]":                         "in quotes",
		"command: [a]\ndir: ~":                         "f:2: dir: is ~, which YAML reads as no value; put it in quotes",
		"command: [a]\nid: null":                       "f:2: id: is null",
		"command:\n- echo\n- #1\n- b":                  "f:3: command[1]: is empty",
		"command: [a]\nenv:\n  INK: #fff":              `f:3: YAML reads "#fff" as a comment`,
		"command: [a]\nenv: {LIST: a,b}":               `f:2: "b" has no value`,
		`{"command": ["a"], "dir": null,}`:             `{"command":["a"]}`,
		"command: [a]\ndir: # none\ntimeout: &t 1d":    `{"command":["a"],"timeout":"24h"}`,
		`command: [test, "!", a!, !!str 1, &x b, *x]`:  `["test","!","a!","1","b","b"]`,
		"%YAML 1.2\n---\ncommand: [a]":                 `{"command":["a"]}`,
		"command: [a]\nresources: {cpu: 500m, x: 010}": `{"cpu":0.5,"x":10}`,
	} {
		if got := parsed(t, text); !strings.Contains(got, want) {
			t.Errorf("%q gave\n%s\nwant\n%s", text, got, want)
		}
	}
}

// FuzzParse checks that whatever is accepted means the same once it has been written as JSON.
func FuzzParse(f *testing.F) {
	f.Add(plainYAML)
	f.Add(`{"id":"j","stages":[{"name":"a","task":{"command":["x"],"locks":[{"name":"l"}]},"inputs":[{"name":"i","bytes":"1k"}]}]}`)
	f.Add("name: w\nreplicas: 2\ntask: &t {command: [a], ports: [p], placement: {require: {a: b}}}\nhealth: {port: p}")
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := Parse("f", []byte(text), "")
		if err != nil {
			return
		}
		for _, d := range documents {
			for _, part := range []any{d.Task, d.Batch, d.Job, d.Service} {
				data, err := json.Marshal(part)
				if string(data) == "null" {
					continue
				}
				if again := parsed(t, string(data)); err != nil || !strings.Contains(again, string(data)) {
					t.Fatalf("%s came back as %s, %v", data, again, err)
				}
			}
		}
	})
}
