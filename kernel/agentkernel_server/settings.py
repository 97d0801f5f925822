"""The kernel's settings. A flag overrides the environment, which overrides `<data-dir>/config.toml`."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from agentkernel_server.errors import SetupError
from agentkernel_server.providers.config.resolved import Price, ProfileSettings
from agentkernel_server.util.text_files import to_utf8

CONFIG_NAME = "config.toml"
ENV_PREFIX = "AGENTKERNEL_"
DEFAULT_DATA_DIR = Path(".aicore")
_MIB = 1 << 20


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _printable(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[ -~]+", value := value.strip()):
        raise ValueError("it should be printable ASCII, and not empty")
    return value


Secret = Annotated[str, BeforeValidator(_printable)]
Items = Annotated[list[str], BeforeValidator(_split_commas)]
Seconds = Annotated[float, Field(ge=0, le=10**9)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    addr: str = Field("127.0.0.1:9991", description="Where to listen, as HOST:PORT. Port 0 takes a free one.")
    data_dir: Path = Field(
        DEFAULT_DATA_DIR, description="The folder of the database, the session files and config.toml."
    )
    console: bool = Field(True, description="Serve the web console at /.")
    session_files: bool = Field(True, description="Keep a readable copy of each session under the data folder.")
    system_prompt: str = Field("", description="The system prompt where neither session nor tenant has set one.")

    profile: str | None = Field(None, description="The default provider, as a built-in profile or one in config.toml.")
    protocol: str | None = Field(
        None, description="The default provider's API: openai, openai_responses, claude or ollama."
    )
    base_url: str | None = Field(None, description="The default provider's address.")
    api_key: str | None = Field(None, repr=False, description="The default provider's key.")
    model: str | None = Field(None, description="The default provider's model.")
    context_window_tokens: PositiveInt | None = Field(None, description="Overrides the default model's context window.")
    profiles: dict[str, ProfileSettings] = Field(
        default_factory=dict, description="Named providers (config.toml only)."
    )
    provider_max_retries: int = Field(3, ge=0, description="How often a failed model call is tried again.")
    provider_retry_base_ms: int = Field(500, ge=0, description="The first delay before a retry; later ones double.")
    provider_stall_seconds: PositiveFloat = Field(600, description="How long a model may make no progress.")

    embedded_model: bool = Field(True, description="With no provider set, serve the embedded model if it is installed.")
    local_model: str | None = Field(None, description="A GGUF to serve as the embedded model: FILE or REPO:FILE.")
    local_context_tokens: PositiveInt = Field(8192, description="The embedded model's window.")
    local_threads: PositiveInt | None = Field(None, description="The embedded model's CPU threads.")

    tool_grace: Seconds = Field(300, description="Seconds that a call with no timeout waits without an executor.")
    claim_seconds: PositiveFloat = Field(
        10, description="Seconds for an executor to claim a call before it is delivered again."
    )
    reconnect_seconds: Seconds = Field(
        10, description="Seconds after an outage for executors to report, before a call that may have run times out."
    )
    shared_tool_seconds: Seconds = Field(
        30, description="Seconds that a shared tool is offered after its last executor left."
    )
    ping_seconds: PositiveFloat = Field(20, description="Seconds between pings, and for a client to answer one.")
    drain_seconds: Seconds = Field(
        10, description="Seconds that model calls may go on after SIGTERM; in a cluster 0 unless set."
    )

    token: Secret | None = Field(
        None, repr=False, description="A token for an admin of the tenant default, which turns tokens on (not a flag)."
    )
    secret_key: Secret | None = Field(
        None,
        repr=False,
        description="A long random string that encrypts provider keys and private stores (not a flag).",
    )
    no_auth: bool = Field(False, description="While there is no token, admit anyone, at any address and host name.")
    tls_cert: Path | None = Field(None, description="A certificate chain in PEM format, to serve wss and https.")
    tls_key: Path | None = Field(None, description="The certificate's private key, if it is not in the same file.")
    allow_origin: Items = Field(default_factory=list, description="Browser origins admitted besides loopback ones.")
    allow_base_url: Items = Field(default_factory=list, description="Origins that any client may set as its base_url.")

    max_frame_bytes: int = Field(
        32 * _MIB, ge=4096, description="Bytes in a frame or an HTTP body; a larger frame closes with 1009."
    )
    max_json_depth: int = Field(128, ge=8, le=200, description="The deepest nesting in a frame.")
    max_tools_per_session: PositiveInt = Field(1024, description="Tools in a session, and shared tools in a tenant.")
    max_queued_runs: PositiveInt = Field(256, description="Queued runs, and unread steers and inserts, in a session.")
    max_active_runs: PositiveInt = Field(5000, description="Unfinished runs in a tenant, apart from detached ones.")
    max_detached_runs: PositiveInt = Field(50_000, description="Runs in a tenant that wait only for detached calls.")
    max_commands_per_second: PositiveInt = Field(
        20_000, description="Commands a second on a connection, or over HTTP with one token."
    )
    max_connections: PositiveInt = Field(
        10_000, description="Open WebSockets and HTTP requests in progress; any more get HTTP 503."
    )
    max_subscriptions: PositiveInt = Field(50_000, description="Subscriptions on a connection.")
    max_unanswered_commands: PositiveInt = Field(50_000, description="Unanswered commands on a connection.")
    max_outbox_bytes: PositiveInt = Field(
        16 * _MIB, description="Bytes of unread events before a client is closed with 1013."
    )
    memory_limit_bytes: int | None = Field(
        None, ge=128 * _MIB, description="The memory to stay under. If unset, the container's or the machine's."
    )

    database_url: str | None = Field(
        None, repr=False, description="A cluster's Postgres database: postgresql://USER:PASSWORD@HOST/DATABASE."
    )
    redis_url: str | None = Field(None, repr=False, description="Redis, between a cluster's nodes: redis://HOST:PORT.")
    lease_seconds: float = Field(
        6, ge=1, le=3600, description="Seconds for which a cluster's node may be silent before others take its runs."
    )

    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The lowest level logged.")
    log_format: Literal["auto", "text", "json"] = Field(
        "auto", description="How the log is written; auto is text on a terminal and json elsewhere."
    )
    comm_log_dir: Path | None = Field(None, description="A folder for a rolling log of all frames, with keys masked.")
    comm_log_max_bytes: PositiveInt = Field(10 * _MIB, description="The size at which the frame log begins a new file.")
    comm_log_keep_files: int = Field(5, ge=0, le=1000, description="How many earlier files of the frame log are kept.")

    @field_validator("addr")
    @classmethod
    def _is_host_and_port(cls, addr: str) -> str:
        split_addr(addr)
        return addr

    @property
    def seconds_to_drain(self) -> float:
        """In a cluster another node can take the runs at once."""
        return 0 if self.database_url and "drain_seconds" not in self.model_fields_set else self.drain_seconds

    def limits(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in type(self).model_fields if name.startswith("max_")}

    def default_provider(self) -> ProfileSettings:
        names = {"profile", "protocol", "base_url", "api_key", "model", "context_window_tokens"}
        return ProfileSettings.model_validate(self.model_dump(include=names, exclude_none=True))


def split_addr(addr: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{addr}")
        if parts.hostname and parts.port is not None and parts.netloc == addr:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError("it should be HOST:PORT, such as 127.0.0.1:9991")


def flag_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def load_settings(flags: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """`flags` holds the settings given on the command line, with `None` for those that were not."""
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for name in Settings.model_fields:
        if flags.get(name) is not None:
            values[name], sources[name] = flags[name], flag_name(name)
        elif environ.get(ENV_PREFIX + name.upper()):
            values[name], sources[name] = environ[ENV_PREFIX + name.upper()], ENV_PREFIX + name.upper()
    values["data_dir"] = Path(values.get("data_dir", DEFAULT_DATA_DIR)).expanduser()
    path = values["data_dir"] / CONFIG_NAME
    try:
        settings = Settings.model_validate({**_read_config(path), **values})
        settings.default_provider()
    except ValidationError as error:
        raise SetupError(_explain(error, sources, path)) from None
    return settings


def read_text(path: Path) -> str:
    """Returns the text of a JSON or TOML file, with LF line endings."""
    try:
        data = to_utf8(path.read_bytes())
        return data.decode().replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise SetupError(f"Cannot read {path} ({error.strerror}); check the path and its permissions.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {line} is not UTF-8; save the file as UTF-8.") from None


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    text = read_text(path)
    try:
        config = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        last_line = text.rstrip().count("\n") + 1
        fault = str(error).replace("end of document", f"the end, line {last_line}")
        raise SetupError(f"{path} is not valid TOML: {fault}; correct that line.") from None
    if "data_dir" in config:
        raise SetupError(f"{path} cannot set data_dir, since it is found there; use --data-dir.")
    return config


def _explain(error: ValidationError, sources: Mapping[str, str], path: Path) -> str:
    """Returns a message that never quotes the value, which may be a key."""
    problem = error.errors()[0]
    location = [str(part) for part in problem["loc"]] or ["provider"]
    where = sources.get(location[0]) or f"{'.'.join(location)} in {path}"
    if problem["type"] == "extra_forbidden":
        known = (Price if len(location) > 3 else ProfileSettings if len(location) > 1 else Settings).model_fields
        guess = difflib.get_close_matches(location[-1], known, n=1)
        return f"{where} is not a setting; " + (f"did you mean {guess[0]}?" if guess else "remove it.")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    return f"{where} is wrong: {reason}."
