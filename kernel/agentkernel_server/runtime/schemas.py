"""Checking JSON against clients' schemas."""

from itertools import islice
from typing import Any

import jsonschema_rs

from agentkernel_protocol.base import Json
from agentkernel_server.conversation import ToolSpec
from agentkernel_server.errors import KernelError

_PROBLEMS_TOLD = 3
_PROBLEM_LENGTH = 300


def _compile(schema: Json) -> jsonschema_rs.Validator:
    """`offline`: a `$ref` reads no URL and no file."""
    return jsonschema_rs.validator_for(schema, offline=True)


async def check_schema(schema: Json, field: str) -> None:
    try:
        _compile(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(getattr(error, "message", error))[:_PROBLEM_LENGTH]
        message = f"{field} is not a usable JSON Schema ({reason}); mend it, and keep each $ref within the schema."
        raise KernelError("invalid_request", message) from None


async def problem(schema: Json, value: Any) -> str:
    """What is wrong with the value; empty if nothing is."""
    errors = islice(_compile(schema).iter_errors(value), _PROBLEMS_TOLD)
    return "; ".join(
        (f"at /{'/'.join(map(str, error.instance_path))}, " if error.instance_path else "")
        + error.message[:_PROBLEM_LENGTH]
        for error in errors
    )


async def input_problem(tool: ToolSpec, value: Json) -> str:
    return await problem(tool.schema, value)
