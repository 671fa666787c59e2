package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// document is the OpenAPI description of a server's routes, made from the types of their handlers.
// huma makes the schemas. It does not read the requests: it would decode each body twice, by its
// Content-Type, and let through what decode refuses.
type document struct {
	kind    tier.Kind
	entries []entry
	// encoded is made when it is first asked for, which most daemons never are.
	encoded func() ([]byte, error)
}

type entry struct {
	route       Route
	body, reply reflect.Type
	// contentType is set for a stream, which has no reply type.
	contentType string
}

func newDocument(kind tier.Kind) *document {
	d := &document{kind: kind}
	d.encoded = sync.OnceValues(func() ([]byte, error) { return json.Marshal(d.build()) })
	return d
}

func (d *document) addJSON(route Route, body, reply reflect.Type) {
	d.entries = append(d.entries, entry{route: route, body: body, reply: reply})
}

func (d *document) addStream(route Route, contentType string) {
	d.entries = append(d.entries, entry{route: route, body: noneType, contentType: contentType})
}

func (d *document) build() *huma.OpenAPI {
	registry := newRegistry()
	api := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Tasktier " + string(d.kind), Version: version.Version},
		Components: &huma.Components{
			Schemas:         registry,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	// Requests come first: the schemas that they do not bring in are those of replies alone,
	// which may gain fields.
	requested := map[string]bool{}
	for _, e := range d.entries {
		if e.body != noneType {
			registry.Schema(e.body, true, "")
		}
	}
	for name := range registry.Map() {
		requested[name] = true
	}
	for _, e := range d.entries {
		if e.route.ID != "" {
			api.AddOperation(e.operation(registry))
		}
	}
	for name, schema := range registry.Map() {
		schema.AdditionalProperties = !requested[name]
		for _, property := range schema.Properties {
			property.Nullable = false
		}
	}
	return api
}

var pathParams = regexp.MustCompile(`{(\w+)}`)

func (e entry) operation(registry huma.Registry) *huma.Operation {
	content := func(contentType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{contentType: {Schema: registry.Schema(t, true, "")}}
	}
	op := &huma.Operation{
		OperationID: e.route.ID, Method: e.route.Method, Path: e.route.Path, Summary: e.route.Summary,
		Extensions: map[string]any{"x-role": e.route.Role.String()},
		Responses:  map[string]*huma.Response{"default": {Description: "A problem", Content: content(problemType, reflect.TypeFor[Problem]())}},
	}
	if e.route.Role != auth.Anyone {
		op.Security = []map[string][]string{{"token": {}}}
		op.Description = fmt.Sprintf("Needs the role %s, or a higher one.", e.route.Role)
	}
	for _, match := range pathParams.FindAllStringSubmatch(e.route.Path, -1) {
		schema := &huma.Schema{Type: huma.TypeString, MinLength: new(1)}
		op.Parameters = append(op.Parameters, &huma.Param{Name: match[1], In: "path", Required: true, Schema: schema})
	}
	for _, p := range e.route.Params {
		op.Parameters = append(op.Parameters, &huma.Param{Name: p.name, In: "query", Description: p.about, Schema: p.schema})
	}
	if e.body != noneType {
		op.RequestBody = &huma.RequestBody{Required: !e.route.OptionalBody, Content: content("application/json", e.body)}
	}
	if e.route.rawBody {
		op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{bytesType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}}
	}
	respond := func(status int, content map[string]*huma.MediaType) {
		op.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: content}
	}
	switch {
	case e.route.socket:
		respond(http.StatusSwitchingProtocols, nil)
	case e.contentType != "":
		respond(http.StatusOK, map[string]*huma.MediaType{e.contentType: {}})
	case e.reply == noneType:
		respond(http.StatusNoContent, nil)
	default:
		respond(http.StatusOK, content("application/json", e.reply))
	}
	if e.route.Creates {
		respond(http.StatusCreated, content("application/json", e.reply))
	}
	return op
}

// newRegistry knows the types whose JSON is not what their Go type suggests.
func newRegistry() huma.Registry {
	registry := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	alias[task.Duration, durationSchema](registry)
	alias[task.Size, sizeSchema](registry)
	alias[task.Request, requestSchema](registry)
	alias[task.Resources, resourcesSchema](registry)
	alias[task.Quota, quotaSchema](registry)
	alias[task.State, stateSchema](registry)
	alias[task.Strategy, strategySchema](registry)
	alias[task.OnFailure, onFailureSchema](registry)
	alias[task.When, whenSchema](registry)
	alias[task.Overlap, overlapSchema](registry)
	return registry
}

func alias[T any, S huma.SchemaProvider](registry huma.Registry) {
	registry.RegisterTypeAlias(reflect.TypeFor[T](), reflect.TypeFor[S]())
}

type (
	durationSchema  struct{}
	sizeSchema      struct{}
	requestSchema   struct{}
	resourcesSchema struct{}
	quotaSchema     struct{}
	stateSchema     struct{}
	strategySchema  struct{}
	onFailureSchema struct{}
)

func (durationSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Pattern: `^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h|d|w))+)$`, Examples: []any{"500ms"}}
}

func (sizeSchema) Schema(huma.Registry) *huma.Schema {
	text := &huma.Schema{Type: huma.TypeString, Pattern: `^[0-9]+(\.[0-9]+)? ?([kKmMgGtTpP][iI]?)?[bB]?$`}
	return &huma.Schema{Description: "Bytes, or a size such as 512MiB. Replies give bytes.", OneOf: []*huma.Schema{amount(), text}}
}

func (requestSchema) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{
		Type: huma.TypeObject, Description: `Cores in steps of 0.001 (1), memory (no limit), and units of any named resource. A request may give cpu in thousandths, as "500m".`,
		Properties:           map[string]*huma.Schema{"cpu": {Type: huma.TypeNumber, Minimum: new(0.001)}, "memory": sizeSchema{}.Schema(r)},
		AdditionalProperties: amount(),
	}
}

func (resourcesSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Type: huma.TypeObject, Description: "Cores, bytes, and units of any named resource.", Required: []string{"cpu", "memory"},
		Properties:           map[string]*huma.Schema{"cpu": {Type: huma.TypeNumber, Minimum: new(0.0)}, "memory": amount()},
		AdditionalProperties: amount(),
	}
}

func (quotaSchema) Schema(r huma.Registry) *huma.Schema {
	schema := resourcesSchema{}.Schema(r)
	schema.Description, schema.Required = "The most cores, bytes and units that may be held. What is absent has no limit.", nil
	return schema
}

func (stateSchema) Schema(huma.Registry) *huma.Schema    { return enumSchema(states...) }
func (strategySchema) Schema(huma.Registry) *huma.Schema { return enumSchema(task.Spread, task.Pack) }
func (onFailureSchema) Schema(huma.Registry) *huma.Schema {
	return enumSchema(task.Continue, task.Stop)
}

func amount() *huma.Schema { return &huma.Schema{Type: huma.TypeInteger, Minimum: new(0.0)} }

func enumSchema[T ~string](choices ...T) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, choice := range choices {
		schema.Enum = append(schema.Enum, string(choice))
	}
	return schema
}
