"""The kernel's types for the content parts of a message, so that mypy finds each place that a new part must reach."""

from agentkernel_protocol.base import Json
from codegen._table import name_of
from codegen.python_types import HEADER
from codegen.schema import protocol_schema
from codegen.typed_events import typed_dicts

_PREAMBLE = '''"""A type for each content part of a message. At run time a part is a plain dict."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict'''


def outputs() -> dict[str, str]:
    shapes: Json = protocol_schema()["$defs"]
    parts = shapes["Message"]["properties"]["content"]["items"]["oneOf"]
    lines = [_PREAMBLE, *typed_dicts(parts, shapes), f"\n\nBlock = {' | '.join(map(name_of, parts))}"]
    return {"protocol/agentkernel_protocol/typed_parts.py": HEADER + "\n".join(lines) + "\n"}
