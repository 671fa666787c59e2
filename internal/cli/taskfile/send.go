package taskfile

import (
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/tasktier/tasktier/task"
)

// Send is one path of a task's "send", which the caller must store and add to the task's Files.
type Send struct {
	Spec *task.Spec
	// Path is as it was written: relative to the file, unless it is absolute.
	Path string
	Line int
}

func (d *decoder) send(value *yaml.Node, spec *task.Spec, field string) error {
	var paths []string
	if err := d.decode(value, reflect.ValueOf(&paths).Elem(), field); err != nil {
		return err
	}
	for i, path := range paths {
		item := fmt.Sprintf("%s[%d]", field, i)
		if path == "" {
			return invalid(item, "is empty; write . for the folder that this file is in")
		}
		d.sends = append(d.sends, Send{Spec: spec, Path: path, Line: d.lines[item]})
	}
	return nil
}
