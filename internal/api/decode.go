package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tasktier/tasktier/internal/text/spelling"
	"github.com/tasktier/tasktier/task"
)

// strict refuses unknown, miscased and repeated names, and text that is not Unicode. A field may be
// null, which is as if it were left out; an element of a list or a value of a map may not.
var strict = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(guards))

var guards = json.JoinUnmarshalers(json.UnmarshalFromFunc(guardElement), json.UnmarshalFromFunc(decodeTextMap))

var errNull = errors.New("must not be null")

// guardElement sees each value before it is decoded. It stops a list of large structs at its limit,
// because three bytes of JSON would otherwise cost hundreds in memory.
func guardElement(dec *jsontext.Decoder, value any) error {
	container, index := dec.StackIndex(dec.StackDepth())
	if container != '[' {
		return json.SkipFunc
	}
	if dec.PeekKind() == 'n' {
		return errNull
	}
	switch value.(type) {
	case *task.Spec:
		if index >= task.MaxBatchTasks {
			return invalid("tasks", "has more than %d tasks, which is the limit of a batch; send several, or a job", task.MaxBatchTasks)
		}
	case *task.Lock, *task.File:
		if index >= task.MaxSpecBytes {
			return invalid("spec", "has a list that is longer than its limit of 256KiB allows")
		}
	case *task.Input:
		if index > maxBodyBytes/int64(len(`{"name":"a"}`)) {
			return invalid("inputs", "must each have a name")
		}
	case *task.Stage:
		if index >= task.MaxJobStages {
			return invalid("stages", "has more than %d stages, which is the limit of a job", task.MaxJobStages)
		}
	}
	return json.SkipFunc
}

func decodeTextMap(dec *jsontext.Decoder, out *map[string]string) error {
	var values map[string]presentText
	if err := json.UnmarshalDecode(dec, &values); err != nil || values == nil {
		return err
	}
	*out = make(map[string]string, len(values))
	for name, value := range values {
		(*out)[name] = string(value)
	}
	return nil
}

// presentText is a string that may not be null.
type presentText string

func (t *presentText) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == 'n' {
		return errNull
	}
	return json.UnmarshalDecode(dec, (*string)(t))
}

// decode reads a request's body into a struct. Its errors name the field, and quote no text but a
// duration, a size or a number: the rest may be a secret.
func decode[T any](body []byte, into *T, options ...json.Options) error {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	switch string(bytes.TrimSpace(body)) {
	case "":
		return problem(http.StatusBadRequest, "the request has no body; send a JSON object")
	case "null":
		return invalid("", "the body must be an object, not null")
	}
	err := json.Unmarshal(body, into, strict, json.JoinOptions(options...))
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return malformed(reflect.TypeFor[T](), syntax)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return mistaken(reflect.TypeFor[T](), semantic)
	}
	return problem(http.StatusBadRequest, "the body is not valid JSON: %v", err)
}

func malformed(root reflect.Type, err *jsontext.SyntacticError) *Problem {
	field, _ := follow(root, err.JSONPointer)
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return invalid(field, "is given twice")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return problem(http.StatusBadRequest, "the body is not valid JSON: it ends too soon").about(field)
	}
	return problem(http.StatusBadRequest, "the body is not valid JSON at byte %d: %v", err.ByteOffset, err.Err).about(field)
}

func mistaken(root reflect.Type, err *json.SemanticError) *Problem {
	field, wanted := follow(root, err.JSONPointer)
	parent, parentType := follow(root, err.JSONPointer.Parent())
	if bad, ok := errors.AsType[*task.FieldError](err); ok {
		return invalid(join(parent, clip(bad.Field)), "%.300s", bad.Message)
	}
	scalar := err.JSONKind == '"' || err.JSONKind == '0'
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return invalid(field, "is not a known field; %s", suggest(err.JSONPointer.LastToken(), parentType))
	case errors.Is(err, errNull):
		return invalid(field, "%v", errNull)
	case wanted == durationType && err.JSONKind == '"', wanted == sizeType && scalar:
		return invalid(field, "%.300s", err.Err.Error())
	case field == "":
		return invalid("", "the body must be an object, not %s", kindNames[err.JSONKind])
	case err.JSONKind == '0' && wanted != nil && wanted.Kind() == reflect.Int:
		return invalid(field, "must be a whole number that fits 64 bits, with no point or exponent")
	}
	return invalid(field, "must be %s, not %s", describe(wanted), kindNames[err.JSONKind])
}

var (
	durationType = reflect.TypeFor[task.Duration]()
	sizeType     = reflect.TypeFor[task.Size]()
	kindNames    = map[jsontext.Kind]string{'"': "a string", '0': "a number", 't': "true", 'f': "false", '{': "an object", '[': "a list"}
)

func describe(t reflect.Type) string {
	switch t {
	case nil:
		return "something else"
	case durationType:
		return `a duration such as "30s"`
	case sizeType:
		return `a size such as "512MiB", or a number of bytes`
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	}
	return "a whole number"
}

// follow turns a pointer such as /tasks/2/env/0 into the path tasks[2].env.0, and gives the type
// that belongs there, or nil. Only the types can tell an index from a name.
func follow(t reflect.Type, pointer jsontext.Pointer) (path string, at reflect.Type) {
	for token := range pointer.Tokens() {
		switch {
		case t == nil:
			return path, nil
		case t.Kind() == reflect.Slice:
			path, t = fmt.Sprintf("%s[%s]", path, token), t.Elem()
		case t.Kind() == reflect.Map:
			path, t = join(path, clip(token)), t.Elem()
		default:
			path, t = join(path, clip(token)), fieldsOf(t)[token]
		}
		if t != nil && t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return path, t
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t != nil && t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				fields[name] = field.Type
			}
		}
	}
	return fields
}

// suggest names the field that was probably meant, or lists them all.
func suggest(name string, parent reflect.Type) string {
	known := slices.Sorted(maps.Keys(fieldsOf(parent)))
	if meant := spelling.Closest(name, known); meant != "" {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "use " + either(known)
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// clip keeps a name that a user made up short enough to quote.
func clip(name string) string { return fmt.Sprintf("%.140s", name) }
