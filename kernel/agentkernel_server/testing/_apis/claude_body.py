"""The shape of a request to Anthropic Messages."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, Tag

from agentkernel_server.testing._apis.strict_model import OR_TEXT, StrictModel, names
from agentkernel_server.testing._types import Json


class CacheControl(StrictModel):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] = "5m"


class Cacheable(StrictModel):
    cache_control: CacheControl | None = Field(None, exclude=True)
    """Left out of dumps, since thinking is not bound to the markers."""


class WebCitation(StrictModel):
    type: Literal["web_search_result_location"]
    url: str
    title: str | None
    cited_text: str
    encrypted_index: str


class DocumentCitation(StrictModel):
    model_config = ConfigDict(extra="allow")
    type: Literal["char_location", "page_location", "content_block_location", "search_result_location"]
    cited_text: str


class Text(Cacheable):
    type: Literal["text"]
    text: str
    citations: list[Annotated[WebCitation | DocumentCitation, Field(discriminator="type")]] | None = None


class InlineSource(StrictModel):
    type: Literal["base64", "text"]
    media_type: str
    data: str


class UrlSource(StrictModel):
    type: Literal["url"]
    url: str = Field(pattern="^https?://")


class Media(Cacheable):
    ignored = names("citations context title transformations")
    type: Literal["image", "document"]
    source: InlineSource | UrlSource = Field(discriminator="type")


class ToolUse(Cacheable):
    ignored = names("caller toolset_name")
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json


class ToolResult(Cacheable):
    ignored = names("status toolset_name")
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[list[Annotated[Text | Media, Field(discriminator="type")]], OR_TEXT]
    is_error: bool = False


class ServerToolUse(Cacheable):
    ignored = names("caller")
    type: Literal["server_tool_use"]
    id: str = Field(pattern="^srvtoolu_[a-zA-Z0-9_]+$")
    name: str
    input: Json


class SearchResult(StrictModel):
    type: Literal["web_search_result"]
    url: str
    title: str
    encrypted_content: str
    page_age: str | None = None


class ServerToolResult(Cacheable):
    ignored = names("caller")
    type: Literal[
        "web_search_tool_result",
        "web_fetch_tool_result",
        "code_execution_tool_result",
        "bash_code_execution_tool_result",
        "text_editor_code_execution_tool_result",
        "tool_search_tool_result",
        "advisor_tool_result",
    ]
    tool_use_id: str
    content: list[SearchResult] | Json


class Thinking(StrictModel):
    type: Literal["thinking"]
    thinking: str
    signature: str


class RedactedThinking(StrictModel):
    type: Literal["redacted_thinking"]
    data: str


AssistantBlock = Text | ToolUse | ServerToolUse | ServerToolResult | Thinking | RedactedThinking


class UserMessage(StrictModel):
    role: Literal["user"]
    content: Annotated[list[Annotated[Text | Media | ToolResult, Field(discriminator="type")]], OR_TEXT]


class AssistantMessage(StrictModel):
    role: Literal["assistant"]
    content: Annotated[list[Annotated[AssistantBlock, Field(discriminator="type")]], OR_TEXT]


class SystemMessage(StrictModel):
    role: Literal["system"]
    content: Annotated[list[Text], OR_TEXT]


class Tool(Cacheable):
    ignored = names("allowed_callers defer_loading eager_input_streaming input_examples type")
    name: str
    description: str = ""
    input_schema: Json
    strict: bool = False


class ServerTool(Cacheable):
    model_config = ConfigDict(extra="allow")
    type: str = Field(pattern=r"^(web_search|web_fetch|code_execution|tool_search_tool_(regex|bm25)|advisor)_\d{8}$")
    name: str


def _tool_kind(tool: Any) -> str:
    return "server" if isinstance(tool, dict) and tool.get("type") not in (None, "custom") else "custom"


AnyTool = Annotated[Annotated[Tool, Tag("custom")] | Annotated[ServerTool, Tag("server")], Discriminator(_tool_kind)]


class ToolChoice(StrictModel):
    ignored = names("disable_parallel_tool_use")
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None


class BudgetedThinking(StrictModel):
    ignored = names("display block_binding")
    type: Literal["enabled"]
    budget_tokens: int = Field(ge=1024)


class BlockBinding(StrictModel):
    prefix_mismatch_behavior: Literal["error", "drop_block"] | None = None


class OtherThinking(StrictModel):
    ignored = names("display")
    type: Literal["adaptive", "between_tools", "disabled"]
    block_binding: BlockBinding | None = None


class OutputFormat(StrictModel):
    type: Literal["json_schema"]
    definition: Json = Field(alias="schema")


class OutputConfig(StrictModel):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    format: OutputFormat | None = None


Message = Annotated[UserMessage | AssistantMessage | SystemMessage, Field(discriminator="role")]


class Body(Cacheable):
    ignored = names("container diagnostics inference_geo metadata service_tier speed stop_sequences top_k top_p")
    model: str = Field(min_length=1)
    max_tokens: int = Field(ge=1)
    system: Annotated[list[Text], OR_TEXT] = Field(default_factory=list)
    messages: list[Message] = Field(min_length=1)
    tools: list[AnyTool] = Field(default_factory=list)
    tool_choice: ToolChoice | None = None
    thinking: Annotated[BudgetedThinking | OtherThinking, Field(discriminator="type")] | None = None
    temperature: float | None = Field(None, ge=0, le=1)
    output_config: OutputConfig | None = None
    stream: bool = False
