"""A client for an Exgentic-style benchmark server, in its current or its older form."""

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, TypeVar

from mcp import types
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.mcp.config import without_secrets
from agentkernel_cli.clients.tools.mcp.entry import Entry
from agentkernel_cli.clients.tools.mcp.server import Server
from agentkernel_client import Tool, ToolCall, ToolResult

_MANAGEMENT = {"list_tasks", "create_session", "evaluate_session", "delete_session", "close_session"}
_MIN_TIMEOUT_SECONDS = 120
_MAX_SHOWN_CHARACTERS = 300


class BenchmarkError(Exception):
    """A management call failed."""


class Refusal(BenchmarkError):
    """The server is working, but answered `{"error": ...}`."""


class _Answer(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Listing(_Answer):
    tasks: list[str]
    benchmark: str | None = None


class Assignment(_Answer):
    session_id: str
    task: str
    task_id: str | None = None
    context: Any = None

    @property
    def prompt(self) -> str:
        context = self.context if isinstance(self.context, str) else json.dumps(self.context, ensure_ascii=False)
        session = f"The session_id for this task is {self.session_id}. Give it to each tool that asks for one."
        return "\n\n".join([self.task, *([f"Context: {context}"] if self.context else []), session])


class Verdict(_Answer):
    success: bool
    score: FiniteFloat | None = None
    is_finished: bool | None = None


_Shape = TypeVar("_Shape", bound=_Answer)


class Benchmark:
    def __init__(self, server: Server, timeout: float) -> None:
        self.name: str | None = None
        self.task_ids: list[str] | None = None
        """None for the older form of server, which hands out one task at a time."""
        self._server = server
        self._tools = {tool.name: tool for tool in server.tools or ()}
        self._timeout = max(timeout, _MIN_TIMEOUT_SECONDS)
        is_older = "close_session" in self._tools and "delete_session" not in self._tools
        self._delete = "close_session" if is_older else "delete_session"

    async def discover(self) -> None:
        if missing := sorted({"create_session", "evaluate_session", self._delete} - self._tools.keys()):
            raise usage_error(f"That MCP server is not a benchmark: it lacks {', '.join(missing)}; check --benchmark.")
        if "list_tasks" in self._tools:
            try:
                listing = await self._manage("list_tasks", _Listing)
            except BenchmarkError as error:
                raise usage_error(str(error)) from None
            self.name, self.task_ids = listing.benchmark, list(dict.fromkeys(listing.tasks))

    async def create(self, task_id: str | None) -> Assignment:
        return await self._manage("create_session", Assignment, **{} if task_id is None else {"task_id": task_id})

    async def evaluate(self, session_id: str) -> Verdict:
        return await self._manage("evaluate_session", Verdict, session_id=session_id)

    async def delete(self, session_id: str) -> None:
        await self._manage(self._delete, _Answer, session_id=session_id)

    def actions(self, session_id: str) -> list[Tool]:
        """Returns the action tools, bound to this session, so that a model cannot mistype the id or use another."""
        return [self._action(tool, session_id) for name, tool in self._tools.items() if name not in _MANAGEMENT]

    def _action(self, tool: types.Tool, session_id: str) -> Tool:
        schema, bound = dict(tool.input_schema), {}
        if "session_id" in schema.get("properties", {}):
            bound = {"session_id": session_id}
            schema["properties"] = {name: each for name, each in schema["properties"].items() if name not in bound}
            schema["required"] = [name for name in schema.get("required", []) if name not in bound]

        async def act(call: ToolCall) -> ToolResult:
            result = await self._server.call(tool.name, dataclasses.replace(call, input=call.input | bound))
            return dataclasses.replace(result, is_error=result.is_error or bool(_object_in(result).get("error")))

        return Tool(tool.name, act, description=tool.description or "", schema=schema)

    async def _manage(self, name: str, shape: type[_Shape], /, **given: str) -> _Shape:
        try:
            async with asyncio.timeout(self._timeout):
                result = await self._server.call(name, ToolCall(call_id=name, input=given))
        except TimeoutError:
            raise BenchmarkError(f"{name} did not answer in {self._timeout:g} seconds; raise --timeout.") from None
        answer, excerpt = _object_in(result), result.content[:_MAX_SHOWN_CHARACTERS]
        if result.is_error:
            raise BenchmarkError(f"{name} failed: {excerpt}")
        if answer.get("error"):
            raise Refusal(f"{name} failed: {str(answer['error'])[:_MAX_SHOWN_CHARACTERS]}")
        try:
            return shape.model_validate(answer)
        except ValidationError as error:
            raise BenchmarkError(f"{name} gave no usable {error.errors()[0]['loc'][0]!r} in {excerpt!r}.") from None


def _object_in(result: ToolResult) -> dict[str, Any]:
    """Returns the JSON object in the result's first text block. Later blocks are ignored."""
    try:
        value, _ = json.JSONDecoder().raw_decode(result.content.lstrip())
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


@contextlib.asynccontextmanager
async def open_benchmark(url: str, token: str | None, timeout: float) -> AsyncIterator[Benchmark]:
    async def keep_the_first_tools() -> None:
        """Ignores changes to the tool list, so that every task of an evaluation has the same tools."""

    entry = Entry(url=url, headers={"Authorization": f"Bearer {token}"} if token else {})
    redact = partial(without_secrets, secrets={"AGENTKERNEL_EVAL_BENCHMARK_TOKEN": token or ""})
    server = Server("benchmark", entry, lambda _notify: None, redact, keep_the_first_tools)
    try:
        await server.settled.wait()
        if server.tools is None:
            reason = server.problem.partition(";")[0].rstrip(".")
            hint = "check --benchmark-token" if reason in ("HTTP 401", "HTTP 403") else "check --benchmark and its path"
            raise usage_error(f"The benchmark is out of reach ({reason}); {hint}.")
        benchmark = Benchmark(server, timeout)
        await benchmark.discover()
        yield benchmark
    finally:
        await server.stop(drain=False)
