"""Reading an `mcpServers` file."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.locations import editor_project, settings_files
from agentkernel_cli.clients.tools.mcp.document import read_document
from agentkernel_cli.clients.tools.mcp.entry import Entry, InvalidEntry, OAuth
from agentkernel_cli.clients.tools.mcp.switches import Settings, check_unknown_key, is_off, is_switch
from agentkernel_cli.clients.tools.mcp.variables import Variables

_TYPES = {"stdio": "command", "local": "command", "http": "url", "streamable-http": "url", "streamableHttp": "url"}
_WITH_VARIABLES = ("command", "args", "env", "cwd", "url", "headers", "oauth")
_KEYS = (*_WITH_VARIABLES, "type", "envFile", "approval", "timeout_ms", "start_timeout_ms")
# The spellings of Gemini CLI, Windsurf and Cursor.
_ALIASES = {"httpUrl": "url", "serverUrl": "url", "auth": "oauth"}
_REDIRECT_URI = re.compile(r"http://(?:localhost|127\.0\.0\.1|\[::1\]):(\d{1,5})(?:/[^\s{}#]*)?")
_MIN_SECRET = 4

Sources = dict[Path, bytes]
"""The bytes of an MCP file, and of the settings files that belong with it."""


@dataclass
class Config:
    servers: dict[str, Entry] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """The error message for each invalid entry, by server name."""
    unclear: set[str] = field(default_factory=set)
    """The invalid entries whose switches are at fault, so that the user may have meant to turn them off."""
    warnings: list[str] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)
    """The values of the variables that the file uses, by name."""


def without_secrets(text: str, secrets: dict[str, str]) -> str:
    for name, value in sorted(secrets.items(), key=lambda each: -len(each[1])):
        if len(value) >= _MIN_SECRET:
            text = text.replace(value, f"${{{name}}}")
    return text


def read_sources(path: Path) -> Sources:
    sources = {}
    for each in (path, *filter(os.path.exists, settings_files(path))):
        try:
            sources[each] = each.read_bytes()
        except OSError as error:
            raise usage_error(f"{each} cannot be read: {error.strerror}.") from None
    return sources


def parse(sources: Sources, path: Path) -> Config:
    """Raises if the file as a whole cannot be used."""
    documents = {each: read_document(data, each) for each, data in sources.items()}
    document = documents[path]
    # VS Code uses the key "servers".
    top = next((key for key in ("mcpServers", "servers") if isinstance(document, dict) and key in document), None)
    if top is None or not isinstance(document[top], dict):
        raise usage_error(
            f'{path}: mcpServers must be an object, as in {{"mcpServers": {{"name": {{"command": "…"}}}}}}.'
        )
    settings, variables = Settings(path, documents), Variables(path, document.get("inputs"))
    config = Config(secrets=variables.secrets)
    for name, given in document[top].items():
        rules = None
        try:
            if not isinstance(given, dict):
                raise InvalidEntry("", "It must be an object with a command or a url")
            if is_off(given, variables):
                continue
            if not (switch := settings.turned_off_by(name)):
                unknown = [key for key in given if key not in (*_KEYS, *_ALIASES) and not is_switch(key)]
                for key in unknown:
                    check_unknown_key(key, given[key])
                rules = settings.tool_rules(name, given)
                entry = _entry(name, given, path, variables).model_copy(update={"rules": rules})
                switch = "a rule that denies all of its tools" if rules.allows_none else None
                if not (switch := switch or settings.turned_off_by(name, entry)):
                    config.servers[name] = entry
                    config.warnings += [f"{path}: {top}.{name}.{key} is ignored." for key in unknown]
                    continue
            config.warnings.append(f"The MCP server {name!r} is turned off by {switch}.")
        except InvalidEntry as error:
            key, problem = error.args
            config.errors[name] = f"{path}: {top}.{name}{'.' if key else ''}{key}: {problem}."
            if rules is None:
                config.unclear.add(name)
    return config


def _entry(name: str, given: dict[str, Any], path: Path, variables: Variables) -> Entry:
    if not name.strip() or "__" in name:
        raise InvalidEntry(
            "", "A server needs a name without __, which separates the server's name from its tools' names"
        )
    aliased = {_ALIASES[key]: value for key, value in given.items() if key in _ALIASES}
    given = {key: value for key, value in (aliased | given).items() if key in _KEYS and value is not None}
    if isinstance(given.get("approval"), str):
        given["approval"] = {"*": given["approval"]}
    if not isinstance(oauth := given.get("oauth", {}), dict):
        given["oauth"] = {"enabled": oauth is not False}
    for key in given.keys() & _WITH_VARIABLES:
        given[key] = variables.expand(given[key], key)
    try:
        entry = Entry.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidEntry(".".join(map(str, first["loc"])), first["msg"].replace("dictionary", "object")) from None
    _check_transport(entry)
    if "envFile" in given:
        entry.env = variables.read_env_file(given["envFile"]) | entry.env
    if entry.command and (project := editor_project(path)):
        entry.cwd = str(project / os.path.expanduser(entry.cwd))
    entry.oauth = _oauth(entry)
    if entry.oauth:
        entry.login_command = shlex.join(["agentkernel", "mcp", "login", os.path.abspath(path), name])
        variables.secrets[f"{name}.clientSecret"] = entry.oauth.client_secret
    return entry


def _oauth(entry: Entry) -> OAuth | None:
    """Every server with a URL may ask for a login, unless the entry has credentials of its own."""
    has_credentials = "authorization" in map(str.lower, entry.headers) or "@" in urlsplit(entry.url).netloc
    oauth = entry.oauth or OAuth()
    if not entry.url or not oauth.enabled or has_credentials:
        return None
    if oauth.client_secret and not oauth.client_id:
        raise InvalidEntry("oauth", "A client secret needs a clientId")
    if oauth.redirect_uri and not ((found := _REDIRECT_URI.fullmatch(oauth.redirect_uri)) and int(found[1]) < 65536):
        raise InvalidEntry("oauth.redirectUri", "It must be a loopback address, as in http://localhost:8080/callback")
    return oauth


def _check_transport(entry: Entry) -> None:
    if entry.type and entry.type not in _TYPES:
        raise InvalidEntry("type", f"{entry.type!r} is not supported; use stdio, or http for Streamable HTTP")
    if bool(entry.command) == bool(entry.url):
        raise InvalidEntry("", "Give either command or url")
    if entry.type and not getattr(entry, _TYPES[entry.type]):
        raise InvalidEntry("type", f"{entry.type} needs the key {_TYPES[entry.type]}")
    try:
        parts = urlsplit(entry.url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if entry.url and not is_http:
        raise InvalidEntry("url", "It must be an address that begins with http:// or https://")
    for name, value in entry.headers.items():
        if not re.fullmatch(r"[\t -~]*", value.strip()):
            raise InvalidEntry(f"headers.{name}", "A header's value must be one line of ASCII")
