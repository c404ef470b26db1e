package api

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/invopop/jsonschema"
)

// The parts of OpenAPI 3.1 that the document uses.
type (
	document struct {
		OpenAPI string `json:"openapi"`
		Info    struct {
			Title   string `json:"title"`
			Version string `json:"version"`
		} `json:"info"`
		Paths      map[string]map[string]documentedRoute `json:"paths"`
		Components struct {
			Schemas         jsonschema.Definitions    `json:"schemas"`
			SecuritySchemes map[string]securityScheme `json:"securitySchemes"`
		} `json:"components"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	documentedRoute struct {
		Summary     string                    `json:"summary"`
		Access      Access                    `json:"x-access"`
		Security    []map[string][]string     `json:"security"`
		Parameters  []documentedParameter     `json:"parameters,omitempty"`
		RequestBody *documentedBody           `json:"requestBody,omitempty"`
		Responses   map[string]documentedBody `json:"responses"`
	}
	documentedParameter struct {
		Name     string             `json:"name"`
		In       string             `json:"in"`
		Required bool               `json:"required"`
		Schema   *jsonschema.Schema `json:"schema"`
	}
	documentedBody struct {
		Description string               `json:"description"`
		Content     map[string]mediaType `json:"content,omitempty"`
	}
	mediaType struct {
		Schema *jsonschema.Schema `json:"schema"`
	}
)

var (
	pathParameter = regexp.MustCompile(`:(\w+)`)
	// typeNoise is what a generic type's name holds beside words: import paths and brackets.
	typeNoise = regexp.MustCompile(`\[(?:[^\[\]]*/)?|[^\w.]`)
)

// OpenAPI returns the OpenAPI 3.1 document of these operations, in JSON.
func OpenAPI(version string, operations []Operation) ([]byte, error) {
	doc := document{OpenAPI: "3.1.0", Paths: map[string]map[string]documentedRoute{}}
	doc.Info.Title, doc.Info.Version = "muster", version
	doc.Components.Schemas = jsonschema.Definitions{}
	doc.Components.SecuritySchemes = map[string]securityScheme{"token": {"http", "bearer"}, "login": {"http", "basic"}}
	for _, op := range operations {
		at := pathParameter.ReplaceAllString(op.Path, "{$1}")
		if doc.Paths[at] == nil {
			doc.Paths[at] = map[string]documentedRoute{}
		}
		doc.Paths[at][strings.ToLower(op.Method)] = doc.route(op)
	}
	text, err := json.MarshalIndent(doc, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encode the OpenAPI document: %w", err)
	}
	return bytes.ReplaceAll(text, []byte(`"#/$defs/`), []byte(`"#/components/schemas/`)), nil
}

func (doc *document) route(op Operation) documentedRoute {
	media := "application/json"
	if op.Streams {
		media = "text/event-stream"
	}
	route := documentedRoute{
		Summary: op.Summary, Access: op.Access, Security: []map[string][]string{},
		Responses: map[string]documentedBody{
			strconv.Itoa(op.SuccessStatus()): doc.body(http.StatusText(op.SuccessStatus()), media, op.Response),
		},
	}
	if op.Access != Public && op.Access != Signed {
		route.Security = []map[string][]string{{"token": {}}, {"login": {}}}
	}
	var typed []parameter
	if op.Request != nil {
		typed = parameters(op.Request)
		route.Responses["default"] = doc.body("A refusal or a fault", "application/json", reflect.TypeFor[Error]())
		if hasBody(op.Method) {
			route.RequestBody = new(doc.body(fmt.Sprintf("At most %d bytes", op.BodyLimit()), "application/json", op.Request))
		}
	}
	for _, match := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		t := reflect.TypeFor[string]()
		if at := slices.IndexFunc(typed, func(p parameter) bool { return p.in == inPath && p.name == match[1] }); at >= 0 {
			t = typed[at].field.Type
		}
		route.Parameters = append(route.Parameters, documentedParameter{match[1], "path", true, doc.schema(t)})
	}
	for _, p := range typed {
		if p.in != inPath {
			route.Parameters = append(route.Parameters, documentedParameter{p.name, p.in, false, doc.schema(p.field.Type)})
		}
	}
	return route
}

func (doc *document) body(description, media string, t reflect.Type) documentedBody {
	if t == nil {
		return documentedBody{Description: description}
	}
	return documentedBody{description, map[string]mediaType{media: {doc.schema(t)}}}
}

// schema describes t, and files the named types in it under the document's components.
func (doc *document) schema(t reflect.Type) *jsonschema.Schema {
	reflector := jsonschema.Reflector{
		Anonymous: true, RequiredFromJSONSchemaTags: true,
		Namer: func(t reflect.Type) string {
			if t.Name() == "" {
				return ""
			}
			return path.Base(t.PkgPath()) + "." + strings.Trim(typeNoise.ReplaceAllString(t.Name(), "_"), "_")
		},
		Mapper: func(t reflect.Type) *jsonschema.Schema {
			if t != reflect.TypeFor[time.Time]() && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
				return &jsonschema.Schema{Type: "string"}
			}
			return nil
		},
	}
	schema := reflector.ReflectFromType(t)
	maps.Copy(doc.Components.Schemas, schema.Definitions)
	schema.Version, schema.Definitions = "", nil
	return schema
}
