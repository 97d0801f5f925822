"""Checking JSON against clients' schemas. Cheap checks run here, and the others in a worker process."""

import asyncio
import re
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError
from agentkernel_server.model import loose_schemas
from agentkernel_server.model.messages import ToolSpec
from agentkernel_server.runtime.json_schema import compile
from agentkernel_server.runtime.json_schema.cost import schema_weight
from agentkernel_server.runtime.json_schema.pool import SchemaPool
from agentkernel_server.runtime.json_schema.repair import Repairer

_MAX_SCHEMA_BYTES = 1 << 20
_MAX_WORK_TO_VALIDATE = 200_000
_MAX_WORK_TO_EXPLAIN = 2000
_MAX_BYTES_TO_REPAIR_ON_LOOP = 2000
_WHOLE_FLOAT = re.compile(rb"\d(\.0\b|e\+?\d)")


class _Result(NamedTuple):
    problem: str = ""
    was_checked: bool = True


_TOO_COSTLY = _Result("checking it against the schema takes too much time or memory", was_checked=False)
_TOO_DEEP = _Result("it is nested too deeply", was_checked=False)


class _Schema:
    def __init__(self, given: Json) -> None:
        self.given = given
        self.weight = schema_weight(given)

    @cached_property
    def validator(self) -> compile.Compiled:
        """Only for a schema that has a weight."""
        return compile.Compiled(self.given)


class Schemas:
    def __init__(self) -> None:
        self._pool = SchemaPool()

    async def check(self, tenant: str, schema: Json, field: str) -> None:
        """Refuses a schema that cannot be used."""
        if len(encoded := orjson.dumps(schema)) > _MAX_SCHEMA_BYTES:
            message = f"{field} is larger than {_MAX_SCHEMA_BYTES >> 20} MiB, which no model can use; shorten it."
            raise KernelError("limit_exceeded", message)
        answer: dict[str, str] | None = {}
        if schema_weight(schema) is None:
            answer = await self._pool.validate(tenant, encoded, b"")
        else:
            try:
                compile.Compiled(schema)
            except compile.Unusable as error:
                answer = {"unusable": str(error)}
        if answer is None:
            message = f"{field} takes too much time or memory to compile; simplify its patterns and its $refs."
            raise KernelError("limit_exceeded", message)
        if answer:
            fix = "correct it, and keep each $ref within the schema"
            raise KernelError("invalid_request", f"{field} is not a usable JSON Schema ({answer['unusable']}); {fix}.")

    async def usable_tool_schema(self, tenant: str, schema: Json) -> Json:
        """Returns a valid schema as it is, and a loose one rewritten. Refuses any other."""
        try:
            await self.check(tenant, schema, "schema")
        except KernelError as error:
            if error.code != "invalid_request":
                raise
            # In a thread, since a schema of the largest size takes long enough to hold up streams.
            schema = await asyncio.to_thread(loose_schemas.standardize, schema)
            await self.check(tenant, schema, "schema")
        return schema

    async def problem(self, tenant: str, schema: Json, value: Any) -> str:
        """Returns what is wrong with the value, or "" if it is valid. A value that cannot be checked is not valid."""
        return (await self._validate(tenant, _Schema(schema), value)).problem

    async def input_problem(self, tenant: str, tool: ToolSpec, value: Json) -> str:
        if (schema := tool.rendered.get(_Schema)) is None:
            schema = tool.rendered[_Schema] = _Schema(tool.schema)
        return (await self._validate(tenant, schema, value)).problem

    async def repaired_input(self, tenant: str, tool: ToolSpec, value: Json) -> tuple[Json, str]:
        """Returns a model's input with its unambiguous mistakes repaired, and what is still wrong with it."""
        problem, encoded = await self.input_problem(tenant, tool, value), orjson.dumps(value)
        if not problem and not _WHOLE_FLOAT.search(encoded):
            return value, ""
        repairer = Repairer(tool.schema, only_numbers=not problem)
        is_small = len(encoded) <= _MAX_BYTES_TO_REPAIR_ON_LOOP and tool.rendered[_Schema].weight is not None
        repaired = repairer.repair(value) if is_small else await asyncio.to_thread(repairer.repair, value)
        if repairer.inexact_integer is not None:
            return value, f"the integer {repairer.inexact_integer} is too large to be passed on exactly"
        return (value, problem) if repaired is value else (repaired, await self.input_problem(tenant, tool, repaired))

    async def may_match(self, tenant: str, schema: Json, value: Any) -> bool:
        """False only if the value was checked and does not match."""
        result = await self._validate(tenant, _Schema(schema), value)
        return not (result.problem and result.was_checked)

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _validate(self, tenant: str, schema: _Schema, value: Any) -> _Result:
        try:
            # The extra lists reserve the nesting that rows and frames will add around the value.
            encoded = orjson.dumps([[[[[[[[value]]]]]]]])[8:-8]
        except orjson.JSONEncodeError:
            return _TOO_DEEP
        size = 1 + encoded.count(b",") + len(encoded) // 16
        if schema.weight is not None and schema.weight * size <= _MAX_WORK_TO_VALIDATE:
            try:
                if schema.validator.is_valid(value):
                    return _Result()
            except compile.Unusable as error:
                return _unusable(str(error))
            if schema.weight * size <= _MAX_WORK_TO_EXPLAIN:
                return _Result(schema.validator.problems(value))
        answer = await self._pool.validate(tenant, orjson.dumps(schema.given), encoded)
        if answer is None or "undecided" in answer:
            return _TOO_COSTLY
        return _unusable(answer["unusable"]) if "unusable" in answer else _Result(answer.get("problem", ""))


def _unusable(reason: str) -> _Result:
    """An imported schema has not been through `check`."""
    return _Result(f"the schema itself is not usable ({reason})", was_checked=False)
