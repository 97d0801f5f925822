"""Provider settings as they are written, and as they are once every layer has been applied."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from pydantic import BaseModel, ConfigDict, Field

from agentkernel_protocol.base import Json, Positive
from agentkernel_protocol.payloads.providers import (
    KEY_MASK,
    ApiKey,
    BaseUrl,
    Effort,
    ExtraBody,
    ModelName,
    ProviderTools,
    Temperature,
    Thinking,
    ToolsMode,
    WireApi,
    WireApiName,
)
from agentkernel_server.model.provider_secrets import missing_values
from agentkernel_server.providers.config import clouds, urls
from agentkernel_server.providers.config.models import ModelTraits, traits_of
from agentkernel_server.providers.config.profiles import (
    API_TRAITS,
    UNKNOWN,
    ApiTraits,
    Cloud,
    Platform,
    ProviderProfile,
)

_ASSUMED_WINDOW = 128_000

_MIN_SECRET_LENGTH = 6
MIN_DISTINCT_SECRET_LENGTH = 12
"""For masking in text that is not about this provider, where a value such as "enabled" is an ordinary word."""
_SECRET_NAME = re.compile("key|token|secret|password|auth|^sig|^code$", re.IGNORECASE)
_API_VERSION = re.compile(r"\d{4}-\d\d-\d\d(-preview)?")
_KEY_HEADERS = frozenset(("authorization", "api-key", "x-api-key"))

_HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


_Rate = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False, strict=True)]


class Price(BaseModel):
    """Dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    """Left out: the price of other input. The same holds for `cache_write`."""
    cache_write: _Rate | None = None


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
    """More request headers. Their values are treated as secrets."""
    region: Annotated[str, Field(pattern=clouds.REGION)] | None = None
    """The region of Bedrock or Vertex AI."""
    project: Annotated[str, Field(pattern=clouds.PROJECT)] | None = None
    """The Google Cloud project of Vertex AI."""
    cloud_credentials: bool | None = None
    """Whether a cloud's profile that has no key uses this machine's credentials."""
    model: ModelName | None = None
    max_tokens: Positive | None = None
    temperature: Temperature | None = None
    supports_image: bool | None = None
    supports_audio: bool | None = None
    supports_documents: bool | None = None
    supports_video: bool | None = None
    context_window_tokens: Positive | None = None
    thinking: Thinking | None = None
    tools_mode: ToolsMode | None = None
    fallbacks: list[str] | None = None
    extra_body: ExtraBody | None = Field(default=None, repr=False)
    provider_tools: ProviderTools | None = Field(default=None, repr=False)
    price: Price | None = None
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    max_concurrency: Positive | None = None
    tenants: list[str] = []
    """The tenants that may choose this profile; `*` is all of them."""


@dataclass(frozen=True, slots=True)
class ModelCapabilities:
    """What a model supports. None means unknown."""

    window: int | None = None
    window_includes_output: bool = False
    max_output: int | None = None
    image: bool | None = None
    audio: bool | None = None
    documents: bool | None = None
    video: bool | None = None
    thinking_types: tuple[tuple[str, bool], ...] = ()
    """Whether the model takes each of Anthropic's types of thinking. A type that is not listed is unknown."""
    efforts: tuple[str, ...] | None = None
    structured_output: bool | None = None


@dataclass(frozen=True, slots=True)
class RateLimits:
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_concurrency: int | None = None
    owner: str = ""
    """The profile that set the limits, or empty. Profiles that start from it share the limits."""


