"""What is known of a model from its name. This saves a refused request; `config/options.py` learns the rest."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

Support = Literal["yes", "without_thinking", "no"]


@dataclass(frozen=True, slots=True)
class ModelTraits:
    """The defaults describe an unknown model, which is sent everything that was asked for."""

    efforts: tuple[str, ...] | None = None
    """The levels of effort that the model takes. `none` turns thinking off."""
    thinking_types: tuple[str, ...] | None = None
    """The values of `thinking.type` that the model takes."""
    thinks_by_default: bool = False
    temperature: Support = "yes"
    forced_tools: Support = "yes"
    chat_tools: Support = "yes"
    """Whether the model takes tools on Chat Completions."""
    is_claude: bool = False
    binds_thinking: bool = False
    """Whether the model refuses its earlier thinking once anything before that thinking has changed."""
    caches_instructions: bool = True
    """If false, the Responses API puts `instructions` after the input, where they are never cached."""
    starts_thinking: bool = False
    """Whether the model's chat template opens `<think>` in the prompt, so that a reply only closes it."""
    reserved_output: int = 0
    """The part of the context window that input may not use."""


_THREE = ("low", "medium", "high")
_FIVE = (*_THREE, "xhigh", "max")

_CLAUDE = ModelTraits(is_claude=True, temperature="without_thinking")
_CLAUDE_4_7 = replace(_CLAUDE, efforts=("none", *_FIVE), thinking_types=("adaptive", "disabled"), temperature="no")
_CLAUDE_5_6 = replace(_CLAUDE_4_7, efforts=_FIVE, thinking_types=("adaptive",), forced_tools="no", binds_thinking=True)
_GPT_5 = ModelTraits(temperature="without_thinking", reserved_output=128_000)
_GPT_5_2 = replace(_GPT_5, efforts=("none", *_THREE, "xhigh"))
_GPT_5_6 = replace(_GPT_5, efforts=("none", *_FIVE), thinks_by_default=True, chat_tools="without_thinking")
_KIMI = ModelTraits(temperature="no", forced_tools="no")

# The first pattern that matches the start of the name applies. Only Claude's patterns allow a prefix such as
# `anthropic/`, because a gateway that adds one translates the other vendors' parameters itself.
_MODELS = (
    (r".*claude-(3|4|\w+-4([-.][015])?(-\d{8}|@|$|-[a-z]))", replace(_CLAUDE, thinking_types=("enabled", "disabled"))),
    (r".*claude-\w+-4[-.]6", replace(_CLAUDE, efforts=("none", *_THREE, "max"))),
    (r".*claude-(opus|sonnet)-(4[-.][78]|5(?![-.]\d\b))", _CLAUDE_4_7),
    (r".*claude-(fable|mythos)-5(?![-.]\d\b)", replace(_CLAUDE_5_6, forced_tools="yes", binds_thinking=False)),
    (r".*claude-haiku-5[-.]5", replace(_CLAUDE_4_7, binds_thinking=True)),
    (r".*claude-sonnet-5[-.]5", replace(_CLAUDE_5_6, thinking_types=("adaptive", "between_tools"))),
    (r".*claude-(opus|sonnet|fable|mythos)-5[-.][1256]\b", _CLAUDE_5_6),
    (r".*claude-", _CLAUDE),
    (r"gpt-[345]\b.*-chat|gpt-[34]", ModelTraits()),
    (r"gpt-5-pro", replace(_GPT_5, efforts=("high",), temperature="no")),
    (r"gpt-5\.\d-pro", replace(_GPT_5, efforts=("medium", "high", "xhigh"), temperature="no")),
    (r"gpt-5(-|$)", replace(_GPT_5, efforts=("minimal", *_THREE), temperature="no")),
    (r"gpt-5\.1\b", replace(_GPT_5, efforts=("none", *_THREE))),
    (r"gpt-5\.[23]\b", _GPT_5_2),
    (r"gpt-5\.4\b", replace(_GPT_5_2, chat_tools="without_thinking")),
    (r"gpt-5\.5\b", replace(_GPT_5_6, efforts=_GPT_5_2.efforts)),
    (r"gpt-(5\.6|6-sol|6-luna|6\.1-terra)", _GPT_5_6),
    (r"gpt-6(-astra|\.1-sol)", replace(_GPT_5_6, efforts=_FIVE)),
    (r"gpt-6\.[23]\b", replace(_GPT_5_6, efforts=_FIVE, caches_instructions=False)),
    (r"gpt-(6\.([4-9]|\d\d)|[7-9])", replace(_GPT_5, caches_instructions=False)),
    (r"gpt-6", _GPT_5),
    (r"openai/gpt-[5-9](?!.*-chat)", ModelTraits(reserved_output=_GPT_5.reserved_output)),
    (r"o[134](-|$)", ModelTraits(efforts=_THREE, temperature="no")),
    (r"(openai/)?gpt-oss", ModelTraits(efforts=_THREE)),
    (r"kimi-k2\.[56]", replace(_KIMI, efforts=("minimal", *_FIVE), thinking_types=("disabled",))),
    (r"kimi-k3", replace(_KIMI, efforts=_FIVE)),
    (r"kimi-(k2\.7|.*thinking)", replace(_KIMI, efforts=_FIVE, temperature="yes")),
    (r"deepseek-reasoner", ModelTraits(forced_tools="no")),
    (r"deepseek-(v4|flash)", ModelTraits(forced_tools="without_thinking", thinks_by_default=True)),
    (r"mistral-large-4", ModelTraits(efforts=_THREE)),
    (r"mistral-(small|medium)|magistral", ModelTraits(efforts=("none", "high"))),
    (r".*(deepseek-r1|\bqwq\b|qwen3.*-thinking)", ModelTraits(starts_thinking=True)),
    (r"grok-4\.3", ModelTraits(efforts=("none", *_THREE))),
    (r"grok-4\.[56]", ModelTraits(efforts=_THREE)),
)


@lru_cache(maxsize=1024)
def traits_of(model: str) -> ModelTraits:
    return next((traits for pattern, traits in _MODELS if re.match(pattern, model.lower())), ModelTraits())
