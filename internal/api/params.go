package api

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tasktier/tasktier/task"
)

// Param is a parameter of a query. One with an empty value counts as left out.
type Param struct {
	name, about string
	schema      *huma.Schema
	// parse returns the value in its usual spelling.
	parse func(string) (string, error)
}

// TextParam takes any text.
func TextParam(name, about string) Param {
	return Param{name, about, &huma.Schema{Type: huma.TypeString}, func(text string) (string, error) { return text, nil }}
}

// FlagParam takes true or false, or 1 or 0.
func FlagParam(name, about string) Param {
	return Param{name, about, &huma.Schema{Type: huma.TypeBoolean}, func(text string) (string, error) {
		on, err := strconv.ParseBool(text)
		if err != nil {
			return "", errors.New("must be true or false")
		}
		return strconv.FormatBool(on), nil
	}}
}

func numberParam(name, about string, least int) Param {
	schema := &huma.Schema{Type: huma.TypeInteger, Format: "int32", Minimum: new(float64(least))}
	return Param{name, about, schema, func(text string) (string, error) {
		if n, err := strconv.ParseInt(text, 10, 32); err != nil || int(n) < least {
			return "", errors.New("must be a whole number from " + strconv.Itoa(least) + " to 2147483647")
		}
		return text, nil
	}}
}

func durationParam(name, about string) Param {
	return Param{name, about, durationSchema{}.Schema(nil), func(text string) (string, error) {
		return text, new(task.Duration).UnmarshalText([]byte(text))
	}}
}

func pairParam(name, about string) Param {
	return Param{name, about, &huma.Schema{Type: huma.TypeString}, func(text string) (string, error) {
		if strings.IndexByte(text, '=') < 1 {
			return "", errors.New("must be written as KEY=VALUE")
		}
		return text, nil
	}}
}

// choiceParam takes one of some words, in any case.
func choiceParam[T ~string](name, about string, choices ...T) Param {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return Param{name, about, enumSchema(choices...), func(text string) (string, error) {
		if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) }); i >= 0 {
			return words[i], nil
		}
		return "", errors.New("must be " + either(words))
	}}
}

func (c *Call) readQuery() error {
	if c.r.URL.RawQuery == "" || c.route.anyQuery {
		return nil
	}
	given, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return problem(http.StatusBadRequest, "the query is malformed: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(c.route.Params, func(p Param) bool { return p.name == name })
		switch values := given[name]; {
		case i < 0:
			return invalid(clip(name), "is not a parameter of this route, which takes %s", c.route.paramNames())
		case c.route.Params[i].schema.Type == huma.TypeArray:
		case len(values) > 1:
			return invalid(name, "is given twice")
		case values[0] != "":
			if values[0], err = c.route.Params[i].parse(values[0]); err != nil {
				return invalid(name, "%.300s", err.Error())
			}
		}
	}
	c.query = given
	return nil
}

func (r *Route) paramNames() string {
	if len(r.Params) == 0 {
		return "none"
	}
	names := make([]string, len(r.Params))
	for i, p := range r.Params {
		names[i] = p.name
	}
	return either(names)
}

// Text returns the value of a parameter, or "".
func (c *Call) Text(p Param) string { return c.query.Get(p.name) }

// Flag returns the value of a FlagParam.
func (c *Call) Flag(p Param) bool { return c.Text(p) == "true" }

func (c *Call) number(p Param, otherwise int) int {
	if n, err := strconv.Atoi(c.Text(p)); err == nil {
		return n
	}
	return otherwise
}

func (c *Call) duration(p Param) time.Duration {
	if c.Text(p) == "" {
		return 0
	}
	var d task.Duration
	_ = d.UnmarshalText([]byte(c.Text(p))) // readQuery has checked it.
	return time.Duration(d)
}