@dataclass(frozen=True)
class ProviderConfig:
    profile: str | None = None
    protocol: WireApi = "openai"
    protocol_is_chosen: bool = False
    base_url: str = field(default="", repr=False)
    api_key: str = field(default="", repr=False)
    key_is_from_environment: bool = False
    """Whether the key came from the built-in profile's own variable."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The names are in lower case."""
    region: str = ""
    project: str = ""
    cloud_credentials: bool | None = False
    """Whether this machine's credentials may go to `base_url`. None: only if it is one of the vendor's hosts."""
    model: str = ""
    max_tokens: int | None = None
    temperature: float | None = None
    thinking: bool | Effort | int | None = None
    tools_mode: ToolsMode = "standard"
    fallbacks: tuple[str, ...] = ()
    extra_body: Json = field(default_factory=dict, repr=False)
    provider_tools: tuple[Json, ...] = field(default=(), repr=False)
    price: tuple[int, ...] = ()
    """The fields of `Price` in their order, in nanodollars. Empty if the profile has no price for this model."""
    limits: RateLimits = RateLimits()
    quirks: ProviderProfile = UNKNOWN
    configured: ModelCapabilities = ModelCapabilities()
    """The capabilities in the settings. They override those that the provider reports."""
    discovered: ModelCapabilities = ModelCapabilities()
    earlier_window: int | None = None
    """The window that was configured for the previous model. It is used until this model's window is known."""
    profile_missing: bool = False
    """The session chose a profile that the config file no longer has."""

    @cached_property
    def api(self) -> ApiTraits:
        return API_TRAITS[self.protocol]

    @cached_property
    def traits(self) -> ModelTraits:
        return traits_of(self.model)

    @cached_property
    def origin(self) -> str:
        return urls.origin(self.base_url)

    @cached_property
    def source(self) -> str:
        """Identifies the model that wrote a message. Opaque reasoning and call ids go back only to the same source."""
        return f"{self.protocol} {self.origin} {self.model}"

    @cached_property
    def context_window_tokens(self) -> int:
        if self.configured.window:
            return self.configured.window
        if self.api.default_max_window:
            ceiling = self.earlier_window or self.api.default_max_window
            return min(self.discovered.window or ceiling, ceiling)
        window = self.discovered.window
        if window and self.discovered.window_includes_output:
            # Only the rest of the window can hold input.
            window -= min(max(self.traits.reserved_output, self.max_tokens or 0), window // 2)
        return window or self.earlier_window or _ASSUMED_WINDOW

    @cached_property
    def supports_image(self) -> bool:
        return _first(self.configured.image, self.discovered.image, self.quirks.images)

    @cached_property
    def supports_audio(self) -> bool:
        return self.api.audio and _first(self.configured.audio, self.discovered.audio, self.quirks.audio)

    @cached_property
    def supports_video(self) -> bool:
        return self.api.video and _first(self.configured.video, self.discovered.video, self.quirks.video)

    @cached_property
    def supports_documents(self) -> bool:
        """Whether the model accepts PDFs. Every model accepts text documents."""
        default = self.quirks.documents and self.supports_image
        return self.api.pdfs and _first(self.configured.documents, self.discovered.documents, default)

    @cached_property
    def goes_through_sdk(self) -> bool:
        """True only for a key from the vendor's environment variable, at the vendor's own origin and API."""
        quirks = self.quirks
        is_vendor = self.origin == urls.origin(quirks.base_url) and self.api.default_profile == quirks.sdk
        return self.key_is_from_environment and is_vendor

    @cached_property
    def platform(self) -> Platform | None:
        """The cloud platform whose form of Anthropic Messages applies."""
        return self.quirks.platform if self.protocol == "claude" else None

    @cached_property
    def has_own_credentials(self) -> bool:
        return bool(self.api_key) or not _KEY_HEADERS.isdisjoint(self.headers)

    @cached_property
    def credentials_from(self) -> Cloud | None:
        """The cloud whose credentials on this machine authenticate the requests."""
        if self.cloud_credentials is False or self.has_own_credentials:
            return None
        return self.quirks.cloud if self.cloud_credentials or self.quirks.serves(self.base_url) else None

    def secrets(self, min_length: int = _MIN_SECRET_LENGTH) -> set[str]:
        """Returns this provider's secrets, in every encoding in which a server may quote them."""
        plain = {self.api_key, *self.headers.values()}
        plain |= {value[7:] for value in plain if value.lower().startswith("bearer ")}
        plain |= possible_secrets(self.base_url, [self.extra_body, tool_options(self.provider_tools)], min_length)
        return {each for value in plain if value for each in spellings(value)}

    def configuration_error(self, *, model_needed: bool = True) -> str:
        """Returns a message that says why no call can be made, or an empty string."""
        if self.profile_missing:
            return f"The profile '{self.profile}' is no longer in config.toml; choose another with provider.update."
        if self.quirks.platform and (problem := self._platform_error()):
            return problem
        if not self.base_url and self.quirks.url_variables:
            return f"The profile '{self.quirks.name}' has no address; set base_url or {self.quirks.url_variables[0]}."
        if not self.base_url:
            return (
                "No model provider is configured; set OPENAI_API_KEY or ANTHROPIC_API_KEY, start the kernel with"
                " --base-url and --model, or send provider.update."
            )
        if missing := missing_values(self.base_url, self.extra_body, self.provider_tools):
            return (
                f"This session lacks {missing}, as after an import or a lost AGENTKERNEL_SECRET_KEY;"
                " set that again with provider.update, or send it with reset."
            )
        if not (self.api_key or self.headers or self.credentials_from) and self.quirks.serves(self.base_url):
            return f"There is no key for {self.origin}; set api_key, or {self.quirks.key_variables[0]} for its profile."
        if model_needed and not self.model:
            return f"No model is named for {self.origin}; set one with --model, in its profile or by provider.update."
        return ""

    def _platform_error(self) -> str:
        return clouds.settings_error(
            self.quirks,
            base_url=self.base_url,
            region=self.region,
            needs_region=self.platform == "vertex" or self.credentials_from == "aws",
            model=self.model if self.platform else "",
        )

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
            "supports_video": self.supports_video,
            "context_window_tokens": self.context_window_tokens,
            "thinking": self.thinking,
            "tools_mode": self.tools_mode,
            "fallbacks": list(self.fallbacks),
            "extra_body": self.extra_body,
            "provider_tools": list(self.provider_tools),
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


def has_named_secret(base_url: str) -> bool:
    return any(_SECRET_NAME.search(name) for name, _ in parse_qsl(base_url.partition("?")[2]))


def tool_options(provider_tools: Any) -> list[Json]:
    """Returns the tools without their types and names, which are not secret and which errors need to show."""
    tools = provider_tools if isinstance(provider_tools, list | tuple) else [provider_tools]
    return [{**tool, "type": None, "name": None} for tool in tools if isinstance(tool, dict)]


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


def spellings(value: str) -> tuple[str, ...]:
    # The HTTP client sends the characters in `safe` unescaped, however the URL was written.
    quoted = quote(value, safe=""), quote(value, safe="/?:@!$'()*,")
    return value, *quoted, value.replace("/", "\\/"), json.dumps(value)[1:-1]


def _first(configured: bool | None, discovered: bool | None, default: bool) -> bool:
    return configured if configured is not None else discovered if discovered is not None else default
