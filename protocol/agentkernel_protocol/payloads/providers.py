"""Payloads of the `provider.*` commands."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from agentkernel_protocol.base import Json, Params, Positive, Result, Shape, StrictParams

KEY_MASK = "********"
_RESERVED_BODY_FIELDS = ("model", "messages", "input", "system", "instructions", "tools", "stream")


def _read_alias(protocol: Any) -> Any:
    if not isinstance(protocol, str):
        return protocol
    return "claude" if protocol.lower() == "anthropic" else protocol.lower()


def _check_key(key: str) -> str:
    if not re.fullmatch(r"[ -~]*", key.strip()):
        raise ValueError("a key holds printable ASCII only, so copy it again")
    return key.strip()


def _check_extra_body(body: Json) -> Json:
    for name in _RESERVED_BODY_FIELDS:
        if name in body:
            raise ValueError(f"the kernel writes '{name}' itself, so leave it out")
    return body


def _check_provider_tool(tool: Json) -> Json:
    if not tool:
        raise ValueError('a tool cannot be empty; write it as the provider documents it, like {"type": "web_search"}')
    if tool.get("type") in ("function", "custom") or "input_schema" in tool:
        raise ValueError("the provider does not run this kind of tool, so register it with tool.register")
    return tool


WireApi = Literal["openai", "claude", "ollama", "openai_responses"]
WireApiName = Annotated[WireApi, BeforeValidator(_read_alias, json_schema_input_type=Literal[WireApi, "anthropic", ""])]
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
Thinking = StrictBool | Effort | Annotated[int, Field(ge=1024, le=1_000_000)]
ToolsMode = Literal["standard", "text_match"]
ApiKey = Annotated[str, Field(max_length=16_384), AfterValidator(_check_key)]
BaseUrl = Annotated[str, Field(max_length=2048)]
ModelName = Annotated[str, Field(max_length=512)]
Temperature = Annotated[float, Field(ge=0, le=2)]
ExtraBody = Annotated[Json, AfterValidator(_check_extra_body)]
ProviderTools = Annotated[list[Annotated[Json, AfterValidator(_check_provider_tool)]], Field(max_length=64)]


UnsetField = Literal[
    "protocol",
    "base_url",
    "model",
    "max_tokens",
    "temperature",
    "supports_image",
    "supports_audio",
    "supports_documents",
    "supports_video",
    "context_window_tokens",
    "thinking",
    "tools_mode",
    "fallbacks",
    "extra_body",
    "provider_tools",
]


class ProviderUpdate(Params):
    """Changes one session's provider. A field that is absent keeps its value."""

    profile: str | None = None
    """A configured or built-in profile, or `default`. Changing it drops the session's other provider settings."""
    protocol: WireApiName | None = None
    """The provider's API. `anthropic` is an alias for `claude`. If never set, the profile's API is used."""
    base_url: BaseUrl | None = None
    """A bare host, a path that ends in a version, or the full endpoint. If the origin changes, the stored key is not
    sent to the new origin."""
    api_key: ApiKey | None = Field(default=None, repr=False)
    """The key is sent only to the origin that it was set for. Sending the mask back changes nothing."""
    model: ModelName | None = None
    """The model's name. If never set, the profile's model is used."""
    max_tokens: Positive | None = None
    """The maximum output of one model call. If never set, the provider's default applies, or for `claude` the kernel's
    default."""
    temperature: Temperature | None = None
    """If never set, no temperature is sent to the provider."""
    supports_image: bool | None = None
    """Whether the model accepts images. If never set, the kernel uses what the provider reports, or else true for most
    profiles."""
    supports_audio: bool | None = None
    """Whether the model accepts audio, which only the `openai` API supports. If never set, the kernel uses what the
    provider reports, or else false for most profiles."""
    supports_documents: bool | None = None
    """Whether the model accepts PDFs. If never set, the kernel uses what the provider reports, or else the profile's
    value, or else `supports_image`."""
    supports_video: bool | None = None
    """Whether the model accepts video, which only the `openai` API supports. If never set, the kernel uses what the
    provider reports, or else false for most profiles."""
    context_window_tokens: Positive | None = None
    """The size of the context window. If never set, or set for an earlier model, the kernel uses the current model's
    own size when it can find that size."""
    thinking: Thinking | None = None
    """True, false, a level of effort, or a budget in tokens. If never set, the model's default applies."""
    tools_mode: ToolsMode | None = None
    """Use `text_match` for models with no native tool calling. If never set, the mode is `standard`."""
    fallbacks: Annotated[list[str], Field(max_length=16)] | None = None
    """Profiles to try, in order, when the provider fails. If never set, the profile's fallbacks are used."""
    extra_body: ExtraBody | None = None
    """Fields to merge into each request body. A null removes a field. If never set, the profile's value is used."""
    provider_tools: ProviderTools | None = Field(default=None, repr=False)
    """Tools that the provider runs itself, such as web search, in the provider's own format. Only an operator may set
    them. If never set, the profile's value is used."""
    unset: list[UnsetField] = Field(default_factory=list)
    """The session's own values to drop, before other fields are applied. The key stays unless the origin changes."""
    reset: bool = False
    """If true, the session's provider settings are dropped before the other fields are applied."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: Any) -> Any:
        """Forms send untouched fields as empty strings and zeros, so those values count as absent."""
        if not isinstance(given, dict):
            return given
        counts = ("max_tokens", "context_window_tokens")
        return {name: value for name, value in given.items() if value != "" and not (name in counts and value == 0)}


class ProviderChoice(ProviderUpdate, StrictParams):
    """The fields of `provider.update`, for an agent or for one run."""


class Provider(Shape):
    """The settings that the session's next model call will use."""

    profile: str | None
    """Null for the default provider."""
    protocol: WireApi
    base_url: str
    api_key: str
    """A mask in place of the key. Empty if no key is sent to the provider."""
    model: str
    max_tokens: int | None
    temperature: float | None
    supports_image: bool
    supports_audio: bool
    supports_documents: bool
    supports_video: bool
    context_window_tokens: int
    thinking: bool | Effort | int | None
    tools_mode: ToolsMode
    fallbacks: list[str]
    extra_body: Json
    """Empty unless the caller is an operator."""
    provider_tools: list[Json]
    """Empty unless the caller is an operator."""


class ProviderUpdated(Result):
    session_id: str
    provider: Provider


class ProviderInfo(Result):
    session_id: str
    is_override: bool
    """Whether the session has provider settings of its own."""
    provider: Provider


class ProviderModels(Params):
    """Asks a provider which models it serves."""

    profile: str | None = None
    """The profile to ask. If absent, asks the session's provider, or the default provider if there is no session."""


class ListedModel(Shape):
    id: str
    context_window_tokens: int | None
    """Null if the provider does not report it. The same applies to the `supports_` fields."""
    supports_image: bool | None
    supports_audio: bool | None
    supports_documents: bool | None
    supports_video: bool | None


class ListedProfile(Shape):
    name: str
    protocol: WireApi
    base_url: str
    model: str
    builtin: bool
    """True if the profile is built in and the config file does not define it."""
    has_key: bool


class ModelList(Result):
    models: list[ListedModel]
    profiles: list[ListedProfile]
    """The profiles that the caller may choose."""
    models_error: str | None = None
    """Explains why `models` is empty, if the command named no profile and the provider could not be queried."""
