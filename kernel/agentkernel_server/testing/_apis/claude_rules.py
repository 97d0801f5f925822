"""What particular Claude models refuse, in Anthropic's words."""

import base64
import graphlib
import struct
from collections.abc import Iterator
from typing import Any

from agentkernel_server.testing._apis import models
from agentkernel_server.testing._apis.claude_body import Body, BudgetedThinking, Tool
from agentkernel_server.testing._apis.strict_model import names
from agentkernel_server.testing._apis.validation import ParsedRequest, subschemas
from agentkernel_server.testing._types import Json

_MAX_IMAGE_BYTES = 5 * 1024 * 1024
_MAX_IMAGE_PIXELS = 8000
_MAX_OPTIONAL = 24
_MAX_UNIONS = 16
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_REFUSED_KEYWORDS = names(
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength maxItems uniqueItems contains "
    "prefixItems minProperties maxProperties patternProperties propertyNames dependentRequired dependentSchemas not if"
)
_TOO_COMPLEX = "Schema is too complex for compilation. Try reducing the number of tools or simplifying tool schemas."


def check_settings(parsed: ParsedRequest, body: Body) -> None:
    model = models.claude(parsed.model)
    kind = body.thinking.type if body.thinking else None
    if model:
        if kind and kind not in model.thinking:
            parsed.model_refuses(_wrong_thinking(model, kind))
        if body.output_config and body.output_config.effort:
            _check_effort(parsed, model, body.output_config.effort, kind)
        if parsed.must_call and not model.takes_forced_tool:
            parsed.model_refuses('tool_choice: type "tool" and "any" are not supported for this model.')
        if body.temperature not in (None, 1) and not model.takes_temperature:
            parsed.model_refuses("`temperature` is deprecated for this model.")
    conflicts = []
    if kind == "enabled" and parsed.must_call:
        conflicts.append("Thinking may not be enabled when tool_choice forces tool use.")
    if kind not in (None, "disabled") and body.temperature not in (None, 1):
        conflicts.append("`temperature` may only be set to 1 when thinking is enabled or in adaptive mode.")
    for conflict in conflicts:
        if model:
            parsed.model_refuses(conflict)
        else:
            parsed.refuse("", conflict)
    if isinstance(body.thinking, BudgetedThinking) and body.thinking.budget_tokens >= body.max_tokens:
        parsed.refuse("max_tokens", "Must be greater than thinking.budget_tokens.")


def _wrong_thinking(model: models.Claude, kind: str) -> str:
    if kind == "adaptive":
        return "adaptive thinking is not supported on this model"
    if kind == "disabled" and "between_tools" in model.thinking:
        return (
            'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead of '
            '{"type": "disabled"}. The model does not think before responding. The short updates it writes between '
            "tool calls come back as thinking blocks."
        )
    advice = ' Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
    return f'"thinking.type.{kind}" is not supported for this model.{"" if kind == "between_tools" else advice}'


def _check_effort(parsed: ParsedRequest, model: models.Claude, effort: str, kind: str | None) -> None:
    if not model.efforts:
        parsed.model_refuses("This model does not support the effort parameter.")
    elif effort not in model.efforts:
        levels = ", ".join(sorted(model.efforts))
        parsed.model_refuses(f"This model does not support effort level '{effort}'. Supported levels: {levels}.")
    elif model.top_efforts_need_thinking and kind in ("disabled", "between_tools") and effort not in models.TO_HIGH:
        parsed.model_refuses(
            f"output_config.effort '{effort}' is not supported when thinking is disabled on this model. "
            "Use effort 'high' or below, or enable thinking."
        )


def check_image(parsed: ParsedRequest, where: str, data: str) -> None:
    if not parsed.model.startswith("claude-"):
        return
    at = f"{where}.image.source.base64"
    # The limit is on the base64 text, so a file of 3.75 MB reaches it.
    if len(data) > _MAX_IMAGE_BYTES:
        parsed.model_refuses(f"{at}: image exceeds 5 MB maximum: {len(data)} bytes > {_MAX_IMAGE_BYTES} bytes")
    elif max(_dimensions(data)) > _MAX_IMAGE_PIXELS:
        parsed.model_refuses(f"{at}.data: At least one of the image dimensions exceed max allowed size: 8000 pixels")


