"""Reads from a provider's error which optional parameter it refused, and which forms of that parameter to give up."""

import re
from collections.abc import Iterator, Sequence

from agentkernel_server.providers.config.options import ANY, Options, Parameter, Refusal

# An error often names two parameters, as in "temperature must be 1 when thinking is enabled". The one that is listed
# first is given up first, so the order is from the smallest loss, or the clearest name, to thinking itself.
_NAMES: dict[Parameter, str] = {
    "stale_thinking": r"signature.{0,80}thinking|thinking.{0,120}(signature|modified)|bound to a different",
    "old_thinking": r"signature.{0,80}thinking|thinking.{0,120}(signature|modified)|bound to a different"
    r"|invalid\W{0,2}_?encrypted_content|encrypted.(content for|index)|server_tool_use|srvtoolu_|\w_tool_result"
    r"|decrypt|could not be verified|an id that begins with"
    r"|item (with id|'\w+' of type)|(search|generation|interpreter|mcp|computer|shell)_call",
    "reasoning_fields": r"(reasoning_(content|details)|(\d\]?|assistant)[. ]reasoning)\b"
    r"(?!.{0,60}(must be passed|missing|required))",
    "stream_options": r"stream.?options|include_usage",
    "cache_control": r"cache.?control|prompt caching",
    "developer_role": r"\bdeveloper\b",
    "file_part": r"(type|variant)\W{1,4}(file|video_url)\b",
    "include": r"encrypted.content|\binclude\b",
    "summary": r"summar|\bdisplay\b",
    "output_schema": r"response.?format|output_config(?!\W+effort)|text\.format|output.format|structured.output"
    r"|grammar|schema|compil",
    "tool_choice": r"tool.?choice|forc(e|ed|es|ing) (a |the )?(tool|function)|function.?calling.(mode|config)",
    "temperature": r"temperature|sampling",
    "max_tokens_field": r"max_(completion_)?tokens",
    "max_tokens": r"max.?(\w+.)?tokens|output tokens|completion tokens",
    "tools_with_thinking": r"tools.{0,40}reasoning|reasoning.{0,60}\btools",
    "effort": r"effort|reasoning|think",
    "thinking_type": r"think|budget|adaptive|reasoning",
}
_PATTERNS = {parameter: re.compile(pattern) for parameter, pattern in _NAMES.items()}
_IN_MESSAGES: tuple[Parameter, ...] = (
    "stale_thinking",
    "old_thinking",
    "reasoning_fields",
    "cache_control",
    "developer_role",
    "file_part",
)
# Such an error is about one conversation. It must not cost the model's other sessions a parameter.
_ABOUT_MESSAGES = re.compile(r"\b(messages|input|contents)[.\[ ]\d|reasoning_content|\bitem\b|thinking`? blocks?")
_ABOUT_TOOLS = re.compile(r"\btools[.\[]\d|for (function|tool) \W")
_ABOUT_CONTENT = re.compile(r"invalid_prompt|flagged|content.(filter|policy|management)|usage polic|moderation")
_ANY_TEMPERATURE = re.compile(r"deprecated|\bonly\b|sampling|not (permitted|allowed)")
_OUT_OF_RANGE = re.compile(
    r"range|between \d|m(ax|in)imum|at (most|least)|(less|greater|more) than|too (large|high|big)|exceed|[<>]=? ?\d"
)
_UNKNOWN_PARAMETER = re.compile(
    r"(unsupported|unknown|unrecogni[sz]ed|unexpected|extra).{0,20}(param|argument|field|name|input|key|propert)"
    r"|not (support|enabled|permitted|allowed|available)|unsupported"
)
_BEFORE_ACCEPTED = re.compile(r"\b(values|levels|options|one of|expected|must be|should be|supports|only|use)\b")


def suspects(words: str, options: Options) -> Iterator[frozenset[Refusal]]:
    """For each sent parameter that the error may be about, yields what to leave out of the next request."""
    if _ABOUT_CONTENT.search(words):
        return
    is_about_messages, is_about_tools = _ABOUT_MESSAGES.search(words), _ABOUT_TOOLS.search(words)
    for parameter, pattern in _PATTERNS.items():
        if parameter not in options.sent or not pattern.search(words):
            continue
        if (is_about_messages and parameter not in _IN_MESSAGES) or (is_about_tools and parameter != "cache_control"):
            continue
        if values := _refused_values(parameter, words, options):
            yield frozenset(options.refusal(parameter, value) for value in values)


def _refused_values(parameter: Parameter, words: str, options: Options) -> Sequence[str]:
    sent, *fallbacks = options.sent[parameter]
    match parameter:
        case "temperature":
            is_any = _ANY_TEMPERATURE.search(words) or _UNKNOWN_PARAMETER.search(words)
            return [ANY if is_any and not _OUT_OF_RANGE.search(words) else sent]
        case "max_tokens":
            return _stated_maximum(words, int(sent))
        case "max_tokens_field":
            # The limit itself is never dropped, since it guards spending.
            is_wrong_name = any(name in words for name in fallbacks) or _UNKNOWN_PARAMETER.search(words)
            return [sent] if fallbacks and is_wrong_name and not _OUT_OF_RANGE.search(words) else []
        case "tool_choice" if sent in ("named", "required"):
            return ["named"] if sent == "named" and "required" in _accepted(words) else ["named", "required"]
        case "thinking_type":
            if sent == "enabled" and _OUT_OF_RANGE.search(words):  # Only this budget is refused.
                return []
            return [sent, "between_tools"] if sent == "disabled" and "between_tools" not in words else [sent]
        case "effort":
            if "thinking_type" in options.sent and "effort" not in words:
                return []
            return _refused_efforts(words, sent, fallbacks)
    return [sent]


def _refused_efforts(words: str, sent: str, fallbacks: Sequence[str]) -> Sequence[str]:
    accepted = _accepted(words)
    if nearest := next((level for level in fallbacks if level in accepted), None):
        return [sent, *fallbacks[: fallbacks.index(nearest)]]
    if sent not in accepted and not accepted.isdisjoint(("none", "default")):
        return [sent, *fallbacks]
    is_about_value = sent == "none" or re.search(rf"\b{sent}\b|value|level", words)
    return [ANY if _UNKNOWN_PARAMETER.search(words) and not is_about_value else sent]


def _accepted(words: str) -> set[str]:
    """Returns the words that follow a phrase such as "Supported values are"."""
    found = _BEFORE_ACCEPTED.search(words)
    return set(re.findall(r"\w+", words[found.end() :][:200])) if found else set()


def _stated_maximum(words: str, sent: int) -> Sequence[str]:
    if not _OUT_OF_RANGE.search(words) or "budget" in words:
        return []
    numbers = (int(each.replace(",", "")) for each in re.findall(r"(?<![\w.-])\d{1,3}(?:,?\d{3}){1,2}\b", words))
    limit = max((number for number in numbers if 1000 <= number < sent), default=None)
    return [str(limit - (f"{limit} (exclusive)" in words))] if limit else []
