package agentkernel

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// The JSON encoding of these types does not follow from their reflect.Kind.
var specialSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[json.RawMessage](): {},
	reflect.TypeFor[json.Number]():     {Type: "number"},
	reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
}

// The pattern for a field with the option `,string`, keyed by the JSON type that the field has without that option.
var quotedPatterns = map[string]string{
	"integer": `^-?[0-9]+$`,
	"number":  `^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$`,
	"boolean": `^(true|false)$`,
	"string":  `^".*"$`,
}

// SchemaFor returns the JSON Schema that [NewTool] and [SendFor] generate for T, so that you can add enums or bounds. A
// field is required unless it is omitempty or omitzero, and its jsonschema tag is its description. A field is a string
// if it has the option `,string`, or if its type implements UnmarshalText, as a UUID does.
func SchemaFor[T any]() (*jsonschema.Schema, error) {
	kind := pointee(reflect.TypeFor[T]())
	schema, err := jsonschema.ForType(kind, &jsonschema.ForOptions{TypeSchemas: specialSchemas})
	if err != nil {
		return nil, errorf(CodeInvalidRequest, "%v has no JSON Schema (%w); give one yourself.", kind, err)
	}
	markStrings(schema, kind)
	return schema, nil
}

// markStrings fixes the places where encoding/json expects a string but jsonschema used the Go kind.
func markStrings(schema *jsonschema.Schema, kind reflect.Type) {
	value := pointee(kind)
	switch {
	case schema == nil || implements[json.Unmarshaler](value):
	case implements[encoding.TextUnmarshaler](value):
		makeString(schema, "", kind != value)
	case value.Kind() == reflect.Slice || value.Kind() == reflect.Array:
		markStrings(schema.Items, value.Elem())
	case value.Kind() == reflect.Map:
		markStrings(schema.AdditionalProperties, value.Elem())
	case value.Kind() == reflect.Struct:
		for name, field := range fieldsByName(value) {
			if property := schema.Properties[name]; property != nil {
				if markStrings(property, field.Type); isQuoted(field) {
					// A pointer's schema has two types, and null is the first.
					types := append([]string{property.Type}, property.Types...)
					makeString(property, quotedPatterns[types[len(types)-1]], field.Type.Kind() == reflect.Pointer)
				}
			}
		}
	}
}

func makeString(schema *jsonschema.Schema, pattern string, nullable bool) {
	*schema = jsonschema.Schema{Type: "string", Pattern: pattern, Description: schema.Description}
	if nullable {
		schema.Type, schema.Types = "", []string{"null", "string"}
	}
}

// fieldsByName follows jsonschema's rules: embedded fields are inlined, and the later of two with one name wins.
func fieldsByName(kind reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(kind) {
		if tag := field.Tag.Get("json"); field.IsExported() && !field.Anonymous && tag != "-" {
			name, _, _ := strings.Cut(tag, ",")
			fields[cmp.Or(name, field.Name)] = field
		}
	}
	return fields
}

// isQuoted reports whether the option `,string` applies. encoding/json ignores it on all but booleans, numbers and text.
func isQuoted(field reflect.StructField) bool {
	kind := pointee(field.Type).Kind()
	isScalar := kind == reflect.String || (kind >= reflect.Bool && kind <= reflect.Float64)
	return isScalar && slices.Contains(strings.Split(field.Tag.Get("json"), ",")[1:], "string")
}

func pointee(kind reflect.Type) reflect.Type {
	for kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	return kind
}

func implements[Interface any](kind reflect.Type) bool {
	return reflect.PointerTo(kind).Implements(reflect.TypeFor[Interface]())
}
