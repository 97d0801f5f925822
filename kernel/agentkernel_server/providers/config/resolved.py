"""Provider settings as they are written, and as they are once every layer has been applied."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import quote, unquote, unquote_plus

from pydantic import BaseModel, ConfigDict, Field

from agentkernel_protocol.base import Json, Positive
from agentkernel_protocol.providers import (
    KEY_MASK,
    ApiKey,
    BaseUrl,
    Effort,
    ExtraBody,
    ModelName,
    Temperature,
    Thinking,
    ToolsMode,
    WireApi,
    WireApiName,
)
from agentkernel_server.model.provider_secrets import missing_values
from agentkernel_server.providers.config import urls
from agentkernel_server.providers.config.profiles import HOME_OF, UNKNOWN, ProviderProfile

_ASSUMED_WINDOW = 128_000
# Ollama sets memory aside for the whole window, so a model's full one is used only when it is asked for.
_OLLAMA_WINDOW = 32_768

_MIN_SECRET_LENGTH = 6
MIN_DISTINCT_SECRET_LENGTH = 12
"""For masking in text that is not about this provider, where a value such as "enabled" is an ordinary word."""
_SECRET_NAME = re.compile("key|token|secret|password|auth|^sig|^code$", re.IGNORECASE)
_API_VERSION = re.compile(r"\d{4}-\d\d-\d\d(-preview)?")

_HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class ProfileSettings(BaseModel):
    """One `[profiles.NAME]` table of config.toml, or the default provider. See `ProviderUpdate` for most fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)

    profile: str | None = None
    """The profile that this one starts from. Left out: the built-in one of the same name, if there is one."""
    protocol: WireApiName | None = None
    base_url: BaseUrl | None = Field(default=None, repr=False)
    api_key: ApiKey | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    headers: dict[_HeaderName, ApiKey] | None = Field(default=None, repr=False)
    """More request headers. They are guarded like a key."""
    model: ModelName | None = None
    max_tokens: Positive | None = None
    temperature: Temperature | None = None
    supports_image: bool | None = None
    supports_audio: bool | None = None
    supports_documents: bool | None = None
    context_window_tokens: Positive | None = None
    thinking: Thinking | None = None
    tools_mode: ToolsMode | None = None
    fallbacks: list[str] | None = None
    extra_body: ExtraBody | None = Field(default=None, repr=False)
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    max_concurrency: Positive | None = None
    tenants: list[str] = []
    """The tenants that may choose this profile; `*` is all of them."""


@dataclass(frozen=True, slots=True)
class ModelCapabilities:
    """What a provider says of a model. None is "not said"."""

    window: int | None = None
    max_output: int | None = None
    image: bool | None = None
    audio: bool | None = None
    documents: bool | None = None
    adaptive_thinking: bool | None = None
    structured_output: bool | None = None


@dataclass(frozen=True, slots=True)
class RateLimits:
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_concurrency: int | None = None
    owner: str = ""
    """The profile that set them, whose heirs share them; empty if there are none."""


