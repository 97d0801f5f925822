"""Reading an `mcpServers` file."""

import difflib
import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentkernel_cli.clients.connection import usage_error

Approval = Literal["never", "deferred", "blocking"]

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_TYPES = {"stdio": "command", "http": "url", "streamable-http": "url", "streamableHttp": "url"}
_MIN_SECRET = 4


class Entry(BaseModel):
    # Ports and the like are often written without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False
    approval: dict[str, Approval] = {}
    timeout_ms: Annotated[int, Field(ge=0)] = 300_000
    start_timeout_ms: Annotated[int, Field(gt=0)] = 60_000

    @property
    def launch(self) -> object:
        """The settings that need a new connection when they change."""
        return self.model_dump(exclude={"approval", "timeout_ms"})

    def approval_of(self, tool_name: str) -> Approval:
        """The longest pattern wins, then the strictest mode. Order is ignored, since programs reorder JSON keys."""
        matching = [pattern for pattern in self.approval if fnmatchcase(tool_name, pattern)]
        if not matching:
            return "never"
        modes = get_args(Approval)
        best = max(matching, key=lambda each: (len(each.replace("*", "")), modes.index(self.approval[each])))
        return self.approval[best]


@dataclass
class Config:
    servers: dict[str, Entry] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """The error message for each invalid entry, by server name."""
    warnings: list[str] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)
    """The values of the environment variables that the file uses, by name."""


class _InvalidEntry(Exception):
    """Its arguments are the key inside the server's entry, and what is wrong with that key."""


def without_secrets(text: str, secrets: dict[str, str]) -> str:
    for name, value in sorted(secrets.items(), key=lambda each: -len(each[1])):
        if len(value) >= _MIN_SECRET:
            text = text.replace(value, f"${{{name}}}")
    return text


def parse(data: bytes, path: Path) -> Config:
    """Raises if the file as a whole cannot be used."""
    document = _document(data, path)
    # VS Code uses the key "servers".
    top = next((key for key in ("mcpServers", "servers") if isinstance(document, dict) and key in document), None)
    if top is None or not isinstance(document[top], dict):
        raise usage_error(
            f'{path}: mcpServers must be an object, as in {{"mcpServers": {{"name": {{"command": "…"}}}}}}.'
        )
    config = Config()
    for name, given in document[top].items():
        try:
            if isinstance(given, dict) and given.get("disabled") is True:
                continue
            if not (entry := _entry(name, given, config.secrets)).disabled:
                config.servers[name] = entry
            config.warnings += [f"{path}: {top}.{name}.{key} is ignored." for key in _unknown_keys(given)]
        except _InvalidEntry as error:
            key, problem = error.args
            config.errors[name] = f"{path}: {top}.{name}{'.' if key else ''}{key}: {problem}."
    return config


def _document(data: bytes, path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise usage_error(f"{path}: The key {key!r} appears {count} times; keep one.")
        return dict(pairs)

    try:
        return json.loads(data, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise usage_error(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}; "
            "write plain JSON, with no comments and no comma before a closing bracket."
        ) from None
    except UnicodeDecodeError as error:
        raise usage_error(f"{path} is not UTF-8 text (at byte {error.start}); save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise usage_error(f"{path} has a value too deep or too long to read; write plain JSON.") from None


def _entry(name: str, given: Any, secrets: dict[str, str]) -> Entry:
    if not name.strip() or "__" in name:
        raise _InvalidEntry(
            "", "A server needs a name without __, which separates the server's name from its tools' names"
        )
    if not isinstance(given, dict):
        raise _InvalidEntry("", "It must be an object with a command or a url")
    for key in _unknown_keys(given):
        # Ignoring a misspelt "approval" would run tools without approval.
        if difflib.get_close_matches(key.lower(), ["approval"], cutoff=0.75):
            raise _InvalidEntry(key, "There is no such key; write approval")
    given = {key: value for key, value in given.items() if value is not None}
    if isinstance(given.get("approval"), str):
        given["approval"] = {"*": given["approval"]}
    for key in given.keys() & {"command", "args", "env", "cwd", "url", "headers"}:
        given[key] = _expanded(given[key], key, secrets)
    try:
        entry = Entry.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise _InvalidEntry(".".join(map(str, first["loc"])), first["msg"].replace("dictionary", "object")) from None
    _check_transport(entry)
    return entry


def _unknown_keys(given: dict[str, Any]) -> list[str]:
    return [key for key in given if key not in Entry.model_fields]


def _expanded(value: Any, key: str, secrets: dict[str, str]) -> Any:
    def lookup(found: re.Match[str]) -> str:
        name, default = found.groups()
        if not os.environ.get(name) and default is not None:
            return default
        if name not in os.environ:
            raise _InvalidEntry(
                key, f"The environment variable {name} is not set; set it, or write ${{{name}:-default}}"
            )
        secrets[name] = os.environ[name].strip()
        return os.environ[name]

    if isinstance(value, list):
        return [_expanded(each, f"{key}.{index}", secrets) for index, each in enumerate(value)]
    if isinstance(value, dict):
        return {name: _expanded(each, f"{key}.{name}", secrets) for name, each in value.items()}
    if isinstance(value, str) and "${" in _VARIABLE.sub("", value):
        raise _InvalidEntry(key, "A variable is written ${NAME} or ${NAME:-default}")
    return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value


def _check_transport(entry: Entry) -> None:
    if entry.type and entry.type not in _TYPES:
        raise _InvalidEntry("type", f"{entry.type!r} is not supported; use stdio, or http for Streamable HTTP")
    if bool(entry.command) == bool(entry.url):
        raise _InvalidEntry("", "Give either command or url")
    if entry.type and not getattr(entry, _TYPES[entry.type]):
        raise _InvalidEntry("type", f"{entry.type} needs the key {_TYPES[entry.type]}")
    try:
        parts = urlsplit(entry.url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if entry.url and not is_http:
        raise _InvalidEntry("url", "It must be an address that begins with http:// or https://")
    for name, value in entry.headers.items():
        if not re.fullmatch(r"[\t -~]*", value.strip()):
            raise _InvalidEntry(f"headers.{name}", "A header's value must be one line of ASCII")