def _dimensions(data: str) -> tuple[int, ...]:
    try:
        header = base64.b64decode(data[:32])
        if header.startswith(b"\x89PNG") and header[12:16] == b"IHDR":
            return struct.unpack_from(">II", header, 16)
        if header.startswith(b"GIF8"):
            return struct.unpack_from("<HH", header, 6)
    except (ValueError, struct.error):
        pass
    return 0, 0


def check_schemas(parsed: ParsedRequest, body: Body) -> None:
    """Checks the schemas that Anthropic compiles into a grammar: those of strict tools and of the output."""
    if not parsed.model.startswith("claude-"):
        return
    tools = enumerate(body.tools)
    schemas = {f"tools.{at}.custom": tool.input_schema for at, tool in tools if isinstance(tool, Tool) and tool.strict}
    if parsed.output_schema is not None:
        schemas["output_config.format.schema"] = parsed.output_schema
    for where, schema in schemas.items():
        if problem := next(_schema_problems(schema), None):
            parsed.model_refuses(f"{where}: {problem}")
    if problem := _complexity(models.claude(parsed.model), list(schemas.values())):
        parsed.model_refuses(problem)


def _schema_problems(schema: Json) -> Iterator[str]:
    for part in subschemas(schema):
        about = f"For '{part.get('type', 'object')}' type,"
        refused = sorted(_REFUSED_KEYWORDS.intersection(part))
        if "oneOf" in part:
            yield "Schema type 'oneOf' is not supported"
        if len(refused) == 1:
            yield f"{about} property '{refused[0]}' is not supported"
        elif refused:
            yield f"{about} properties {', '.join(refused)} are not supported"
        if part.get("minItems", 0) not in (0, 1):
            yield f"{about} 'minItems' values other than 0 or 1 are not supported (got: [{part['minItems']}, ∞])"
        if "format" in part and part["format"] not in _FORMATS:
            yield f"{about} format '{part['format']}' is not supported"
    if cycle := _cycle(schema):
        yield (
            f"Invalid schema: Circular reference detected in schema definitions: {' -> '.join(cycle)}. "
            "Self-referencing or mutually-referencing definitions are not supported."
        )


def _cycle(schema: Json) -> list[str]:
    definitions: Json = {"#": _inline(schema)}
    for word in ("$defs", "definitions"):
        if isinstance(schema.get(word), dict):
            definitions |= schema[word]
    graph = {
        name: [str(part["$ref"]).rpartition("/")[2] for part in subschemas(definition) if "$ref" in part]
        for name, definition in definitions.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def _complexity(model: models.Claude | None, schemas: list[Json]) -> str | None:
    optional = unions = 0
    for part in subschemas([_inline(schema) for schema in schemas]):
        properties, required = part.get("properties"), part.get("required", [])
        if isinstance(properties, dict) and isinstance(required, list):
            optional += sum(name not in required for name in properties)
            unions += sum(map(_is_union, properties.values()))
    if model and model.limits_schemas and optional > _MAX_OPTIONAL:
        return (
            f"Schemas contains too many optional parameters ({optional}), which would make grammar compilation "
            f"inefficient. Reduce the number of optional parameters in your tool schemas (limit: {_MAX_OPTIONAL})."
        )
    if model and model.limits_schemas and unions > _MAX_UNIONS:
        return (
            f"Schemas contains too many parameters with union types ({unions} parameters with type arrays or anyOf). "
            "This causes exponential compilation cost. Reduce the number of nullable or union-typed parameters "
            f"(limit: {_MAX_UNIONS} parameters with unions)."
        )
    # The grammar's own limit is not published. Sixteen unions are known to exceed it, and the rest is a stand-in.
    return _TOO_COMPLEX if optional > _MAX_OPTIONAL or unions >= _MAX_UNIONS else None


def _inline(schema: Json) -> Json:
    return {word: value for word, value in schema.items() if word not in ("$defs", "definitions")}


def _is_union(schema: Any) -> bool:
    return isinstance(schema, dict) and ("anyOf" in schema or isinstance(schema.get("type"), list))
