"""The built-in profiles: one row for each provider, with its address, its key variable and its quirks."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import urlsplit

from agentkernel_protocol.payloads.providers import WireApi

Cloud = Literal["aws", "google", "entra"]
Platform = Literal["bedrock", "vertex", "foundry"]


@dataclass(frozen=True, eq=False)
class ProviderProfile:
    """The defaults describe an unknown server."""

    name: str = ""
    base_url: str = ""
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    model_variables: tuple[str, ...] = ()
    protocol: WireApi = "openai"
    model: str = ""
    other_hosts: tuple[str, ...] = ()
    api_root: str = ""
    """The API's root path, if `base_url` does not show it."""
    key_header: str = ""
    """The header for the key, if the key is not a bearer token."""
    sdk: Literal["openai", "anthropic"] | None = None
    cloud: Cloud | None = None
    """Whose credentials, as that vendor's SDK finds them on this machine, take the place of a missing key."""
    platform: Platform | None = None
    """Set for a cloud that serves Claude. Its hosts serve other APIs too, so a base URL never implies this row."""
    region_variables: tuple[str, ...] = ()
    project_variables: tuple[str, ...] = ()
    genai_prices_id: str = ""
    """The provider's id in `genai-prices`, if its own model list has no context windows."""
    images: bool = True
    audio: bool = False
    video: bool = False
    documents: bool = True
    media_as_image_url: bool = False
    """Whether PDFs and video go in `image_url` parts, because the server refuses `file` and `video_url`."""
    window_includes_output: bool = True
    """Whether the windows in `genai-prices` count the output too."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    stream_options: bool = True
    reasoning: Literal["as_sent", "always", "never"] = "as_sent"
    """Whether assistant messages carry reasoning text back."""
    foreign_signature: str = ""
    """A placeholder for the thought signature of a call that another model made."""
    user_after_tool: bool = True
    """Whether a user message may directly follow a tool result."""
    unopened_think_tags: bool = True
    """Whether the server may run a chat template that opens `<think>` in the prompt, so that replies only close it."""
    schema: Literal["native", "without_tools", "prompt"] = "without_tools"
    """When an output schema goes in the API's own field. Many servers enforce it in a way that blocks tool calls."""
    tool_choices: tuple[str, ...] = ("none", "required", "named")
    """The values of `tool_choice` that the server does not silently ignore."""
    empty_reply_is_overflow: bool = False

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        """The domains of a hosted service. A base URL in one of them gets this row's quirks, and needs a key."""
        url = urlsplit(self.base_url)
        return (url.netloc, *self.other_hosts) if url.scheme == "https" else self.other_hosts

    @property
    def default_root(self) -> str:
        """The API's root path, for a configured base URL that has no path."""
        return self.api_root or urlsplit(self.base_url).path.rstrip("/") or "/v1"

    def serves(self, base_url: str) -> bool:
        host = "." + (urlsplit(base_url).hostname or "")
        return any(host.endswith(f".{domain}") for domain in self.hosts)


UNKNOWN = ProviderProfile()

