"""Reads and writes the TOML file, which has one table `[agents.NAME]` for each agent."""

import datetime
import math
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from agentkernel_cli.clients.connection import usage_error
from agentkernel_client.types import AgentPut

Definition = dict[str, Any]

_NOT_IN_A_FILE = ("name", "expected_version", "from_version", "dry_run")
FIELDS = [name for name in AgentPut.__annotations__ if name not in _NOT_IN_A_FILE]


def load(path: Path) -> dict[str, Definition]:
    """Checks only the file's layout. The kernel checks the definitions."""
    try:
        # tomllib reads CRLF as LF, also in a prompt.
        document = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise usage_error(f"Cannot read {path} ({error.strerror}); check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise usage_error(f"{path} is not UTF-8, which TOML requires; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise usage_error(f"{path} is not valid TOML: {error}; fix that line.") from None
    except (RecursionError, ValueError):
        raise usage_error(f"{path} has a value too deep or too long to read; simplify that value.") from None
    if problem := next(_problems(document), None):
        raise usage_error(f"{path}: {problem}.")
    agents: dict[str, Definition] = document["agents"]
    return agents


def _problems(document: dict[str, Any]) -> Iterator[str]:
    layout = "write each agent as a table, such as [agents.support]"
    yield from (f"{key_path(key)} is not a known key; {layout}" for key in document if key != "agents")
    if not (isinstance(agents := document.get("agents"), dict) and agents):
        yield f"agents is missing, empty or not a table; {layout}"
        return
    for name, definition in agents.items():
        if not isinstance(definition, dict):
            yield f"{key_path('agents', name)} is not a table; {layout}"
            continue
        for key in definition:
            if key not in FIELDS:
                yield f"{key_path('agents', name, key)} is not a known key; the keys are {', '.join(FIELDS)}"
    for keys, value in _values(document):
        if isinstance(value, datetime.date | datetime.time) or (isinstance(value, float) and not math.isfinite(value)):
            yield f"{key_path(*keys)} is a date, a time, inf or nan, which JSON cannot hold; quote it or remove it"


def definition_of(agent: Mapping[str, Any]) -> Definition:
    """Returns the fields of a response that belong in a file."""
    return {name: agent[name] for name in FIELDS if name in agent and (name != "description" or agent[name])}


def dumps(agents: Mapping[str, Definition]) -> str:
    document = {"agents": agents}
    values = list(_values(document))
    if null := next((keys for keys, value in values if value is None), None):
        raise usage_error(f"{key_path(*null)} is null, which TOML cannot hold; read it with `agents show --json`.")
    # A string on several lines is easier to read and to compare, but would lose its carriage returns.
    has_returns = any(isinstance(value, str) and "\r" in value for _, value in values)
    return tomli_w.dumps(document, multiline_strings=not has_returns)


def key_path(*keys: str) -> str:
    return ".".join(tomli_w.dumps({key: 0}).removesuffix(" = 0\n") for key in keys)


def _values(value: Any, *keys: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yields each value that is not a table or an array, with its keys."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _values(each, *keys, key)
    elif isinstance(value, list):
        for each in value:
            yield from _values(each, *keys)
    else:
        yield keys, value
