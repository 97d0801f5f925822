"""Recognises what needs approval to be used: kernel and hub data, settings, MCP files, keys, and guarded skills.

A client does not know where a kernel keeps its data, and a backup or another MCP file can appear at any time. So files
are recognised by their content, on every use. The methods return a noun phrase for an error message, or `None`.
"""

import contextlib
import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.clients.tools.front_matter import is_kept_from_model
from agentkernel_cli.clients.tools.locations import (
    HUB_FILE,
    HUB_TABLE,
    hub_folder,
    login_folder,
    settings_files,
    watch_folder,
)
from agentkernel_cli.extras import has_extra

DEFAULT_DATA_DIR = ".aicore"
# Clients do not import the server, so a test compares these with the kernel's own names.
DATA_FILES = ("kernel.db", "kernel.lock")
SECRET_SETTINGS = ("api_key", "base_url", "database_url", "profiles", "redis_url", "secret_key", "token")
SETTING = re.compile(
    "|".join(SECRET_SETTINGS) + r"|(allow|comm_log|local|log|max|memory|provider|tls)_\w+|\w+_seconds|addr|console"
    "|context_window_tokens|data_dir|embedded_model|model|no_auth|profile|protocol|session_files|system_prompt|tool_grace"
)
_CONFIG = "config.toml"
_SESSION = "session.json"
_SESSION_KEY = b'"active_context_id"'
_MAX_SAMPLED_ENTRIES = 8
_FRAME_LOG_LINE = re.compile(rb'\{"time":"[^"]+",("connection":"[^"]*","direction":"(in|out)",|"dropped":)')
_JSON_START = re.compile(r"(?:\s|//[^\n]*+|/\*.*?\*/)*+\{", re.DOTALL)
# Rules out most source files and binaries cheaply.
_JSON_OR_TOML_START = re.compile(r"""[\s\ufffd]*+[\w-]*+\s*+(?:[{/#\["'=.]|$)""")
_MCP_KEYS = ("mcpServers", "servers")
_SERVERS_OBJECT = re.compile(r"""(?<![\w-])(mcpServers|servers)["']?\s*:\s*\{""")
_SERVER_KEYS = ("command", "url", "httpUrl", "serverUrl")
_SQLITE = b"SQLite format 3\0"
# The name of an index in the `mcp` package's token store.
_LOGINS_INDEX = b"entries_by_expiry"
_DOTENV = re.compile(r"\.env(?!.*\.(?:example|sample|template|dist)$)(?:\..+)?")
_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")
_ACCESS_SETTINGS = ("no_auth", "allow_origin", "allow_base_url")
_MAX_INSPECTED_BYTES = 1 << 20
_DATA_FOLDER = "a kernel's data folder"
_SETTINGS_FILE = "a kernel's settings file"
_MCP_FILE = "an MCP file"
_LOGINS = "a store of MCP logins"
_HUB_DATA = "a hub's data"
_WATCHER_DATA = "a watcher's data"
_ENV_FILE = "a file of environment variables"
GUARDED_SKILL = "a skill that is kept from the model"


class Protected:
    def __init__(self, root: Path, mcp: Path | None) -> None:
        data_dirs = {root / DEFAULT_DATA_DIR, Path(os.environ.get("AGENTKERNEL_DATA_DIR") or DEFAULT_DATA_DIR)}
        known = dict.fromkeys(data_dirs, _DATA_FOLDER) | {each / _CONFIG: _SETTINGS_FILE for each in data_dirs}
        known[login_folder()] = _LOGINS
        known[hub_folder()] = _HUB_DATA
        known[watch_folder()] = _WATCHER_DATA
        self._env_files: Callable[[], frozenset[str]] = frozenset
        if mcp and has_extra("mcp"):
            from agentkernel_cli.clients.tools.mcp.env_files import EnvFiles

            self._env_files = EnvFiles(mcp.expanduser()).now
        if mcp:
            known |= dict.fromkeys([mcp, *settings_files(mcp.expanduser())], _MCP_FILE)
        self._fixed = {os.path.abspath(os.path.expanduser(path)): kind for path, kind in known.items()}

    def _known(self) -> dict[str, str]:
        return dict.fromkeys(self._env_files(), _ENV_FILE) | self._fixed

    def now(self) -> "Inspector":
        """Looks up the known paths again for each operation, because an editor replaces the file that it saves."""
        by_inode = {}
        for path, kind in self._known().items():
            with contextlib.suppress(OSError):
                status = os.stat(path)
                by_inode[status.st_dev, status.st_ino] = kind
        return Inspector(by_inode)

    def new_file(self, path: Path, data: bytes) -> str | None:
        """Returns the kind of protected file that writing `data` to this resolved path would create."""
        folded = Path(str(path).casefold())
        if DEFAULT_DATA_DIR in folded.parts or folded.name in DATA_FILES:
            return f"part of {_DATA_FOLDER}"
        if folded.name.startswith(HUB_FILE):
            return f"part of {_HUB_DATA}"
        for known, kind in self._known().items():
            if folded.is_relative_to(os.path.realpath(known).casefold()):
                return f"part of {kind}" if kind in (_DATA_FOLDER, _LOGINS, _HUB_DATA, _WATCHER_DATA) else kind
        return _by_content(path.name, data[:_MAX_INSPECTED_BYTES])


