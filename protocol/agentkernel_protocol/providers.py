"""Payloads of the `provider.*` commands."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from agentkernel_protocol.base import Json, Params, Positive, Result, Shape

KEY_MASK = "********"
_OWNED_BY_THE_KERNEL = ("model", "messages", "input", "system", "instructions", "tools", "stream")


def _read_alias(protocol: Any) -> Any:
    if not isinstance(protocol, str):
        return protocol
    return "claude" if protocol.lower() == "anthropic" else protocol.lower()


def _check_key(key: str) -> str:
    if not re.fullmatch(r"[ -~]*", key.strip()):
        raise ValueError("a key holds printable ASCII only, so copy it again")
    return key.strip()


def _check_extra_body(body: Json) -> Json:
    for name in _OWNED_BY_THE_KERNEL:
        if name in body:
            raise ValueError(f"the kernel writes '{name}' itself, so leave it out")
    return body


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


class ProviderUpdate(Params):
    """Changes one session's provider. A field that is left out keeps its value."""

    profile: str | None = None
    """A configured or built-in profile, or `default`. Changing it drops the session's other provider settings."""
    protocol: WireApiName | None = None
    """The wire API; `anthropic` is read as `claude`. Never set: the profile's."""
    base_url: BaseUrl | None = None
    """A bare host, a path that ends in a version, or the whole endpoint. No stored key follows it to another origin."""
    api_key: ApiKey | None = Field(default=None, repr=False)
    """Sent only to the origin that it is given for. The mask changes nothing."""
    model: ModelName | None = None
    """Never set: the profile's."""
    max_tokens: Positive | None = None
    """The most output of one model call. Never set: the provider's default, or for `claude` the kernel's."""
    temperature: Temperature | None = None
    """Never set: not sent."""
    supports_image: bool | None = None
    """Never set: what the provider says of the model, else true for most profiles."""
    supports_audio: bool | None = None
    """Never set: what the provider says of the model, else false for most profiles. Only `openai` can carry audio."""
    supports_documents: bool | None = None
    """Whether the model takes PDFs. Never set: what the provider says, else its profile's, else as `supports_image`."""
    context_window_tokens: Positive | None = None
    """Never set, or set for an earlier model: the model's own, where that can be found."""
    thinking: Thinking | None = None
    """On or off, a level of effort, or a budget in tokens. Never set: the model's default."""
    tools_mode: ToolsMode | None = None
    """`text_match` is for models with no tool calling. Never set: `standard`."""
    fallbacks: Annotated[list[str], Field(max_length=16)] | None = None
    """Profiles to try, in order, when the provider fails. Never set: the profile's."""
    extra_body: ExtraBody | None = None
    """Merged into each request body, where a null removes a field. Never set: the profile's."""
    reset: bool = False
    """Drops the session's provider settings before the other fields apply."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: Any) -> Any:
        """A form sends the fields that its user left alone as empty strings and zeros."""
        if not isinstance(given, dict):
            return given
        counts = ("max_tokens", "context_window_tokens")
        return {name: value for name, value in given.items() if value != "" and not (name in counts and value == 0)}


class Provider(Shape):
    """The settings that the session's next model call will use."""

    profile: str | None
    """Null for the default provider."""
    protocol: WireApi
    base_url: str
    api_key: str
    """A mask, or empty if no key is sent."""
    model: str
    max_tokens: int | None
    temperature: float | None
    supports_image: bool
    supports_audio: bool
    supports_documents: bool
    context_window_tokens: int
    thinking: bool | Effort | int | None
    tools_mode: ToolsMode
    fallbacks: list[str]
    extra_body: Json
    """Empty for all but an operator."""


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
    """Left out: the session's provider, or with no session the default one."""


class ListedModel(Shape):
    id: str
    context_window_tokens: int | None
    """Null, like the fields after it, where the provider does not say."""
    supports_image: bool | None
    supports_audio: bool | None
    supports_documents: bool | None


class ListedProfile(Shape):
    name: str
    protocol: WireApi
    base_url: str
    model: str
    builtin: bool
    """True if the config file does not name it."""
    has_key: bool


class ModelList(Result):
    models: list[ListedModel]
    profiles: list[ListedProfile]
    """The profiles that the caller may choose."""
    models_error: str | None = None
    """Why `models` is empty, when no profile was named and the provider could not be asked."""
