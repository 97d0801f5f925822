"""The keys by which MCP clients turn off a server or a tool. They can only restrict: none lifts an approval."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from agentkernel_cli.clients.tools.locations import project_folder
from agentkernel_cli.clients.tools.mcp.entry import Entry, InvalidEntry, ToolRules
from agentkernel_cli.clients.tools.mcp.variables import Variables

# Keys are compared in lower case, without - and _.
_ON = ("enabled", "enable", "isenabled", "active", "isactive")
_OFF = ("disabled", "disable", "isdisabled")
_ONLY_TOOLS = ("includetools", "enabledtools", "allowedtools", "tools")
_NOT_TOOLS = ("excludetools", "excludedtools", "disabledtools", "disallowedtools", "deniedtools", "blockedtools")
_ENTRY_SWITCHES = (*_ON, *_OFF, *_ONLY_TOOLS, *_NOT_TOOLS)
_ONLY_SERVERS = ("allowedmcpservers", "allowmcpservers", "mcp.allowed")
_DENYING = re.compile("disabl|exclu|deny|denied|block|disallow")
_RESTRICTING = re.compile(
    f"{_DENYING.pattern}|enabl|(?<!inter)active|activat|allow|inclu|tools|toolconfig|toolfilter|permission|approv"
    "|whitelist|blacklist|readonly|^(off|skip|ignored?|hidden|paused|suspended)$"
)
_LOOSENING = re.compile("autoapprove|alwaysallow")
_BOOLEAN = TypeAdapter(bool)


def _folded(key: str) -> str:
    return re.sub(r"[-_\s]", "", key).lower()


def is_switch(key: str) -> bool:
    return _folded(key) in _ENTRY_SWITCHES


def check_unknown_key(key: str, value: Any) -> None:
    """Refuses a key that may restrict the server, since ignoring it would run what the user meant to turn off."""
    name = _folded(key)
    if _LOOSENING.match(name) or (name in ("sandboxenabled", "readonly") and value is False):
        return
    if difflib.get_close_matches(name, ["approval"], cutoff=0.75):
        raise InvalidEntry(key, "There is no such key; write approval")
    is_misspelt = difflib.get_close_matches(name, _ENTRY_SWITCHES, cutoff=0.8)
    is_not_started = name in ("autostart", "startup") and value is False
    if is_misspelt or is_not_started or _RESTRICTING.search(name) or value in ("disabled", "inactive"):
        raise InvalidEntry(
            key,
            "This key may restrict the server, and is not supported; "
            "remove it, or use disabled, includeTools, excludeTools or approval",
        )


def _boolean(key: str, value: Any) -> bool:
    try:
        return _BOOLEAN.validate_python(value)
    except ValidationError:
        raise InvalidEntry(key, "It must be true or false") from None


def _names(key: str, value: Any) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise InvalidEntry(key, 'It must be a list of names, as in ["a", "b"]')
    # Gemini CLI and Claude Code allow arguments after a name. Cursor writes Mcp(server:tool).
    return [each if each.startswith("Mcp(") else each.partition("(")[0].strip() for each in value]


def is_off(given: dict[str, Any], variables: Variables) -> bool:
    return any(
        _boolean(key, variables.expand(value, key)) == (_folded(key) in _OFF)
        for key, value in given.items()
        # A null may be read as false, so it is harmless only for a key that turns the server off.
        if _folded(key) in _ON or (_folded(key) in _OFF and value is not None)
    )


@dataclass(frozen=True)
class _Setting:
    name: str
    """The folded key."""
    place: str
    """The key and its file, for messages."""
    value: Any


class Settings:
    """The switches outside the servers' entries, in the MCP file and in the settings files that belong with it."""

    def __init__(self, path: Path, documents: dict[Path, Any]) -> None:
        project = str(project_folder(path))
        self._settings = [
            _Setting(_folded(key), f"{key} in {file}", value)
            for file, document in documents.items()
            for key, value in _flattened(document, file, project)
            if value is not None or _folded(key) in ("enabled", "mcp.enabled")
        ]

    def turned_off_by(self, name: str, entry: Entry | None = None) -> str | None:
        """Returns the place of a switch that turns the server off. Rules on its URL or command need `entry`."""
        for setting in self._settings:
            if setting.name in ("enabled", "mcp.enabled", "disabled", "mcp.disabled"):
                if _boolean(setting.place, setting.value) == setting.name.endswith("disabled"):
                    return setting.place
            elif _DENYING.search(setting.name) and re.search("server|mcp", setting.name):
                rules = setting.value if isinstance(setting.value, list | dict) else [setting.value]
                if any(_is_server(rule, name, entry) for rule in rules):
                    return setting.place
        # Claude Code merges each of these lists over its files, and runs a server only after the user has agreed to it.
        agreed = [each for each in self._named("enabledmcpjsonservers") if each.value]
        if any(each.value is True for each in self._named("enableallprojectmcpservers")):
            agreed = []
        for lists in (agreed, self._named(*_ONLY_SERVERS)):
            if lists and entry and not _is_allowed(lists, name, entry):
                return lists[0].place
        return None

    def tool_rules(self, name: str, given: dict[str, Any]) -> ToolRules:
        rules = ToolRules(name)
        for key, value in given.items():
            if value is None or _folded(key) not in (*_ONLY_TOOLS, *_NOT_TOOLS):
                continue
            if _folded(key) == "tools" and isinstance(value, dict):
                names = [tool for tool, is_on in value.items() if not _boolean(f"{key}.{tool}", is_on)]
                rules.denied.extend(names)
            elif _folded(key) in _NOT_TOOLS:
                rules.denied.extend(names := _names(key, value))
            else:
                rules.allowed.append(names := _names(key, value))
            rules.named.update(dict.fromkeys(names, key))
        for setting in self._named(*_NOT_TOOLS, "tools.exclude"):
            rules.denied.extend(_names(setting.place, setting.value))
        for key, patterns in (("permissions.deny", rules.denied), ("permissions.ask", rules.asked)):
            for setting in self._named(key):
                # The other rules are for that client's own tools, whose names an MCP tool may share.
                listed = _names(setting.place, setting.value)
                patterns.extend(each for each in listed if each.startswith(("mcp__", "Mcp(", "*")))
        return rules

    def _named(self, *names: str) -> list[_Setting]:
        return [each for each in self._settings if each.name in names]