class Inspector:
    """Raises `OSError` if it cannot tell, which callers must treat as a refusal."""

    def __init__(self, by_inode: dict[tuple[int, int], str]) -> None:
        self._by_inode = by_inode

    def folder(self, name: str, path: str, parent: int | None = None) -> str | None:
        """`path` is absolute, or relative to the open folder `parent`."""
        if name.casefold() == DEFAULT_DATA_DIR:
            return _DATA_FOLDER
        for marker in DATA_FILES:
            if _status(f"{path}/{marker}", parent):
                return f"{_DATA_FOLDER} (it holds {marker})"
        if _status(f"{path}/{HUB_FILE}", parent):
            return f"{_HUB_DATA} (it holds {HUB_FILE})"
        # An export, or the Rust server's data folder, has sessions and no database.
        if _is_session(path, parent):
            return "the folder of a kernel's session"
        if name == "sessions" and _holds_sessions(path, parent):
            return "a folder of a kernel's sessions"
        status = os.stat(path, dir_fd=parent)
        return self._by_inode.get((status.st_dev, status.st_ino))

    def entry(self, name: str, descriptor: int) -> str | None:
        """Checks an open file or folder."""
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            return self.folder(name, ".", descriptor)
        if kind := self._by_inode.get((status.st_dev, status.st_ino)):
            return kind
        if not stat.S_ISREG(status.st_mode):
            return None
        return _by_content(name, os.pread(descriptor, min(status.st_size, _MAX_INSPECTED_BYTES), 0))


@contextlib.contextmanager
def opened(name: str, parent: int | None) -> Iterator[int]:
    """Follows no link. Without O_NONBLOCK, opening a named pipe would wait for its writer."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _status(path: str, parent: int | None) -> os.stat_result | None:
    try:
        return os.lstat(path, dir_fd=parent)
    except FileNotFoundError:
        return None


def _is_session(path: str, parent: int | None) -> bool:
    summary = f"{path}/{_SESSION}"
    if not (status := _status(summary, parent)) or not stat.S_ISREG(status.st_mode):
        return False
    with opened(summary, parent) as descriptor:
        return _SESSION_KEY in os.read(descriptor, _MAX_INSPECTED_BYTES)


def _holds_sessions(path: str, parent: int | None) -> bool:
    """Protects the list of session ids. A sample is enough, since each session folder is also protected itself."""
    with opened(path, parent) as descriptor, os.scandir(descriptor) as scan:
        sample = islice(scan, _MAX_SAMPLED_ENTRIES)
        return any(entry.is_dir(follow_symlinks=False) and _is_session(entry.name, descriptor) for entry in sample)


def _by_content(name: str, data: bytes) -> str | None:
    name = name.casefold()
    if name == _SESSION and _SESSION_KEY in data:
        return "a file of a kernel's session"
    if _DOTENV.fullmatch(name):
        return _ENV_FILE
    if _PRIVATE_KEY.match(data):
        return "a private key"
    if _FRAME_LOG_LINE.match(data):
        return "a kernel's frame log"
    if data.startswith(_SQLITE) and _LOGINS_INDEX in data:
        return _LOGINS
    if data.startswith(_SQLITE) and HUB_TABLE.encode() in data:
        return _HUB_DATA
    if name == "skill.md" and _is_guarded_skill(data):
        return GUARDED_SKILL
    if name != _CONFIG and not _JSON_OR_TOML_START.match(_ascii_view(data[:512])):
        return None
    # `cat` shows a file even if `read` cannot decode it, so the decoded text alone is not enough.
    view = _ascii_view(data)
    if name != _CONFIG and not any(key in view for key in (*SECRET_SETTINGS, *_MCP_KEYS)):
        return None
    readings = {view}
    if view.encode() != data:  # Otherwise the view has lost nothing, and decoding would only cost time.
        with contextlib.suppress(NotText):
            readings.add(decode_text(data))
    if any(map(_is_mcp_file, readings)):
        return _MCP_FILE
    return _SETTINGS_FILE if any(_is_settings_file(name, text) for text in readings) else None


def _ascii_view(data: bytes) -> str:
    """Keeps the ASCII characters of a file in any encoding, even a damaged file. All the keys to find are ASCII."""
    return data.translate(None, b"\0").decode("utf-8-sig", "replace").lstrip("\ufffd")


def _is_guarded_skill(data: bytes) -> bool:
    try:
        return is_kept_from_model(decode_text(data))
    except NotText:
        return is_kept_from_model(_ascii_view(data))


def _is_mcp_file(text: str) -> bool:
    if not _JSON_START.match(text) or not any(key in text for key in _MCP_KEYS):
        return False
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        # A file with comments or a bad edit still holds its secrets.
        return bool(_SERVERS_OBJECT.search(text))
    if isinstance(document.get("mcpServers"), dict):
        return True
    servers = document.get("servers")
    return isinstance(servers, dict) and any(
        isinstance(entry, dict) and any(key in entry for key in _SERVER_KEYS) for entry in servers.values()
    )


def _is_settings_file(name: str, text: str) -> bool:
    """Needed because a cluster node's data folder has only this file, and it may be a link to a file of any name."""
    mentions_secret = any(key in text for key in SECRET_SETTINGS)
    if name != _CONFIG and not mentions_secret:
        return False
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError):
        return name == _CONFIG and mentions_secret
    keys = document.keys()
    settings = sum(bool(SETTING.fullmatch(key)) for key in keys)
    # Many programs have a base_url, and only its query can hold a secret.
    has_secret = any(key in keys and (key != "base_url" or "?" in str(document[key])) for key in SECRET_SETTINGS)
    if name == _CONFIG and has_secret:
        # Allows for a misspelt key, or a setting of a newer release.
        return settings * 2 >= len(keys)
    return 0 < settings == len(keys) and (has_secret or (name == _CONFIG and not keys.isdisjoint(_ACCESS_SETTINGS)))
