"""Makes a tool's JSON Schema from a pydantic model. The schema is valid JSON, and no stricter than the model."""

import json
import re
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticSerializationError, core_schema

_KEYWORDS_WITH_NUMBERS = ("default", "examples", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


class _ToolSchema(GenerateJsonSchema):
    # A default that is left out of the schema still applies.
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        try:
            encoded = super().encode_default(dft)
            # Pydantic writes an infinite float inside a list or a dict as null.
            json.dumps(dft, allow_nan=False, skipkeys=True, default=lambda _: None)
        except (ValueError, TypeError) as error:
            raise PydanticSerializationError(str(error)) from error
        return encoded

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        result = super().str_schema(schema)
        # JSON Schema has no flags, and without `re.IGNORECASE` or `re.VERBOSE` the pattern would refuse valid input.
        if isinstance(pattern := schema.get("pattern"), re.Pattern) and pattern.flags & ~(re.UNICODE | re.ASCII):
            del result["pattern"]
        return result

    def set_schema(self, schema: core_schema.SetSchema) -> JsonSchemaValue:
        return _allowing_repeats(super().set_schema(schema))

    def frozenset_schema(self, schema: core_schema.FrozenSetSchema) -> JsonSchemaValue:
        return _allowing_repeats(super().frozenset_schema(schema))


def _allowing_repeats(schema: JsonSchemaValue) -> JsonSchemaValue:
    """A set drops repeated items, and does not refuse them."""
    return {key: value for key, value in schema.items() if key != "uniqueItems"}


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    schema: dict[str, Any] = _without_inexact_numbers(model.model_json_schema(schema_generator=_ToolSchema))
    del schema["title"]
    return schema


def _without_inexact_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_inexact_numbers(each) for each in value]
    if not isinstance(value, dict):
        return value
    cleaned = {key: _without_inexact_numbers(each) for key, each in value.items()}
    return {key: each for key, each in cleaned.items() if key not in _KEYWORDS_WITH_NUMBERS or _arrives_exactly(each)}


def _arrives_exactly(value: Any) -> bool:
    """JSON has no infinity, and the kernel rounds a schema's integers beyond 64 bits."""
    integers: list[str] = []
    try:
        json.loads(json.dumps(value, allow_nan=False), parse_int=integers.append)
    except (ValueError, TypeError):
        return False
    return all(-(2**63) <= int(each) < 2**64 for each in integers)
