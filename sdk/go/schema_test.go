package agentkernel

import (
	"encoding/json"
	"log/slog"
	"maps"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"
)

type (
	Address struct{ City string }
	Tags    []string
	Left    struct {
		Both   int
		Tagged string `json:"Won"`
		Hidden bool   `json:"top"`
		Shared
	}
	Right struct {
		Both, Won int
		Shared
	}
	Shared struct{ Twice int }
	Chain  struct {
		*Chain
		Link int
	}
	private struct{ Inside int }
	colour  int
)

func (c colour) MarshalJSON() ([]byte, error) { return []byte(`"red"`), nil }
func (c *colour) UnmarshalJSON([]byte) error  { return nil }

// agreesWithEncodingJSON checks that the schema has the fields that encoding/json writes, and accepts their values.
func agreesWithEncodingJSON[T any](t *testing.T, value T) {
	t.Helper()
	schema, data := must(SchemaFor[T]()), must(json.Marshal(&value))
	var written map[string]any
	check(json.Unmarshal(data, &written))
	equal(t, slices.Sorted(maps.Keys(schema.Properties)), slices.Sorted(maps.Keys(written)))
	if err := must(schema.Resolve(nil)).Validate(written); err != nil {
		t.Fatalf("The schema refuses %s: %v", data, err)
	}
	check((&ToolCall{Input: data}).Decode(new(T)))
}

func TestTheSchemaFollowsTheRulesForEmbeddedFields(t *testing.T) {
	agreesWithEncodingJSON(t, struct {
		Address `json:"address"`
		private `json:"named"`
		Tags
		Shared `json:"-"`
	}{})
	agreesWithEncodingJSON(t, struct {
		*Address `json:",omitempty"`
		private
		Chain
	}{Address: &Address{}})
	// Linters refuse such tags in source code.
	clashing := reflect.StructOf([]reflect.StructField{
		{Name: "Top", Type: reflect.TypeFor[string](), Tag: `json:"top"`},
		{Name: "Left", Type: reflect.TypeFor[Left](), Anonymous: true},
		{Name: "Right", Type: reflect.TypeFor[Right](), Anonymous: true},
		{Name: "Dash", Type: reflect.TypeFor[int](), Tag: `json:"-,"`},
		{Name: "Invalid", Type: reflect.TypeFor[int](), Tag: `json:"it's"`},
	})
	schema := must(schemaOf(clashing, nil))
	equal(t, string(must(json.Marshal(reflect.Zero(clashing).Interface()))), `{"top":"","Won":"","-":0,"Invalid":0}`)
	equal(t, schema.Required, []string{"top", "Won", "-", "Invalid"})
	equal(t, schema.Properties["top"].Type+schema.Properties["Won"].Type, "stringstring")
	// encoding/json cannot allocate this pointer.
	equal(t, len(must(SchemaFor[struct{ *private }]()).Properties), 0)
}

func TestTheSchemaFollowsTheRulesForTypes(t *testing.T) {
	type blob []byte
	agreesWithEncodingJSON(t, struct {
		Count   uint8       `json:",string"`
		Number  json.Number `json:",string"`
		Absent  *int        `json:",string"`
		ByID    map[int64]string
		ByHost  map[netip.Addr]int
		Blob    blob
		Digest  [2]byte
		Big     *big.Int
		Raw     *json.RawMessage
		When    time.Time
		Wrapped struct{ Level slog.Level }
		Colour  colour
	}{
		Number: "1.5", ByID: map[int64]string{-1: "a"}, ByHost: map[netip.Addr]int{netip.IPv6Loopback(): 1},
		Blob: blob("a"), Big: big.NewInt(5), Raw: new(json.RawMessage(`{"a":1}`)),
	})
	schema := must(must(SchemaFor[map[uint]struct {
		N uint `json:",string"`
	}]()).Resolve(nil))
	for _, refused := range []map[string]any{{"a": map[string]any{"N": "1"}}, {"1": map[string]any{"N": "-1"}}} {
		equal(t, schema.Validate(refused) != nil, true)
	}
	type tree struct{ Children []tree }
	failsWith(t, errorOf(SchemaFor[tree]()), CodeInvalidRequest)
	failsWith(t, errorOf(SchemaFor[map[float64]int]()), CodeInvalidRequest)
}
