package agentkernel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// encode leaves <, > and & as they are, since a model reads some of this text.
func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}

// decode keeps untyped numbers as json.Number. As a float64, one user's 64-bit id can become another's.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// These are not written as their kind suggests.
var specialSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[json.RawMessage](): {},
	reflect.TypeFor[json.Number]():     {Type: "number"},
	reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
}

// SchemaFor gives the JSON Schema that [NewTool] and [SendFor] make of T, for you to add enums or bounds to.
// A field is required unless it is omitempty or omitzero, and its jsonschema tag is its description.
// The option `,string` is not understood: give such a field's schema the type string yourself.
func SchemaFor[T any]() (*jsonschema.Schema, error) {
	kind := reflect.TypeFor[T]()
	for kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
	}
	schema, err := jsonschema.ForType(kind, &jsonschema.ForOptions{TypeSchemas: specialSchemas})
	if err != nil {
		return nil, errorf(CodeInvalidRequest, "%v has no JSON Schema (%w); give one yourself.", kind, err)
	}
	return schema, nil
}

func asText(value any) (string, error) {
	if text, ok := value.(string); ok {
		return text, nil
	}
	data, err := encode(value)
	if err != nil {
		return "", fmt.Errorf("the tool ran, but its result is not JSON: %w", err)
	}
	return string(data), nil
}
