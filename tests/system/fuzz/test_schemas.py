"""Any schema is refused or can be used: to check and repair a tool's input, and in a request to a provider."""

import copy
import json

import orjson
from hypothesis import given
from hypothesis import strategies as st

from agentkernel_server.gateway import frames
from agentkernel_server.model import loose_schemas
from agentkernel_server.providers.request import schemas
from agentkernel_server.runtime.json_schema.compile import Compiled, Unusable
from agentkernel_server.runtime.json_schema.repair import Repairer
from tests.system.fuzz.fuzzing import changed, fuzz, json_values

ORDER = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "minimum": 1},
        "gift": {"type": "boolean"},
        "note": {"type": ["string", "null"], "pattern": r"^\w+$", "format": "email"},
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}, "minItems": 1},
    },
    "required": ["count"],
    "additionalProperties": False,
    "$defs": {"item": {"type": "object", "properties": {"size": {"enum": [1, 2]}}, "required": ["size"]}},
}
UNION = {
    "oneOf": [
        {"properties": {"kind": {"const": "a"}, "count": {"type": "integer"}}, "required": ["kind"]},
        {"allOf": [{"$ref": "#/definitions/b"}], "properties": {"items": {"prefixItems": [{"type": "number"}]}}},
    ],
    "definitions": {"b": {"properties": {"kind": {"const": "b"}, "gift": {"type": "boolean", "nullable": True}}}},
}
DRAFT_4 = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "type": "object",
    "properties": {"count": {"minimum": 0, "exclusiveMinimum": True}, "items": {"items": [{"type": "integer"}]}},
    "dependencies": {"gift": ["note"]},
}
LOOSE = {"type": "dict", "properties": {"count": {"type": "int", "required": True}, "note": "str", "items": []}}
INPUT = {"kind": "a", "count": 2, "gift": True, "note": "hi", "items": [{"size": 1}]}
PIECES = ["object", "integer", "#", "#/properties", "#/$defs/item", "(", ["a"], [{}], {"$ref": "#"}, {"type": "null"}]
NEAR_MISSES = ["2", "2.0", 2.0, 1e23, "true", "True", "null", None, '[{"size": "1"}]', '{"size": 2}', "007", "1e999"]


def as_received(value):
    return frames.decode(json.dumps({"value": value}).encode())["value"]


any_schema = changed(st.sampled_from([ORDER, UNION, DRAFT_4, LOOSE]), st.sampled_from(PIECES) | json_values)
any_input = changed(st.just(INPUT), st.sampled_from(NEAR_MISSES) | json_values).map(as_received)


def registered(schema):
    """Returns the schema that a tool would have, and its validator. Both are None if the tool would be refused."""
    for candidate in (schema, loose_schemas.standardize(schema)):
        try:
            return candidate, Compiled(candidate)
        except Unusable:
            continue
    return None, None


@fuzz(100)
@given(any_schema.map(as_received), any_input)
def test_a_schema_is_refused_or_works_everywhere(given_schema, value):
    before = copy.deepcopy((given_schema, value))
    schema, validator = registered(given_schema)
    if schema is not None:
        repaired = Repairer(schema).repair(value)
        assert validator.is_valid(repaired) or validator.problems(repaired)
        assert schemas.has_object_root(schemas.with_object_root(schema, needs_properties=True))
        orjson.dumps([schemas.is_strict(schema), schemas.for_anthropic(schema)])
    assert (given_schema, value) == before


@fuzz(100)
@given(st.sampled_from([ORDER, UNION, DRAFT_4]), any_input)
def test_a_repair_is_final_and_keeps_valid_input(schema, value):
    repaired = Repairer(schema).repair(value)
    assert Repairer(schema).repair(repaired) is repaired
    if Compiled(schema).is_valid(value):
        assert Repairer(schema, only_numbers=True).repair(value) == value
