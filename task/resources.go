package task

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Resources is an amount of CPU, memory and named resources, in integers. In JSON it is one
// flat object of numbers: cores, bytes and units. Its methods never change Named, so values
// may share one map.
type Resources struct {
	MilliCPU int64
	Memory   int64
	Named    map[string]int64
}

// Request is what a task asks for. No CPU means one core, and no memory means no limit.
type Request Resources

// Plus returns r with o added.
func (r Resources) Plus(o Resources) Resources {
	return r.combine(o, func(a, b int64) int64 { return a + b })
}

// Minus returns r less o. No amount falls below zero.
func (r Resources) Minus(o Resources) Resources {
	return r.combine(o, func(a, b int64) int64 { return max(a-b, 0) })
}

// Max returns the larger amount of each resource.
func (r Resources) Max(o Resources) Resources {
	return r.combine(o, func(a, b int64) int64 { return max(a, b) })
}

// combine applies f to each pair of amounts. It needs f(a, 0) to be a.
func (r Resources) combine(o Resources, f func(a, b int64) int64) Resources {
	out := Resources{MilliCPU: f(r.MilliCPU, o.MilliCPU), Memory: f(r.Memory, o.Memory), Named: r.Named}
	if len(o.Named) == 0 {
		return out
	}
	out.Named = make(map[string]int64, max(len(r.Named), len(o.Named)))
	maps.Copy(out.Named, r.Named)
	for name, n := range o.Named {
		out.Named[name] = f(r.Named[name], n)
	}
	return out
}

// Covers reports whether r has at least as much of everything as o.
func (r Resources) Covers(o Resources) bool {
	return r.Lacks(o) == ""
}

// Lacks names a resource of which r has less than o, or returns "". The choice is stable.
func (r Resources) Lacks(o Resources) string {
	lacking := ""
	for name, n := range o.Named {
		if r.Named[name] < n && (lacking == "" || name < lacking) {
			lacking = name
		}
	}
	switch {
	case lacking != "":
		return lacking
	case r.MilliCPU < o.MilliCPU:
		return "CPU"
	case r.Memory < o.Memory:
		return "memory"
	}
	return ""
}

// Equal reports whether r and o are the same amounts. An absent resource equals zero.
func (r Resources) Equal(o Resources) bool { return r.Covers(o) && o.Covers(r) }

// IsZero reports whether r holds nothing.
func (r Resources) IsZero() bool { return Resources{}.Covers(r) }

// IsZero reports whether r asks for the defaults.
func (r Request) IsZero() bool { return Resources(r).IsZero() }

// String reads like "0.5 CPU, 256MiB memory, 1 gpu".
func (r Resources) String() string {
	parts := []string{string(appendCores(nil, r.MilliCPU)) + " CPU"}
	if r.Memory > 0 {
		parts = append(parts, Size(r.Memory).String()+" memory")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Named)) {
		if r.Named[name] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", r.Named[name], name))
		}
	}
	return strings.Join(parts, ", ")
}

func appendCores(b []byte, milli int64) []byte {
	return strconv.AppendFloat(b, float64(milli)/1000, 'f', -1, 64)
}

// MarshalJSON always gives cpu and memory.
func (r Resources) MarshalJSON() ([]byte, error) {
	b := appendCores(append(make([]byte, 0, 48), `{"cpu":`...), r.MilliCPU)
	b = strconv.AppendInt(append(b, `,"memory":`...), r.Memory, 10)
	return r.appendNamed(b)
}

// MarshalJSON spells out the default of one core, and leaves out a memory of zero.
func (r Request) MarshalJSON() ([]byte, error) {
	b := appendCores(append(make([]byte, 0, 48), `{"cpu":`...), r.withDefaults().MilliCPU)
	if r.Memory != 0 {
		b = strconv.AppendInt(append(b, `,"memory":`...), r.Memory, 10)
	}
	return Resources(r).appendNamed(b)
}

func (r Request) withDefaults() Resources {
	if r.MilliCPU == 0 {
		r.MilliCPU = 1000
	}
	return Resources(r)
}

func (r Resources) appendNamed(b []byte) ([]byte, error) {
	if len(r.Named) == 0 {
		return append(b, '}'), nil
	}
	named, err := json.Marshal(r.Named)
	if err != nil {
		return nil, err
	}
	return append(append(b, ','), named[1:]...), nil
}

// UnmarshalJSON reads memory as a size or a number of bytes, and cpu as a number of cores or as
// thousandths such as "500m". Its errors are *FieldError.
func (r *Resources) UnmarshalJSON(data []byte) error { return r.parse(data, 0) }

// UnmarshalJSON is as for Resources, but refuses a cpu of zero, which would read as one core.
func (r *Request) UnmarshalJSON(data []byte) error { return (*Resources)(r).parse(data, 1) }

func (r *Resources) parse(data []byte, leastMilliCPU int64) error {
	if r.parsePlain(data, leastMilliCPU) {
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return invalid("resources", `must be an object, such as {"cpu": 0.5, "memory": "256MiB"}`)
	}
	*r = Resources{}
	for name, raw := range fields {
		if bytes.Equal(raw, []byte("null")) {
			continue
		}
		if err := r.set(name, raw, leastMilliCPU); err != nil {
			return invalid("resources."+name, "%v", err)
		}
	}
	return nil
}

// parsePlain reads what MarshalJSON gives when nothing is named, of which every summary has several.
// It reports whether data was that, and valid.
func (r *Resources) parsePlain(data []byte, leastMilliCPU int64) bool {
	rest, opens := bytes.CutPrefix(data, []byte(`{"cpu":`))
	rest, closes := bytes.CutSuffix(rest, []byte("}"))
	cpu, memory, hasMemory := bytes.Cut(rest, []byte(`,"memory":`))
	*r = Resources{}
	if !opens || !closes || !plainNumber(cpu) || r.set("cpu", cpu, leastMilliCPU) != nil {
		return false
	}
	return !hasMemory || (plainNumber(memory) && r.set("memory", memory, 0) == nil)
}

func plainNumber(b []byte) bool { return len(bytes.TrimLeft(b, "0123456789.")) == 0 }

func (r *Resources) set(name string, raw []byte, leastMilliCPU int64) error {
	if name == "memory" {
		return (*Size)(&r.Memory).UnmarshalJSON(raw)
	}
	number := string(raw)
	if name == "cpu" && strings.HasSuffix(number, `m"`) {
		number = strings.TrimSuffix(number[1:], `m"`) + "e-3"
	}
	n, err := strconv.ParseFloat(number, 64)
	switch {
	case err != nil || n > 1e15:
		return fmt.Errorf("%s is not a number up to 1e15", raw)
	case n < 0:
		return fmt.Errorf("%s is negative", raw)
	case name == "cpu":
		r.MilliCPU = int64(math.Round(n * 1000))
		if math.Abs(n*1000-float64(r.MilliCPU)) > 1e-3 || r.MilliCPU < leastMilliCPU {
			return fmt.Errorf("%s is not a number of cores from 0.001, in steps of 0.001", raw)
		}
	case n != math.Trunc(n):
		return fmt.Errorf("%s is not a whole number", raw)
	default:
		if r.Named == nil {
			r.Named = map[string]int64{}
		}
		r.Named[name] = int64(n)
	}
	return nil
}
