package taskfile

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tasktier/tasktier/internal/text/number"
	"github.com/tasktier/tasktier/internal/text/spelling"
	"github.com/tasktier/tasktier/task"
)

// decoder reads each scalar by the type of the field that it fills, not by its looks. So 8080, 010,
// 1.10 and no reach a command or its environment exactly as they were written.
type decoder struct {
	// lines has the line of each field.
	lines map[string]int
	// budget is how many more nodes may be visited, since aliases can make a small file endless.
	budget int
	// doubts become the document's warnings.
	doubts []error
	sends  []Send
}

func invalid(field, format string, args ...any) error {
	if field == "" {
		return fmt.Errorf("the document "+format, args...)
	}
	return &task.FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// lineOf returns the line of the field at fault, or else of what encloses it.
func (d *decoder) lineOf(err error) int {
	field := ""
	if fault, ok := errors.AsType[*task.FieldError](err); ok {
		field = fault.Field
	}
	for field != "" && d.lines[field] == 0 {
		field = field[:max(strings.LastIndexAny(field, ".["), 0)]
	}
	return d.lines[field]
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func join(field, name string) string { return strings.TrimPrefix(field+"."+name, ".") }

func (d *decoder) spend(field string) error {
	if d.budget--; d.budget < 0 {
		return invalid(field, "repeats its aliases too many times")
	}
	return nil
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, field string) error {
	if err := d.spend(field); err != nil {
		return err
	}
	if node = resolve(node); into.Kind() == reflect.String {
		if err := checkText(node, field); err != nil {
			return err
		}
	}
	if isNull(node) {
		return nil
	}
	if request, ok := into.Addr().Interface().(*task.Request); ok {
		return d.resources(node, request, field)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.decode(node, into.Elem(), field)
	case reflect.Struct:
		return d.entries(node, field, func(name string, value *yaml.Node) error { return d.member(name, value, into, field) })
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		return d.entries(node, field, func(name string, value *yaml.Node) error {
			item := reflect.New(into.Type().Elem()).Elem()
			err := d.item(value, item, join(field, name))
			into.SetMapIndex(reflect.ValueOf(name), item)
			return err
		})
	case reflect.Slice:
		return d.list(node, into, field)
	}
	if node.Kind != yaml.ScalarNode {
		return invalid(field, "must be a single value; put it in quotes if it is text")
	}
	if err := setScalar(node.Value, into); err != nil {
		return invalid(field, "%v", err)
	}
	return nil
}

// item is decode for an element of a list or map, where ~ and null are words like any other.
func (d *decoder) item(node *yaml.Node, into reflect.Value, field string) error {
	if node = resolve(node); isNull(node) && into.Kind() == reflect.String {
		into.SetString(node.Value)
		return nil
	}
	return d.decode(node, into, field)
}

func (d *decoder) list(node *yaml.Node, into reflect.Value, field string) error {
	if node.Kind != yaml.SequenceNode {
		if node.Kind == yaml.ScalarNode && (strings.HasSuffix(field, "command") || strings.HasSuffix(field, "setup")) {
			return invalid(field, `must be a list of arguments, since no shell splits it; for a shell, write ["sh", "-c", %.80q]`, node.Value)
		}
		return invalid(field, "must be a list, such as [a, b]")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, child := range node.Content {
		itemField := field + "[" + strconv.Itoa(i) + "]"
		d.lines[itemField] = child.Line
		if item := resolve(child); isNull(item) && (item.Value == "" || into.Type().Elem().Kind() != reflect.String) {
			return invalid(itemField, `is empty; put a value that starts with # in quotes, and write "" for empty text`)
		}
		if err := d.item(child, into.Index(i), itemField); err != nil {
			return err
		}
	}
	return nil
}

// entries visits each name of a mapping once: its own, then those that it merges in with <<.
func (d *decoder) entries(node *yaml.Node, field string, visit func(name string, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for queue := []*yaml.Node{node}; len(queue) > 0; queue = queue[1:] {
		mapping, own := resolve(queue[0]), len(seen) == 0 && queue[0] == node
		if mapping.Kind != yaml.MappingNode {
			return invalid(field, "must be names with values, such as {name: value}")
		}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := resolve(pair[0]), resolve(pair[1])
			err := d.spend(field)
			switch {
			case err != nil:
			case key.Kind != yaml.ScalarNode:
				err = invalid(field, "has a name that is not text; put it in quotes")
			case key.Tag == unusedAnchorTag:
				d.lines[join(field, key.Value)] = key.Line
				err = checkText(key, join(field, key.Value))
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key.Tag == "!!merge":
				queue = append(queue, value)
			case !seen[key.Value]:
				seen[key.Value], d.lines[join(field, key.Value)] = true, key.Line
				err = visit(key.Value, value)
			case own:
				d.lines[join(field, key.Value)] = key.Line
				err = invalid(join(field, key.Value), "is given twice")
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) member(name string, value *yaml.Node, into reflect.Value, field string) error {
	names := make([]string, into.NumField())
	for i := range names {
		if names[i], _, _ = strings.Cut(into.Type().Field(i).Tag.Get("json"), ","); names[i] == name {
			return d.decode(value, into.Field(i), join(field, name))
		}
	}
	if spec, isTask := into.Addr().Interface().(*task.Spec); isTask {
		if names = append(names, "send"); name == "send" {
			return d.send(value, spec, join(field, name))
		}
	}
	if meant := spelling.Closest(name, names); meant != "" {
		return invalid(join(field, name), "is not a field; did you mean %s?", meant)
	}
	return invalid(join(field, name), "is not a field; the fields here are %s", strings.Join(names, ", "))
}

// resources reads each amount as its flag does. Validation then applies the limits.
func (d *decoder) resources(node *yaml.Node, into *task.Request, field string) error {
	return d.entries(node, field, func(name string, value *yaml.Node) (err error) {
		switch {
		case value.Kind != yaml.ScalarNode:
			err = errors.New("must be a single amount")
		case isNull(value):
		case name == "cpu":
			into.MilliCPU, err = number.MilliCPU(value.Value)
		case name == "memory":
			var size task.Size
			size, err = task.ParseSize(value.Value)
			if into.Memory = int64(size); size > 0 && size < 1<<20 {
				d.doubts = append(d.doubts, invalid(join(field, name), "%s is only %s; give a unit, as in 512MiB", value.Value, size))
			}
		default:
			if into.Named == nil {
				into.Named = map[string]int64{}
			}
			into.Named[name], err = number.Whole(value.Value)
		}
		if err != nil {
			return invalid(join(field, name), "%v", err)
		}
		return nil
	})
}

func setScalar(text string, into reflect.Value) (err error) {
	switch target := into.Addr().Interface().(type) {
	case *task.Size:
		*target, err = task.ParseSize(text)
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(strings.TrimSpace(text)))
	case *bool:
		word := strings.ToLower(strings.TrimSpace(text))
		if *target = slices.Contains([]string{"true", "yes", "on", "1"}, word); !*target && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			err = fmt.Errorf("%q is neither true nor false", text)
		}
	case *int:
		var n int64
		n, err = number.Whole(text)
		*target = int(n)
	default:
		into.SetString(text)
	}
	return err
}
