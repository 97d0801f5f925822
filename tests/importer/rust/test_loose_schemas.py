import copy

import jsonschema_rs
import pytest

from agentkernel_server.model.loose_schemas import standardize
from agentkernel_server.testing import Call, Reply
from tests.harness import APIS

TEXT = {"type": "string"}
NEEDED = TEXT | {"required": True}
X_REQUIRED = {"properties": {"x": TEXT}, "required": ["x"]}
CASES = [
    ({"properties": {"x": NEEDED}}, X_REQUIRED),
    ({"properties": {"x": NEEDED}, "required": ["x", "x"]}, X_REQUIRED),
    ({"properties": {"x": TEXT | {"required": "true"}}, "required": True}, X_REQUIRED),
    ({"properties": {"x": TEXT}, "required": "x"}, X_REQUIRED),
    ({"properties": {"x": TEXT}, "required": {"2": "x"}}, X_REQUIRED),
    ({"properties": {"x": "str", "required": ["x"]}}, X_REQUIRED),
    ({"properties": [NEEDED | {"name": "x"}]}, X_REQUIRED),
    ({"properties": {"x": TEXT | {"required": False}}, "required": {}}, {"properties": {"x": TEXT}}),
    ({"properties": [], "required": None, "description": None, "enum": None}, {"properties": {}}),
    ({"properties": {"x": [], "y": None}}, {"properties": {"x": {}, "y": {}}}),
    (
        {"properties": {"required": NEEDED, "type": "bool"}},
        {"properties": {"required": TEXT, "type": {"type": "boolean"}}, "required": ["required"]},
    ),
    (
        {"properties": {"x": {"$ref": "#/$defs/x"}}, "$defs": {"x": NEEDED}},
        {"properties": {"x": {"$ref": "#/$defs/x"}}, "$defs": {"x": TEXT}, "required": ["x"]},
    ),
    ({"type": "int", "minimum": "1", "exclusiveMinimum": True}, {"type": "integer", "exclusiveMinimum": 1}),
    ({"type": "float", "maximum": 2, "exclusiveMaximum": False}, {"type": "number", "maximum": 2}),
    ({"type": ["STRING", "str", None]}, {"type": ["string", "null"]}),
    ({"type": "any", "$schema": "http://json-schema.org/draft-03/schema#", "divisibleBy": 2}, {"multipleOf": 2}),
    ({"type": ["null", TEXT]}, {"allOf": [{"anyOf": [{"type": "null"}, TEXT]}]}),
    ({"extends": X_REQUIRED, "disallow": "string"}, {"allOf": [X_REQUIRED, {"not": TEXT}]}),
    ({"type": "list", "uniqueItems": "true"}, {"type": "array", "items": {}, "uniqueItems": True}),
    ({"items": [TEXT], "additionalItems": False}, {"prefixItems": [TEXT], "items": False}),
    ({"items": [], "additionalProperties": "false", "anyOf": []}, {"items": {}, "additionalProperties": False}),
    ({"dependencies": {"a": "b"}, "examples": "e"}, {"dependencies": {"a": ["b"]}, "examples": ["e"]}),
    (
        {"required": None, "const": None, "default": {"required": True}, "enum": [{"properties": []}]},
        {"const": None, "default": {"required": True}, "enum": [{"properties": []}]},
    ),
]
PLACES = [
    lambda schema: schema,
    lambda schema: {"properties": {"a": {"items": {"anyOf": [schema]}}}},
    lambda schema: {"$defs": {"a": {"additionalProperties": schema}}},
]


@pytest.mark.parametrize(("loose", "standard"), CASES)
def test_a_loose_schema_is_rewritten_to_what_its_author_meant_at_any_depth(loose, standard):
    before = copy.deepcopy(loose)
    # A reference is valid only at the root.
    for place in PLACES[:1] if "$defs" in loose else PLACES:
        assert standardize(place(loose)) == place(standard)
        jsonschema_rs.meta.validate(place(standard))
    assert loose == before


@pytest.mark.parametrize("api", APIS)
async def test_a_loose_tool_reaches_the_provider_in_standard_form_and_its_input_is_checked(session, model, api):
    await session.use(model, protocol=api)
    address = {"type": "dict", "required": True, "properties": {"city": NEEDED, "extra": {"properties": []}}}
    await session.register("ship", schema={"type": "object", "properties": {"to": address}, "required": None})
    model.script(*(Reply(calls=[Call("ship", given)]) for given in ({}, {"to": {}}, {"to": {"city": "Oslo"}})), "Done.")
    run_id = await session.begin("Ship it.")

    assert (await session.answer())["input"] == {"to": {"city": "Oslo"}}
    await session.end_of(run_id)
    [sent] = model.requests[0].body["tools"]
    sent = sent.get("function", sent)
    address = {"type": "object", "required": ["city"], "properties": {"city": TEXT, "extra": {"properties": {}}}}
    standard = {"type": "object", "properties": {"to": address}, "required": ["to"]}
    assert sent.get("parameters", sent.get("input_schema")) == standard


async def test_a_valid_schema_is_kept_as_it_is_and_an_empty_list_means_any_object(session):
    pair = {"type": "array", "items": [TEXT, TEXT]}
    valid = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"pair": pair}, "required": []}
    for given, stored in ((valid, valid), ([], {"type": "object"})):
        await session.register("t", schema=given)
        assert (await session.call("tool.get", tool_name="t"))["tool"]["input_schema"] == stored


async def test_a_loose_schema_with_a_pattern_is_accepted_as_a_shared_tool(new_kernel, connect):
    client = await connect(await new_kernel())
    await client.call("tool.register", tool_name="t", schema={"properties": {"x": NEEDED | {"pattern": "^a"}}})
    assert (await client.call("tool.get", tool_name="t"))["tool"]["input_schema"]["required"] == ["x"]


def test_a_schema_is_not_rewritten_into_one_that_is_too_deep_to_store():
    schema = TEXT
    for _ in range(60):
        schema = {"type": [schema]}
    assert standardize(schema) is schema
