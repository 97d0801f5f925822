"""Where the files that belong with an MCP file are. The workspace protects them, even without the `mcp` extra."""

import os
from pathlib import Path

_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo", ".gemini")


def login_folder() -> Path:
    """Holds the OAuth tokens of MCP servers."""
    xdg = os.environ.get("XDG_STATE_HOME", "")
    return (Path(xdg) if os.path.isabs(xdg) else Path.home() / ".local/state") / "agentkernel/mcp-oauth"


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
