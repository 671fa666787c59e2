// Package taskfile owns reading tasks, jobs and services from JSON and YAML as people write them.
package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tasktier/tasktier/internal/text/cron"
	"github.com/tasktier/tasktier/internal/text/textfile"
	"github.com/tasktier/tasktier/task"
)

// Document is one thing to submit, valid. It is exactly one of Task, Batch, Job, Service and Schedule.
type Document struct {
	Task     *task.Spec
	Batch    []task.Spec
	Job      *task.Job
	Service  *task.Service
	Schedule *task.Schedule `json:",omitempty"`
	// Warnings name values that are valid, but hardly what was meant.
	Warnings []string `json:"-"`
	// Sends point into the document.
	Sends []Send `json:"-"`
}

// Parse returns every document of a file, or an error that names the file, line and field.
// ServiceName, unless empty, names the file's service or schedule in place of its own "name".
func Parse(file string, data []byte, serviceName string) ([]Document, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	roots, err := parseTrees(text)
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", file, syntax.line, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", file, err, likelyCause(text))
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf(`%s is empty; the least task is {"command": ["echo", "hello"]}`, file)
	}
	documents := make([]Document, len(roots))
	for i, root := range roots {
		d := &decoder{lines: map[string]int{"": root.Line}, budget: 1_000_000 + 10*len(text)}
		if documents[i], err = d.document(root, serviceName); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, d.lineOf(err), err)
		}
		documents[i].Sends = d.sends
		for _, doubt := range d.doubts {
			documents[i].Warnings = append(documents[i].Warnings, fmt.Sprintf("%s:%d: %v", file, d.lineOf(doubt), doubt))
		}
	}
	return documents, nil
}

// likelyCause names a common slip that a file which does not parse has, ready to end a message.
func likelyCause(text string) string {
	for _, slip := range []struct{ pattern, advice string }{
		{"(?m)^```", "remove the ``` lines around it"},
		{`(?m)^\s*/[/*]`, "start a comment with #, not with // or /*"},
		{`[\x{201c}\x{201d}]`, `use plain " quotes, not typographic ones`},
		{`\x{a0}`, "it has a no-break space; use plain spaces"},
		{`\A[^{[](?s:.*)\n\t`, "indent YAML with spaces, not tabs"},
		{`(?:[\[,]|[:-] )\s*[*&!%@\x60]`, "put a value that starts with one of * & ! % @ ` in quotes"},
	} {
		if regexp.MustCompile(slip.pattern).MatchString(text) {
			return " (" + slip.advice + ")"
		}
	}
	return ""
}

// parseTrees tries JSON first, because not all of it is YAML. YAML then forgives a trailing comma.
func parseTrees(text string) ([]*yaml.Node, error) {
	if start := strings.TrimSpace(text); !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return parseYAML(text)
	}
	roots, err := parseJSON(text)
	if err != nil {
		// Not with typographic quotes, which YAML would take for part of the text.
		roots, yamlErr := parseYAML(text)
		if _, parsed := errors.AsType[*syntaxError](yamlErr); (yamlErr == nil || parsed) && !strings.Contains(text, "\u201c") {
			return roots, yamlErr
		}
	}
	return roots, err
}

// document tells the kinds apart by the fields that only one of them has.
func (d *decoder) document(root *yaml.Node, serviceName string) (doc Document, err error) {
	has := map[string]bool{}
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		has[root.Content[i].Value] = true
	}
	into := func(target any) error { return d.decode(root, reflect.ValueOf(target).Elem(), "") }
	switch {
	case root.Kind == yaml.SequenceNode || has["tasks"]:
		doc.Batch, err = d.batch(root)
	case has["cron"] || has["job"]:
		doc.Schedule = &task.Schedule{}
		if err = named(&doc.Schedule.Name, serviceName, "schedule", into(doc.Schedule)); err == nil {
			_, unread := cron.Parse(doc.Schedule.Cron, doc.Schedule.Timezone, time.Time{})
			err = cmp.Or(doc.Schedule.Validate(), unread)
		}
	case has["command"]:
		doc.Task = &task.Spec{}
		err = validated(doc.Task, into(doc.Task))
	case has["stages"] || has["open"]:
		doc.Job = &task.Job{}
		err = validated(doc.Job, into(doc.Job))
	case has["task"] || has["replicas"]:
		doc.Service = &task.Service{}
		err = validated(doc.Service, named(&doc.Service.Name, serviceName, "service", into(doc.Service)))
	default:
		if err = into(&task.Spec{}); err == nil || !strings.Contains(err.Error(), "did you mean") {
			err = errors.New(`this is not a task (which has "command"), a job ("stages"), a schedule ("cron") or a service ("task")`)
		}
	}
	return doc, err
}

// named gives what was decoded, with this error, the name from the command line, if there is one.
func named(name *string, given, kind string, err error) error {
	if *name = cmp.Or(given, *name); err == nil && *name == "" {
		return invalid("name", "a %s needs one; add it to the file, or give --name", kind)
	}
	return err
}

func validated(v interface{ Validate() error }, err error) error {
	if err != nil {
		return err
	}
	return v.Validate()
}

// batch takes a list of tasks, bare or under "tasks".
func (d *decoder) batch(root *yaml.Node) ([]task.Spec, error) {
	var batch struct {
		Tasks []task.Spec `json:"tasks"`
	}
	target, field := reflect.ValueOf(&batch).Elem(), ""
	if root.Kind == yaml.SequenceNode {
		target, field = target.Field(0), "tasks"
	}
	if err := d.decode(root, target, field); err != nil {
		return nil, err
	}
	if len(batch.Tasks) == 0 {
		return nil, invalid("tasks", "is empty")
	}
	for i := range batch.Tasks {
		if err := batch.Tasks[i].Validate(); err != nil {
			return nil, task.Within(fmt.Sprintf("tasks[%d]", i), err)
		}
	}
	return batch.Tasks, nil
}
