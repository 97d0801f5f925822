"""What the real models accept, by name. A name that is not here has no rules of its own."""

import re
from dataclasses import dataclass, replace
from typing import Literal

_DATE = re.compile(r"[-@](\d{8}|\d{4}-\d\d-\d\d)$")

TO_HIGH = ("low", "medium", "high")
_TO_XHIGH = (*TO_HIGH, "xhigh")
_TO_MAX = (*_TO_XHIGH, "max")


@dataclass(frozen=True)
class Claude:
    thinking: tuple[str, ...]
    """The values of `thinking.type`."""
    efforts: tuple[str, ...]
    top_efforts_need_thinking: bool = False
    takes_temperature: bool = False
    takes_forced_tool: bool = True
    binds_thinking: bool = False
    limits_schemas: bool = True
    """Whether Anthropic publishes limits on a schema's optional and union parameters."""
    window: int = 1_000_000
    max_tokens: int = 128_000
    snapshot: str = ""
    """The date that ends the listed id. From 4.6 on, ids have none."""


_CLAUDE_4_5 = Claude(("enabled", "disabled"), (), takes_temperature=True, window=200_000, max_tokens=64_000)
_CLAUDE_4_6 = Claude(("enabled", "adaptive", "disabled"), (*TO_HIGH, "max"), takes_temperature=True)
_CLAUDE_4_7 = Claude(("adaptive", "disabled"), _TO_MAX)
_CLAUDE_5_5 = Claude(("adaptive",), _TO_MAX, takes_forced_tool=False, binds_thinking=True)
_CLAUDE_5_6 = replace(_CLAUDE_5_5, limits_schemas=False)

CLAUDES = {
    "claude-opus-5-6": _CLAUDE_5_6,
    "claude-sonnet-5-6": _CLAUDE_5_6,
    "claude-opus-5-5": _CLAUDE_5_5,
    "claude-sonnet-5-5": replace(_CLAUDE_5_5, thinking=("adaptive", "between_tools"), top_efforts_need_thinking=True),
    "claude-haiku-5-5": replace(_CLAUDE_4_7, top_efforts_need_thinking=True, binds_thinking=True),
    "claude-fable-5-2": _CLAUDE_5_5,
    "claude-fable-5-1": _CLAUDE_5_5,
    "claude-fable-5": replace(_CLAUDE_4_7, thinking=("adaptive",)),
    "claude-opus-5": replace(_CLAUDE_4_7, top_efforts_need_thinking=True),
    "claude-sonnet-5": _CLAUDE_4_7,
    "claude-opus-4-8": _CLAUDE_4_7,
    "claude-opus-4-7": _CLAUDE_4_7,
    "claude-opus-4-6": _CLAUDE_4_6,
    "claude-sonnet-4-6": _CLAUDE_4_6,
    "claude-opus-4-5": replace(_CLAUDE_4_5, efforts=TO_HIGH, snapshot="20251101"),
    "claude-sonnet-4-5": replace(_CLAUDE_4_5, snapshot="20250929"),
    "claude-haiku-4-5": replace(_CLAUDE_4_5, snapshot="20251001"),
}


@dataclass(frozen=True)
class ChatModel:
    """A model on one of OpenAI's two APIs."""

    vendor: Literal["openai", "moonshot", "deepseek", "mistral"]
    efforts: tuple[str, ...]
    thinks_by_default: bool = True
    thinking: tuple[str, ...] = ()
    """The values of `thinking.type`, which some vendors add to Chat Completions."""
    chat_tools_while_reasoning: bool = True


_GPT_5_1 = ChatModel("openai", ("none", *TO_HIGH), thinks_by_default=False)
_GPT_5_2 = replace(_GPT_5_1, efforts=("none", *_TO_XHIGH))
_GPT_5_6 = ChatModel("openai", ("none", *_TO_MAX), chat_tools_while_reasoning=False)
_KIMI = ChatModel("moonshot", ("minimal", *_TO_MAX), thinking=("enabled",))
_DEEPSEEK = ChatModel("deepseek", ("none", "minimal", *_TO_MAX), thinking=("enabled", "disabled"))

_CHAT_MODELS = {
    r"gpt-4(o|\.1)(-mini|-nano)?": ChatModel("openai", (), thinks_by_default=False),
    r"o1|o3(-mini)?|o4-mini": ChatModel("openai", TO_HIGH),
    r"gpt-5(-mini|-nano)?": ChatModel("openai", ("minimal", *TO_HIGH)),
    r"gpt-5\.1": _GPT_5_1,
    r"gpt-5\.2": _GPT_5_2,
    r"gpt-5\.4(-mini|-nano)?": replace(_GPT_5_2, chat_tools_while_reasoning=False),
    r"gpt-5\.5": replace(_GPT_5_2, thinks_by_default=True),
    r"gpt-5\.6(-sol|-terra|-luna)?|gpt-6-(sol|luna)|gpt-6\.1-terra": _GPT_5_6,
    r"gpt-6(\.[23])?-astra|gpt-6\.[12]-sol": replace(_GPT_5_6, efforts=_TO_MAX),
    r"kimi-k2\.[56]": replace(_KIMI, thinking=("enabled", "disabled")),
    r"kimi-(k2\.7|k2-thinking|k3).*": _KIMI,
    r"deepseek-(flash|reasoner|v4-.+)": _DEEPSEEK,
    r"deepseek-chat": replace(_DEEPSEEK, thinks_by_default=False),
    r"mistral-(small-(latest|2603)|medium(-latest|-2604|-3[.-]5)?)": ChatModel("mistral", ("none", "high"), False),
}


def undated(name: str) -> str:
    return _DATE.sub("", name)


def claude(name: str) -> Claude | None:
    return CLAUDES.get(undated(name))


def chat_model(name: str) -> ChatModel | None:
    return next((model for pattern, model in _CHAT_MODELS.items() if re.fullmatch(pattern, undated(name))), None)
