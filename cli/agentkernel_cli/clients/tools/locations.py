"""Where the files of MCP servers, the hub and watchers are. The workspace protects them, even without their extras."""

import os
from pathlib import Path

_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo", ".gemini")
HUB_FILE = "a2a-hub.db"
HUB_TABLE = "agentkernel_hub_agents"
"""The name by which a copy of the hub's file is recognised."""


def _state_folder() -> Path:
    xdg = os.environ.get("XDG_STATE_HOME", "")
    return (Path(xdg) if os.path.isabs(xdg) else Path.home() / ".local/state") / "agentkernel"


def login_folder() -> Path:
    """Holds the OAuth tokens of MCP servers."""
    return _state_folder() / "mcp-oauth"


def hub_folder() -> Path:
    """Holds the hub's conversations, and the tokens of its agents."""
    return _state_folder() / "hub"


def watch_folder() -> Path:
    """Holds what each watcher last saw of its folder."""
    return _state_folder() / "watch"


def editor_project(mcp_file: Path) -> Path | None:
    """Returns PROJECT for a file such as PROJECT/.vscode/mcp.json."""
    folder = Path(os.path.abspath(mcp_file)).parent
    return folder.parent if folder.name in _EDITOR_FOLDERS and folder.parent != Path.home() else None


def project_folder(mcp_file: Path) -> Path:
    """The value of `${workspaceFolder}`. A user's file for all projects, or a pipe, gets the current folder."""
    if project := editor_project(mcp_file):
        return project
    path, home = Path(os.path.abspath(mcp_file)), Path.home()
    top = path.relative_to(home).parts[0] if home in path.parents else ""
    is_for_all_projects = top.startswith(".") or top in ("Library", "AppData")
    return Path.cwd() if is_for_all_projects or not path.is_file() else path.parent


def settings_files(mcp_file: Path) -> list[Path]:
    """The other files in which Claude Code, Cursor or Gemini CLI turns off this file's tools. They need not exist."""
    path, home = Path(os.path.abspath(mcp_file)), Path.home()
    if path.name in (".mcp.json", ".claude.json"):
        project = project_folder(path)
        files = [project / ".claude/settings.json", project / ".claude/settings.local.json"]
        files += [home / ".claude/settings.json", home / ".claude.json"]
    elif path.parent.name == ".cursor":
        files = [project_folder(path) / ".cursor/cli.json", home / ".cursor/cli-config.json"]
    elif path.parent.name == ".gemini":
        files = [home / ".gemini/settings.json", home / ".gemini/mcp-server-enablement.json"]
    else:
        files = []
    return [each for each in dict.fromkeys(files) if each != path]
