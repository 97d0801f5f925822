package agentkernel

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	signedPattern   = `^-?[0-9]+$`
	unsignedPattern = `^[0-9]+$`
	numberPattern   = `^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$`
	stringPattern   = `^".*"$`
)

// SchemaFor returns the JSON Schema that [NewTool] and [SendFor] generate for T, so that you can add enums or bounds.
// The schema describes what encoding/json decodes into a T. A field is required unless it is omitempty or omitzero, and
// its jsonschema tag is its description.
func SchemaFor[T any]() (*jsonschema.Schema, error) {
	kind := pointee(reflect.TypeFor[T]())
	schema, err := schemaOf(kind, nil)
	if err != nil {
		return nil, errorf(CodeInvalidRequest, "%v has no JSON Schema (%w); give one yourself.", kind, err)
	}
	return schema, nil
}

// schemaOf leaves only scalars to jsonschema.ForType, whose rules for the other types are not those of encoding/json.
func schemaOf(kind reflect.Type, parents []reflect.Type) (schema *jsonschema.Schema, err error) {
	if slices.Contains(parents, kind) {
		return nil, fmt.Errorf("%v contains itself", kind)
	}
	parents = append(slices.Clip(parents), kind)
	switch {
	case kind == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}, nil
	case kind == reflect.TypeFor[big.Int]():
		return &jsonschema.Schema{Type: "integer"}, nil
	case implements[encoding.TextUnmarshaler](kind):
		return &jsonschema.Schema{Type: "string"}, nil
	case implements[json.Unmarshaler](kind) && !showsItsShape(kind):
		return &jsonschema.Schema{}, nil
	case isBytes(kind):
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}, nil
	}
	switch kind.Kind() {
	case reflect.Pointer:
		if schema, err = schemaOf(kind.Elem(), parents); err == nil {
			allowNull(schema)
		}
	case reflect.Slice:
		schema = &jsonschema.Schema{Types: []string{"null", "array"}}
		schema.Items, err = schemaOf(kind.Elem(), parents)
	case reflect.Array:
		schema = &jsonschema.Schema{Type: "array", MinItems: new(kind.Len()), MaxItems: new(kind.Len())}
		schema.Items, err = schemaOf(kind.Elem(), parents)
	case reflect.Map:
		return mapSchema(kind, parents)
	case reflect.Struct:
		return structSchema(kind, parents)
	default:
		return jsonschema.ForType(kind, nil)
	}
	return schema, err
}

// showsItsShape is for a type with UnmarshalJSON. A struct or a collection usually has that method to add defaults or
// checks. Any other type, such as an enum, reads a format that cannot be known.
func showsItsShape(kind reflect.Type) bool {
	if kind.Kind() == reflect.Struct {
		return len(jsonFields(kind)) > 0
	}
	return kind.Kind() == reflect.Map || (kind.Kind() == reflect.Slice && kind.Elem().Kind() != reflect.Uint8)
}

func isBytes(kind reflect.Type) bool {
	if kind.Kind() != reflect.Slice || kind.Elem().Kind() != reflect.Uint8 {
		return false
	}
	return !implements[json.Unmarshaler](kind.Elem()) && !implements[encoding.TextUnmarshaler](kind.Elem())
}

func mapSchema(kind reflect.Type, parents []reflect.Type) (schema *jsonschema.Schema, err error) {
	schema = &jsonschema.Schema{Type: "object"}
	if key := kind.Key(); key.Kind() != reflect.String && !implements[encoding.TextUnmarshaler](key) {
		if zero := reflect.Zero(key); !zero.CanInt() && !zero.CanUint() {
			return nil, fmt.Errorf("JSON has no map with keys of type %v", key)
		}
		schema.PropertyNames = &jsonschema.Schema{Pattern: quotedPattern(key)}
	}
	schema.AdditionalProperties, err = schemaOf(kind.Elem(), parents)
	return schema, err
}

func structSchema(kind reflect.Type, parents []reflect.Type) (*jsonschema.Schema, error) {
	schema := &jsonschema.Schema{
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, field := range jsonFields(kind) {
		property, err := schemaOf(field.Type, parents)
		if err != nil {
			return nil, err
		}
		if field.quoted {
			property = quotedSchema(field.Type)
		}
		property.Description = field.Tag.Get("jsonschema")
		schema.Properties[field.name] = property
		schema.PropertyOrder = append(schema.PropertyOrder, field.name)
		if !field.optional {
			schema.Required = append(schema.Required, field.name)
		}
	}
	return schema, nil
}

// quotedSchema is for a field with the option `,string`, whose JSON is written inside a string.
func quotedSchema(kind reflect.Type) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	switch value := pointee(kind); {
	case implements[json.Unmarshaler](value):
	case implements[encoding.TextUnmarshaler](value):
		schema.Pattern = stringPattern
	default:
		schema.Pattern = quotedPattern(value)
	}
	if kind.Kind() == reflect.Pointer {
		allowNull(schema)
	}
	return schema
}

// quotedPattern matches the JSON of a scalar. It is empty for other types, on which encoding/json ignores `,string`.
func quotedPattern(kind reflect.Type) string {
	switch zero := reflect.Zero(kind); {
	case zero.CanInt():
		return signedPattern
	case zero.CanUint():
		return unsignedPattern
	case zero.CanFloat() || kind == reflect.TypeFor[json.Number]():
		return numberPattern
	case kind.Kind() == reflect.Bool:
		return `^(true|false)$`
	case kind.Kind() == reflect.String:
		return stringPattern
	}
	return ""
}

func allowNull(schema *jsonschema.Schema) {
	if schema.Type != "" {
		schema.Type, schema.Types = "", []string{"null", schema.Type}
	}
}
