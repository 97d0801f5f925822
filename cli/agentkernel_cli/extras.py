"""The optional extras: whether one is installed, and how to install it."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

_MODULES = {
    "a2a": ("a2a", "dns", "dotenv", "json5", "mcp", "opentelemetry", "sse_starlette", "uvicorn"),
    "cluster": ("asyncpg", "hiredis", "msgspec", "redis"),
    "local": ("gguf", "huggingface_hub", "xllamacpp"),
    "mcp": ("dotenv", "json5", "mcp"),
    "tui": ("textual",),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def needs_extra(what: str, extra: str) -> str:
    """Returns an error message with no full stop. It names this Python, since `pip` may be another environment's."""
    # Without --editable, pip would replace the link to the checkout with a copy that `git pull` does not update.
    editable = " --editable" * (Path(__file__).parents[2] / "pyproject.toml").is_file()
    command = f"{shlex.quote(sys.executable)} -m pip install --constraint constraints.txt{editable} '.[{extra}]'"
    return f"{what} needs the extra `{extra}`; run {command} in AgentKernel's folder"