BUILTINS = {
    row.name: row
    for row in (
        ProviderProfile(
            "openai",
            "https://api.openai.com/v1",
            ("OPENAI_API_KEY",),
            ("OPENAI_BASE_URL",),
            ("OPENAI_MODEL",),
            protocol="openai_responses",
            model="gpt-6-luna",
            sdk="openai",
            genai_prices_id="openai",
            max_tokens_field="max_completion_tokens",
            unopened_think_tags=False,
            schema="native",
        ),
        ProviderProfile(
            "anthropic",
            "https://api.anthropic.com",
            ("ANTHROPIC_API_KEY", "CLAUDE_API_KEY"),
            ("ANTHROPIC_BASE_URL", "CLAUDE_BASE_URL"),
            ("ANTHROPIC_MODEL", "CLAUDE_MODEL"),
            protocol="claude",
            model="claude-sonnet-5-6",
            sdk="anthropic",
            schema="native",
        ),
        ProviderProfile(
            "azure",
            "",
            ("AZURE_OPENAI_API_KEY",),
            ("AZURE_OPENAI_ENDPOINT",),
            protocol="openai_responses",
            other_hosts=("openai.azure.com", "cognitiveservices.azure.com"),
            api_root="/openai/v1",
            key_header="api-key",
            cloud="entra",
            genai_prices_id="openai",
            max_tokens_field="max_completion_tokens",
            schema="native",
        ),
        ProviderProfile(
            "bedrock",
            "",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
            protocol="claude",
            cloud="aws",
            platform="bedrock",
            region_variables=("AWS_REGION", "AWS_DEFAULT_REGION"),
            genai_prices_id="aws",
            unopened_think_tags=False,
            schema="native",
        ),
        ProviderProfile(
            "vertex",
            url_variables=("ANTHROPIC_VERTEX_BASE_URL",),
            protocol="claude",
            cloud="google",
            platform="vertex",
            region_variables=("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
            project_variables=("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
            genai_prices_id="google",
            unopened_think_tags=False,
            schema="native",
        ),
        ProviderProfile(
            "foundry",
            "",
            ("ANTHROPIC_FOUNDRY_API_KEY",),
            ("ANTHROPIC_FOUNDRY_BASE_URL",),
            protocol="claude",
            api_root="/anthropic/v1",
            cloud="entra",
            platform="foundry",
            genai_prices_id="anthropic",
            unopened_think_tags=False,
            schema="native",
        ),
        ProviderProfile(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai/",
            ("GEMINI_API_KEY",),
            genai_prices_id="google",
            audio=True,
            video=True,
            media_as_image_url=True,
            window_includes_output=False,
            unopened_think_tags=False,
            foreign_signature="skip_thought_signature_validator",
        ),
        ProviderProfile("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
        ProviderProfile(
            "deepseek",
            "https://api.deepseek.com/v1",
            ("DEEPSEEK_API_KEY",),
            genai_prices_id="deepseek",
            images=False,
            documents=False,
            reasoning="always",
            schema="prompt",
        ),
        ProviderProfile(
            "kimi",
            "https://api.moonshot.ai/v1",
            ("MOONSHOT_API_KEY",),
            other_hosts=("api.moonshot.cn",),
            genai_prices_id="moonshotai",
            video=True,
            documents=False,
            reasoning="always",
        ),
        ProviderProfile(
            "groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), documents=False, reasoning="never"
        ),
        ProviderProfile(
            "cerebras",
            "https://api.cerebras.ai/v1",
            ("CEREBRAS_API_KEY",),
            genai_prices_id="cerebras",
            documents=False,
            reasoning="never",
        ),
        ProviderProfile(
            "mistral",
            "https://api.mistral.ai/v1",
            ("MISTRAL_API_KEY",),
            documents=False,
            stream_options=False,
            user_after_tool=False,
        ),
        ProviderProfile(
            "xai",
            "https://api.x.ai/v1",
            ("XAI_API_KEY",),
            genai_prices_id="x-ai",
            documents=False,
            unopened_think_tags=False,
        ),
        ProviderProfile(
            "together",
            "https://api.together.xyz/v1",
            ("TOGETHER_API_KEY",),
            other_hosts=("api.together.ai",),
            video=True,
            documents=False,
        ),
        ProviderProfile(
            "fireworks", "https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",), video=True, documents=False
        ),
        ProviderProfile("clarifai", "https://api.clarifai.com/v2/ext/openai/v1", ("CLARIFAI_PAT",), documents=False),
        ProviderProfile("ollama", "http://127.0.0.1:11434", protocol="ollama", documents=False, tool_choices=()),
        ProviderProfile(
            "lmstudio", "http://127.0.0.1:1234/v1", ("LM_API_TOKEN",), documents=False, empty_reply_is_overflow=True
        ),
        ProviderProfile("vllm", "http://127.0.0.1:8000/v1", ("VLLM_API_KEY",), video=True, documents=False),
        ProviderProfile(
            "llamacpp",
            "http://127.0.0.1:8080/v1",
            ("LLAMA_API_KEY",),
            model="default",
            documents=False,
            tool_choices=("none", "required"),
        ),
    )
}


@dataclass(frozen=True, slots=True)
class ApiTraits:
    """The facts about a provider API that settings depend on. `apis/spec.py` says how to talk to the API."""

    default_profile: str
    """The profile to use when the settings give a protocol but no address."""
    is_hosted: bool = True
    """Whether a key that is given with no address is meant for the default profile's server."""
    audio: bool = False
    video: bool = False
    pdfs: bool = True
    default_max_window: int | None = None


API_TRAITS: dict[WireApi, ApiTraits] = {
    "openai": ApiTraits("openai", audio=True, video=True),
    "openai_responses": ApiTraits("openai"),
    "claude": ApiTraits("anthropic"),
    # Ollama reserves memory for the whole window, so a model's full window is used only when it is configured.
    "ollama": ApiTraits("ollama", is_hosted=False, pdfs=False, default_max_window=32_768),
}


@lru_cache(maxsize=1024)
def hosted_at(base_url: str) -> ProviderProfile | None:
    return next((row for row in BUILTINS.values() if row.serves(base_url)), None)
