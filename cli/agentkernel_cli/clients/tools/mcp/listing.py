"""Lists a server's tools one by one, because the `mcp` package refuses a whole list for one irregular tool."""

import math
from dataclasses import dataclass, field
from typing import Any

from mcp import Client, types

_MAX_PAGES = 100
_AS_SENT = "agentkernel/as-sent"
_NOT_OBJECTS = ("array", "string", "number", "integer", "boolean", "null")


@dataclass
class Listing:
    tools: list[types.Tool] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Names each tool that is left out, with the reason."""


def regular_page(page: dict[str, Any]) -> dict[str, Any]:
    """Gives the package only what it needs, which is the names and the `x-mcp-header` annotations."""
    if not isinstance(sent := page.get("tools"), list):
        return page
    tools = []
    for tool in sent:
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            schema = _mapping(tool.get("inputSchema"))
            properties = {name: _mapping(each) for name, each in _mapping(schema.get("properties")).items()}
            regular = schema | {"type": "object", "properties": properties, "required": [], "$schema": ""}
            tools.append({"name": tool["name"], "inputSchema": regular})
    return page | {"tools": tools, "_meta": {_AS_SENT: sent}}


async def list_tools(client: Client) -> Listing:
    """The client's middleware must pass each page through `regular_page`."""
    sent: list[Any] = []
    accepted: set[str] = set()
    cursor = None
    for _ in range(_MAX_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        sent += (page.meta or {})[_AS_SENT]
        accepted |= {tool.name for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    listing, seen = Listing(), set()
    for number, tool in enumerate(map(_mapping, sent), 1):
        if not isinstance(name := tool.get("name"), str) or not name:
            listing.problems.append(f"The tool number {number} is left out, because it has no name.")
            continue
        try:
            if name in seen:
                raise ValueError("an earlier tool has the same name")
            if name not in accepted:
                raise ValueError("its schema has an invalid x-mcp-header")
            schema = _object_schema(tool.get("inputSchema"))
        except ValueError as error:
            listing.problems.append(f"The tool {name!r} is left out, because {error}.")
            continue
        seen.add(name)
        texts = (tool.get(key) for key in ("description", "title"))
        description = next((text for text in texts if text and isinstance(text, str)), None)
        listing.tools.append(types.Tool(name=name, description=description, input_schema=schema))
    return listing


def _object_schema(given: Any) -> dict[str, Any]:
    """Arguments are always an object, so a root that allows more, such as a bare `anyOf`, is narrowed to one."""
    if not given or given is True:
        return {"type": "object"}
    if not isinstance(given, dict):
        raise ValueError("its inputSchema is not a JSON Schema")
    kinds = given["type"] if isinstance(given.get("type"), list) else [given.get("type")]
    if kinds and all(kind in _NOT_OBJECTS for kind in kinds):
        raise ValueError("its inputSchema does not describe an object")
    return {**_without_infinities(given), "type": "object"}


def _without_infinities(value: Any) -> Any:
    """Python servers write `Infinity` for a default or a bound, which is not JSON."""
    if isinstance(value, dict):
        return {key: _without_infinities(each) for key, each in value.items() if _is_json(each)}
    return [_without_infinities(each) for each in value if _is_json(each)] if isinstance(value, list) else value


def _is_json(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
