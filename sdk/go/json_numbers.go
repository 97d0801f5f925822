package agentkernel

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// decodeExact is like decode, but fails if a float would hold another number than the JSON has. The error calls
// the whole value name.
func decodeExact(data []byte, into any, name string) error {
	var given any
	if err := decode(data, &given); err != nil {
		return err
	}
	if err := decode(data, into); err != nil {
		return err
	}
	return checkFloats(given, reflect.TypeOf(into), name)
}

// checkFloats walks untyped JSON beside the type that it was decoded into.
func checkFloats(given any, kind reflect.Type, place string) error {
	kind = pointee(kind)
	if text, ok := given.(string); ok && kind == reflect.TypeFor[big.Float]() {
		if value, _, err := new(big.Float).Parse(text, 0); err == nil && value.Acc() != big.Exact && !fitsFloat(text, 64) {
			return fmt.Errorf("%s is %.60s, which has too many digits for a big.Float of 64 bits", place, text)
		}
	}
	if implements[encoding.TextUnmarshaler](kind) || (implements[json.Unmarshaler](kind) && !showsItsShape(kind)) {
		return nil
	}
	switch given := given.(type) {
	case json.Number, string: // A string is for the option `,string`.
		if text := fmt.Sprint(given); reflect.Zero(kind).CanFloat() && !fitsFloat(text, kind.Bits()) {
			return fmt.Errorf("%s is %.60s, which has too many digits for a float%d", place, text, kind.Bits())
		}
	case []any:
		if kind.Kind() != reflect.Slice && kind.Kind() != reflect.Array {
			return nil
		}
		for i, item := range given {
			if err := checkFloats(item, kind.Elem(), fmt.Sprintf("%s[%d]", place, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		typeOf := memberTypes(kind)
		for name, item := range given {
			if member := typeOf(name); member != nil {
				if err := checkFloats(item, member, place+"."+name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// memberTypes returns a function that gives the type which a JSON object's member is decoded into, or nil.
func memberTypes(kind reflect.Type) func(name string) reflect.Type {
	var fields []jsonField
	if kind.Kind() == reflect.Struct {
		fields = jsonFields(kind)
	}
	return func(name string) reflect.Type {
		if kind.Kind() == reflect.Map {
			return kind.Elem()
		}
		i := slices.IndexFunc(fields, func(field jsonField) bool { return field.name == name })
		if i < 0 {
			i = slices.IndexFunc(fields, func(field jsonField) bool { return strings.EqualFold(field.name, name) })
		}
		if i < 0 {
			return nil
		}
		return fields[i].Type
	}
}

// fitsFloat reports whether the nearest float prints as the same number. No float is exactly 0.1, but one prints so.
func fitsFloat(text string, bits int) bool {
	value, err := strconv.ParseFloat(text, bits)
	if err != nil {
		// The decoder has accepted the text, so it is the quoted null, or in the wider range of a big.Float.
		return !errors.Is(err, strconv.ErrRange)
	}
	written, ok := new(big.Rat).SetString(text)
	if !ok {
		return false
	}
	// Some languages print every double with 17 digits, but an integer that equals such a form was still rounded.
	forms := []string{strconv.FormatFloat(value, 'g', -1, bits), strconv.FormatFloat(value, 'g', 17, bits)}
	if !strings.ContainsAny(text, ".eE") {
		forms = []string{strconv.FormatFloat(value, 'f', 0, bits)}
	}
	return slices.ContainsFunc(forms, func(form string) bool {
		held, ok := new(big.Rat).SetString(form)
		return ok && held.Cmp(written) == 0
	})
}