@dataclass(frozen=True, slots=True)
class ProviderConfig:
    profile: str | None = None
    protocol: WireApi = "openai"
    protocol_is_chosen: bool = False
    base_url: str = field(default="", repr=False)
    api_key: str = field(default="", repr=False)
    key_is_from_environment: bool = False
    """Whether the key came from the built-in profile's own variable."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    model: str = ""
    max_tokens: int | None = None
    temperature: float | None = None
    thinking: bool | Effort | int | None = None
    tools_mode: ToolsMode = "standard"
    fallbacks: tuple[str, ...] = ()
    extra_body: Json = field(default_factory=dict, repr=False)
    limits: RateLimits = RateLimits()
    quirks: ProviderProfile = UNKNOWN
    stated: ModelCapabilities = ModelCapabilities()
    """What the settings say of the model, which beats what is learnt."""
    learnt: ModelCapabilities = ModelCapabilities()
    earlier_window: int | None = None
    """A window that was set for another model. It serves until this model's is known."""
    profile_missing: bool = False
    """The session chose a profile that the config file no longer has."""

    @property
    def origin(self) -> str:
        return urls.origin(self.base_url)

    @property
    def source(self) -> str:
        """Who wrote a message. Opaque reasoning and call ids go back only to the same source."""
        return f"{self.protocol} {self.origin} {self.model}"

    @property
    def context_window_tokens(self) -> int:
        if self.stated.window:
            return self.stated.window
        if self.protocol == "ollama":
            ceiling = self.earlier_window or _OLLAMA_WINDOW
            return min(self.learnt.window or ceiling, ceiling)
        return self.learnt.window or self.earlier_window or _ASSUMED_WINDOW

    @property
    def supports_image(self) -> bool:
        return _first(self.stated.image, self.learnt.image, self.quirks.images)

    @property
    def supports_audio(self) -> bool:
        return self.protocol == "openai" and _first(self.stated.audio, self.learnt.audio, self.quirks.audio)

    @property
    def supports_documents(self) -> bool:
        """Of PDFs. A text document can be given to any model."""
        usually = self.quirks.documents and self.supports_image
        return self.protocol != "ollama" and _first(self.stated.documents, self.learnt.documents, usually)

    @property
    def goes_through_sdk(self) -> bool:
        """Only the vendor's own key, at the vendor's own host, in the vendor's own API."""
        quirks = self.quirks
        at_home = self.origin == urls.origin(quirks.base_url) and HOME_OF[self.protocol] == quirks.sdk
        return self.key_is_from_environment and at_home

    def request_headers(self) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        if self.protocol == "claude":
            headers["anthropic-version"] = "2023-06-01"
        if self.api_key:
            name = "x-api-key" if self.protocol == "claude" else self.quirks.key_header
            headers[name or "authorization"] = self.api_key if name else f"Bearer {self.api_key}"
        return headers | {name.lower(): value for name, value in self.headers.items()}

    def secrets(self, min_length: int = _MIN_SECRET_LENGTH) -> set[str]:
        """In each spelling in which a server may quote them."""
        plain = {self.api_key, *self.headers.values()}
        plain |= {value[7:] for value in plain if value.lower().startswith("bearer ")}
        plain |= possible_secrets(self.base_url, self.extra_body, min_length)
        return {each for value in plain if value for each in _spellings(value)}

    def endpoint(self, path: str) -> str:
        return urls.endpoint(self.base_url, self.protocol, path, self.quirks.bare_root)

    def configuration_error(self, *, model_needed: bool = True) -> str:
        """Why no call can be made, as a sentence; empty if one can."""
        if self.profile_missing:
            return f"The profile '{self.profile}' is no longer in config.toml; choose another with provider.update."
        if not self.base_url and self.quirks.url_variables:
            return f"The profile '{self.quirks.name}' has no address; set base_url or {self.quirks.url_variables[0]}."
        if not self.base_url:
            return (
                "No model provider is configured; set OPENAI_API_KEY or ANTHROPIC_API_KEY, start the kernel with"
                " --base-url and --model, or send provider.update."
            )
        if missing := missing_values(self.base_url, self.extra_body):
            return (
                f"This session lacks {missing}, as after an import or a lost AGENTKERNEL_SECRET_KEY;"
                " set that again with provider.update, or send it with reset."
            )
        if not self.api_key and not self.headers and self.quirks.serves(self.base_url):
            return f"There is no key for {self.origin}; set api_key, or {self.quirks.key_variables[0]} for its profile."
        if model_needed and not self.model:
            return f"No model is named for {self.origin}; set one with --model, in its profile or by provider.update."
        return ""

    def wire(self) -> Json:
        return {
            "profile": self.profile,
            "protocol": self.protocol,
            "base_url": self.base_url,
            "api_key": KEY_MASK if self.api_key else "",
            "model": self.model,
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "supports_image": self.supports_image,
            "supports_audio": self.supports_audio,
            "supports_documents": self.supports_documents,
            "context_window_tokens": self.context_window_tokens,
            "thinking": self.thinking,
            "tools_mode": self.tools_mode,
            "fallbacks": list(self.fallbacks),
            "extra_body": self.extra_body,
        }


def possible_secrets(base_url: str, extra_body: Any, min_length: int) -> set[str]:
    """Returns the values to mask in text. A short value or a date is included only if its name suggests a secret."""
    fields = list(_leaves("", extra_body))
    for pair in base_url.partition("?")[2].split("&"):
        name, _, value = pair.partition("=")
        # With no value, the name itself may be the secret, perhaps with base64 padding.
        name, value = (name, value) if value.strip("=") else ("", pair)
        fields += [(name, each) for each in (value, unquote(value), unquote_plus(value))]
    return {
        value
        for name, value in fields
        if _SECRET_NAME.search(name) or (len(value) >= min_length and not _API_VERSION.fullmatch(value))
    }


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner_name, each in value.items():
            yield from _leaves(inner_name, each)
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(name, each)
    elif isinstance(value, str):
        yield name, value
        if value.lower().startswith("bearer "):
            yield name, value[7:]
    elif type(value) is int:
        # Without its name, since the number in `max_output_tokens` is no secret.
        yield "", str(value)


def _spellings(value: str) -> tuple[str, ...]:
    # The HTTP client sends the characters in `safe` unescaped, however the URL was written.
    quoted = quote(value, safe=""), quote(value, safe="/?:@!$'()*,")
    return value, *quoted, value.replace("/", "\\/"), json.dumps(value)[1:-1]


def _first(stated: bool | None, learnt: bool | None, usually: bool) -> bool:
    return stated if stated is not None else learnt if learnt is not None else usually
