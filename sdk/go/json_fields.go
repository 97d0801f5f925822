package agentkernel

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// encoding/json ignores a name with any other character.
var validFieldName = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]+$`)

// jsonField is a struct field as encoding/json sees it.
type jsonField struct {
	reflect.StructField
	name                     string
	tagged, optional, quoted bool
	depth                    int
	// encoding/json cannot allocate an embedded pointer to an unexported struct.
	unsettable bool
}

// jsonFields returns the fields that encoding/json decodes into, in the order of their declaration. Of the fields with
// one name, the least deeply embedded wins, and then the one with a tag. If two are equal, neither wins.
func jsonFields(kind reflect.Type) (fields []jsonField) {
	all := declaredFields([]reflect.Type{kind}, false)
	for i, field := range all {
		isHidden := slices.ContainsFunc(slices.Concat(all[:i], all[i+1:]), func(other jsonField) bool {
			wins := other.depth < field.depth || (other.depth == field.depth && (other.tagged || !field.tagged))
			return other.name == field.name && wins
		})
		if !isHidden && !field.unsettable {
			fields = append(fields, field)
		}
	}
	return fields
}

// declaredFields lists the fields of the last struct in path, which the other structs embed.
func declaredFields(path []reflect.Type, unsettable bool) (fields []jsonField) {
	for declared := range path[len(path)-1].Fields() {
		tag, kind := declared.Tag.Get("json"), declared.Type
		isPointer := kind.Kind() == reflect.Pointer && kind.Name() == ""
		if isPointer {
			kind = kind.Elem()
		}
		embedsStruct := declared.Anonymous && kind.Kind() == reflect.Struct
		if tag == "-" || (!declared.IsExported() && !embedsStruct) {
			continue
		}
		parts := strings.Split(tag, ",")
		name, options := validFieldName.FindString(parts[0]), parts[1:]
		unsettable := unsettable || (isPointer && !declared.IsExported())
		if embedsStruct && name == "" {
			if !slices.Contains(path, kind) {
				fields = append(fields, declaredFields(append(slices.Clip(path), kind), unsettable)...)
			}
			continue
		}
		fields = append(fields, jsonField{
			StructField: declared,
			name:        cmp.Or(name, declared.Name),
			tagged:      name != "",
			optional:    slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
			quoted:      slices.Contains(options, "string") && quotedPattern(kind) != "",
			depth:       len(path),
			unsettable:  unsettable,
		})
	}
	return fields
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