def _flattened(document: Any, file: Path, project: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(document, dict):
        return
    if file.name == "mcp-server-enablement.json":
        states = {name: state for name, state in document.items() if isinstance(state, dict)}
        yield "disabled servers", [name for name, state in states.items() if not state.get("enabled", True)]
        return
    for key, value in document.items():
        if key == "projects" and isinstance(value, dict):
            yield from _flattened(value.get(project), file, project)
        elif key in ("mcp", "tools", "permissions") and isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value


def _is_server(rule: Any, name: str, entry: Entry | None) -> bool:
    match rule:
        case str(pattern) | {"serverName": str(pattern)}:
            return pattern == name or fnmatchcase(name.lower(), pattern.lower())
        case {"serverUrl": str(pattern)} if entry and entry.url:
            return fnmatchcase(entry.url.lower().rstrip("/"), pattern.lower().rstrip("/")) or fnmatchcase(
                f"{entry.url.lower()}/", pattern.lower()
            )
        case {"serverCommand": list(words)} if entry:
            return words == [entry.command, *entry.args]
    return False


def _is_allowed(lists: list[_Setting], name: str, entry: Entry) -> bool:
    """As in Claude Code, a name is not enough once the list has a URL or a command for that kind of server."""
    rules = [rule for each in lists for rule in (each.value if isinstance(each.value, list) else [each.value])]
    kind = "serverUrl" if entry.url else "serverCommand"
    exact = [rule for rule in rules if isinstance(rule, dict) and kind in rule]
    return any(_is_server(rule, name, entry) for rule in exact or rules)
