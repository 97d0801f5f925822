"""Generates the page that lists the kernel's settings."""

from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from agentkernel_server.settings import Settings

# The first setting of each section. Settings are listed in the order of the fields of `Settings`.
_SECTIONS = {
    "addr": "Serving",
    "profile": "Providers",
    "embedded_model": "The embedded model",
    "tool_grace": "Tools and timing",
    "token": "Access",
    "max_frame_bytes": "Limits",
    "database_url": "A cluster",
    "log_level": "Logs",
}
_MIB = 1 << 20
_INTRODUCTION = """\
<!-- Written by `make generate` from kernel/agentkernel_server/settings.py. -->
# Configuration

You can give each setting as a flag, as an environment variable, or in a file. A flag overrides the environment, and the
environment overrides the file.

| Where | Example | A list | On or off |
|---|---|---|---|
| A flag of `agentkernel serve` | `--tool-grace 60` | repeat the flag | `--no-auth`, `--no-session-files` |
| The environment | `AGENTKERNEL_TOOL_GRACE=60` | separate with commas | `true`, `false` |
| `config.toml` in the data folder | `tool_grace = 60` | `["a", "b"]` | `true`, `false` |

The kernel reads its settings once, at startup. If a value is invalid, or a flag or key is unknown, the kernel does not
start, and the error says where the setting came from. An empty variable counts as not set. `data_dir` cannot be set in
the file. Sizes are in bytes. Flags are visible in the process list, so put keys in the environment or the file.

[Providers](providers.md) lists the fields of a profile and the vendors' own variables, such as `OPENAI_API_KEY`.
[Operations](operations.md#traces) lists the `OTEL_` variables. `AGENTKERNEL_CACHE_DIR` sets the folder for downloaded
models, which is `~/.cache/agentkernel` by default.
"""


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if value in (None, "", [], {}):
        return ""
    if isinstance(value, int) and value >= _MIB and value % _MIB == 0:
        return f"`{value}` ({value // _MIB} MiB)"
    return f"`{value}`"


def _meaning(field: FieldInfo) -> str:
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    choices_text = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
    return f"{field.description}{choices_text}".replace("|", "\\|")


def outputs() -> dict[str, str]:
    page = _INTRODUCTION
    for name, field in Settings.model_fields.items():
        if name in _SECTIONS:
            page += f"\n## {_SECTIONS[name]}\n\n| Setting | Default | Meaning |\n|---|---|---|\n"
        page += f"| `{name}` | {_default(field)} | {_meaning(field)} |\n"
    return {"docs/configuration.md": page}
