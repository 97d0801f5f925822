"""Checking JSON against clients' schemas. What is surely cheap is done here, and the rest in a worker process."""

import asyncio
import re
from functools import cached_property
from typing import Any

import jsonschema_rs
import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import ToolSpec
from agentkernel_server.runtime.json_schema import compile, loose
from agentkernel_server.runtime.json_schema.pool import SchemaPool

_MAX_SCHEMA_BYTES = 1 << 20
# Without the keywords below, a check costs at most the schema's weight times the value's size.
_HEAVIEST_PLAIN = 4000
_DEEPEST_PLAIN = 48
_MAX_WORK_TO_JUDGE = 200_000
_MAX_WORK_TO_EXPLAIN = 2000
_SLOW = frozenset({"multipleOf", "uniqueItems"})
_SLOW_WEIGHT = 1000
_RISKY = frozenset({"patternProperties", "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"})
_PLAIN_REFERENCE = re.compile(r"#/(\$defs|definitions)/([\w.-]{1,200})")
_TOO_COSTLY = "checking it against the schema takes too much time or memory"
_TOO_DEEP = "it is nested too deeply"
_UNUSABLE = "the schema itself is not usable"


class _Schema:
    def __init__(self, given: Json) -> None:
        self.given = given
        self.weight = _weight(given)

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        """Only for one that has a weight."""
        return compile.compiled(self.given)


class Schemas:
    def __init__(self) -> None:
        self._pool = SchemaPool()

    async def check(self, tenant: str, schema: Json, field: str) -> None:
        """Refuses a schema that cannot be used."""
        if len(encoded := orjson.dumps(schema)) > _MAX_SCHEMA_BYTES:
            message = f"{field} is larger than {_MAX_SCHEMA_BYTES >> 20} MiB, which no model can use; shorten it."
            raise KernelError("limit_exceeded", message)
        answer: dict[str, str] | None = {}
        if _weight(schema) is None:
            answer = await self._pool.ask(tenant, encoded, b"")
        else:
            try:
                compile.compiled(schema)
            except compile.Unusable as error:
                answer = {"unusable": str(error)}
        if answer is None:
            message = f"{field} takes too much time or memory to compile; simplify its patterns and its $refs."
            raise KernelError("limit_exceeded", message)
        if answer:
            mend = "mend it, and keep each $ref within the schema"
            raise KernelError("invalid_request", f"{field} is not a usable JSON Schema ({answer['unusable']}); {mend}.")

    async def usable_tool_schema(self, tenant: str, schema: Json) -> Json:
        """Returns a valid schema as it is, and a loose one rewritten. Refuses any other."""
        try:
            await self.check(tenant, schema, "schema")
        except KernelError as error:
            if error.code != "invalid_request":
                raise
            # In a thread, since a schema of the largest size takes long enough to hold up streams.
            schema = await asyncio.to_thread(loose.standardize, schema)
            await self.check(tenant, schema, "schema")
        return schema

    async def problem(self, tenant: str, schema: Json, value: Any) -> str:
        """What is wrong with the value; empty if nothing is. A value that cannot be checked does not pass."""
        return await self._problem(tenant, _Schema(schema), value)

    async def input_problem(self, tenant: str, tool: ToolSpec, value: Json) -> str:
        if (schema := tool.rendered.get(_Schema)) is None:
            schema = tool.rendered[_Schema] = _Schema(tool.schema)
        return await self._problem(tenant, schema, value)

    async def may_match(self, tenant: str, schema: Json, value: Any) -> bool:
        """False only if the value was checked and does not match."""
        problem = await self.problem(tenant, schema, value)
        return not problem or problem.startswith((_TOO_COSTLY, _TOO_DEEP, _UNUSABLE))

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _problem(self, tenant: str, schema: _Schema, value: Any) -> str:
        try:
            # With as many levels to spare as the records and frames that will hold it may need.
            encoded = orjson.dumps([[[[[[[[value]]]]]]]])[8:-8]
        except orjson.JSONEncodeError:
            return _TOO_DEEP
        size = 1 + encoded.count(b",") + len(encoded) // 16
        if schema.weight is not None and schema.weight * size <= _MAX_WORK_TO_JUDGE:
            try:
                if schema.validator.is_valid(value):
                    return ""
            except compile.Unusable as error:
                return _unusable(str(error))
            if schema.weight * size <= _MAX_WORK_TO_EXPLAIN:
                return compile.problems(schema.validator, value)
        answer = await self._pool.ask(tenant, orjson.dumps(schema.given), encoded)
        if answer is None or "undecided" in answer:
            return _TOO_COSTLY
        return _unusable(answer["unusable"]) if "unusable" in answer else answer.get("problem", "")


def _unusable(reason: str) -> str:
    """An imported schema has not been through `check`."""
    return f"{_UNUSABLE} ({reason})"


def _weight(schema: Json) -> int | None:
    """About the number of values in the schema with its `$ref`s written out; `None` if it is large or risky.

    It takes all objects for schemas, even those in `properties` or `default`, and so errs toward `None`.
    """
    weight, refers, moves_base = 1, False, False
    level: list[Any] = [schema]
    for _ in range(_DEEPEST_PLAIN):
        below: list[Any] = []
        for part in level:
            if type(part) is str:
                weight += len(part) // 256
            elif type(part) is list or type(part) is dict:
                weight += len(part)
            if weight > _HEAVIEST_PLAIN:
                return None
            if type(part) is list:
                below += part
            elif type(part) is dict:
                if type(part.get("pattern")) is str or part.get("format") == "regex" or not _RISKY.isdisjoint(part):
                    return None
                weight += sum(map(len, part)) // 256 + (0 if _SLOW.isdisjoint(part) else _SLOW_WEIGHT)
                moves_base |= part is not schema and (type(part.get("$id")) is str or type(part.get("id")) is str)
                below += part.values()
                if "$ref" in part:
                    refers = True
                    if (target := _definition(schema, part["$ref"])) is None:
                        return None
                    below.append(target)
        if not (level := below):
            return None if refers and moves_base else weight
    return None


def _definition(schema: Json, reference: Any) -> Any:
    found = _PLAIN_REFERENCE.fullmatch(reference) if type(reference) is str else None
    definitions = schema.get(found[1]) if found else None
    return definitions.get(found[2]) if found and type(definitions) is dict else None
