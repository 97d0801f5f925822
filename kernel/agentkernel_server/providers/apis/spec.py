"""How the kernel talks to each provider API. What settings depend on is in `config/profiles.py`, as `ApiTraits`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agentkernel_protocol.payloads.providers import WireApi
from agentkernel_server.providers.apis import anthropic_platforms
from agentkernel_server.providers.apis.anthropic_messages import MessagesWriter
from agentkernel_server.providers.apis.anthropic_stream import MessagesReader
from agentkernel_server.providers.apis.ollama_chat import OllamaReader, OllamaWriter
from agentkernel_server.providers.apis.openai_chat import ChatWriter
from agentkernel_server.providers.apis.openai_chat_stream import ChatReader
from agentkernel_server.providers.apis.openai_responses import ResponsesWriter
from agentkernel_server.providers.apis.openai_responses_stream import ResponsesReader
from agentkernel_server.providers.config import urls
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.request.writer import Writer
from agentkernel_server.providers.response.reader import Reader


@dataclass(frozen=True, slots=True)
class ApiSpec:
    writer: type[Writer]
    reader: type[Reader]
    chat_path: str
    listing_path: str = "/models"
    vendor_listing_query: str = ""
    """Asks the vendor's own server for all of its models in one page."""
    lists_with_ollama_sdk: bool = False
    resolves_aliases: bool = False
    """Whether the list leaves out aliases, which `GET /models/{id}` describes."""
    root: Callable[[str, str], str] = urls.versioned_root
    """Returns the API's root path, given the path of a base URL and the profile's default root."""
    key_header: str = ""
    """If empty, the key goes in the profile's `key_header`, or else is sent as a bearer token."""
    fixed_headers: Mapping[str, str] = field(default_factory=dict)

    def url(self, config: ProviderConfig, path: str) -> str:
        return urls.endpoint(config.base_url, self.root, config.quirks.default_root, path)

    def listing_url(self, config: ProviderConfig) -> str:
        url = self.url(config, self.listing_path)
        return url + self.vendor_listing_query if config.quirks.sdk and "?" not in url else url

    def headers(self, config: ProviderConfig) -> dict[str, str]:
        # Bedrock and Vertex AI take the API's version in the body, and a key as a bearer token.
        is_wrapped = config.platform in anthropic_platforms.VERSIONS
        headers = {"content-type": "application/json", **({} if is_wrapped else self.fixed_headers)}
        if config.api_key:
            name = "" if is_wrapped else self.key_header or config.quirks.key_header
            headers[name or "authorization"] = config.api_key if name else f"Bearer {config.api_key}"
        return {**headers, **config.headers}


APIS: dict[WireApi, ApiSpec] = {
    "openai": ApiSpec(ChatWriter, ChatReader, "/chat/completions"),
    "openai_responses": ApiSpec(ResponsesWriter, ResponsesReader, "/responses"),
    "claude": ApiSpec(
        MessagesWriter,
        MessagesReader,
        "/messages",
        vendor_listing_query="?limit=1000",
        resolves_aliases=True,
        key_header="x-api-key",
        fixed_headers={"anthropic-version": "2023-06-01"},
    ),
    "ollama": ApiSpec(
        OllamaWriter,
        OllamaReader,
        "/api/chat",
        listing_path="/api/tags",
        lists_with_ollama_sdk=True,
        root=urls.ollama_root,
    ),
}
