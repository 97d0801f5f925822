package agentkernel

import (
	"bytes"
	"encoding/json"
)

// encode does not escape <, > and &, because a model reads some of this text.
func encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}

// decode keeps untyped numbers as json.Number, because float64 would round 64-bit ids.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func asText(value any) (string, error) {
	if text, ok := value.(string); ok {
		return text, nil
	}
	data, err := encode(value)
	return string(data), err
}
