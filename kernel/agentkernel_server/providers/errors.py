"""Classifies a provider's error, by its body first and then by its status, and explains the error to the user."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from agentkernel_protocol.base import Code
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ProviderError

Kind = Literal[
    "auth",
    "quota",
    "overflow",
    "throttled",
    "oversized",
    "transient",
    "unreachable",
    "stale_connection",
    "stalled",
    "empty",
    "refused",
    "too_long",
]

_DETAIL_CHARACTERS = 400
_RETRIED: tuple[Kind, ...] = ("throttled", "transient", "unreachable", "stalled", "empty")

_QUOTA = re.compile(
    r"insufficient_quota|credit balance|credits_required|spend_limit_reached|billing_error|billing_hard_limit"
    r"|insufficient (balance|credits)|exceeded_current_quota|reached your specified .{0,20}usage limit"
    r"|used all available credits|reached its monthly spending limit|key limit exceeded"
)
_NO_ALLOWANCE = re.compile(r"\blimit: 0\b(?!\.\d)")
_AUTH = re.compile(
    r"api_key_invalid|invalid_api_key|authentication_error|permission_error|api key (is )?(not valid|invalid|expired)"
    r"|(incorrect|invalid|wrong) api.key"
)
_THROTTLED = re.compile(r"rate.?limit|too many requests|resource_exhausted|throttl|per.minute|too many tokens, please")
_LIMIT_AND_REQUESTED = re.compile(r"limit:? (\d{1,15})\b.{0,60}?requested:? ~?(\d{1,15})")
_OVERFLOW = re.compile(
    r"context_length_exceeded|context_window_exceeded|exceed_context_size|(prompt|input) (is )?too long"
    r"|exceed.{0,80}context (window|length|size|limit)|input token count.{0,80}exceeds|maximum (context|prompt) length"
    r"|reduce the length|exceeded model token limit|available context size|greater than the context length"
    r"|context (size|window|length) (has been |was )?exceeded|longer than the (model's )?context|request_too_large"
    r"|exceed.{0,40}maximum.{0,20}(input|prompt) (length|tokens)|too_many_prompt_tokens|range of input length"
    r"|input tokens exceed|(prompt|input) exceeds (the )?max(imum)? length|inputs`? tokens \+ `?max_new_tokens"
    r"|context length of only"
)
_TRANSIENT = re.compile(r"overloaded|tool_use_failed|error parsing tool call")
_BAD_REQUEST = re.compile(
    r"invalid_request|invalid_prompt|not_found|invalid_argument|content_filter|policy|unsupported_"
)
# Some servers send these refusals with the status 500.
_UNSUPPORTED = re.compile(
    r"(image|audio|video|pdf|vision|multimodal).{0,60}(not |un)support|not support.{0,40}(image|audio|video|pdf|vision)"
    r"|(unsupported|unknown|invalid) param|requires --\w|required for (image|audio|video) input"
)
_DELAY_IN_BODY = re.compile(r"(?:retrydelay |retry in |try again in )(\d{1,9}(?:\.\d+)?) ?(ms|s)")


class AttemptError(Exception):
    """One failed attempt. `detail` is the provider's own text, and may hold a key."""

    def __init__(self, kind: Kind, detail: str, *, status: int = 0) -> None:
        super().__init__(kind)
        self.kind = kind
        self.detail = detail
        self.status = status
        self.retry = kind in _RETRIED
        self.max_retries: float = math.inf
        self.delay: float | None = None
        """The seconds that the provider asked us to wait."""
        self.words = ""
        """For a refusal: all text of the error and its field names, in lower case."""
        self.is_from_provider = False
        """Whether the provider itself reported the error."""
        self.advice: tuple[str, str] | None = None
        """What happened and how to fix it, where the sentences for `kind` would mislead."""

    @property
    def may_be_billed(self) -> bool:
        """For an attempt that got no output. Providers bill no request that they answer with only an error."""
        return not (self.is_from_provider or self.status) and self.kind in ("transient", "stalled", "too_long")


def classify(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> AttemptError:
    """`body` is the parsed error, or its text. Status 200 means that the error came inside a stream."""
    headers = headers or {}
    words = " ".join(_words(body, 0))[:20_000].lower()
    if status == 200:
        status = _status_within(body)
    delay = _delay(headers, words)
    failure = AttemptError(_kind(words, status, delay), _message(body, 0), status=status)
    failure.delay, failure.is_from_provider = delay, True
    if failure.kind == "refused":
        # A link to the provider's docs may have any parameter's name in it.
        failure.words = re.sub(r"https?://\S+", "", " ".join(_words(body, 0, with_names=True))[:20_000].lower())
    if failure.kind in ("refused", "transient", "throttled") and headers.get("x-should-retry") in ("true", "false"):
        failure.retry = headers["x-should-retry"] == "true"
    return failure


def _kind(words: str, status: int, delay: float | None) -> Kind:
    if _QUOTA.search(words) or status == 402 or (status == 429 and _NO_ALLOWANCE.search(words)):
        return "quota"
    if _AUTH.search(words):
        return "auth"
    # A tokens-per-minute error is worded much like a context overflow, so check for throttling first.
    if _THROTTLED.search(words) and "context_length_exceeded" not in words:
        sizes = _LIMIT_AND_REQUESTED.search(words)
        return "oversized" if sizes and int(sizes[2]) > int(sizes[1]) else "throttled"
    if _OVERFLOW.search(words):
        return "overflow"
    if status in (401, 403):
        return "auth"
    if status == 429:
        return "quota" if delay is None and "exceeded your current quota" in words else "throttled"
    if _UNSUPPORTED.search(words):
        return "refused"
    if status in (408, 409) or status >= 500 or _TRANSIENT.search(words):
        return "transient"
    return "refused" if status or _BAD_REQUEST.search(words) else "transient"


def _words(body: Any, depth: int, *, with_names: bool = False) -> Iterable[str]:
    if isinstance(body, str):
        yield body[:4000]
    elif isinstance(body, dict) and depth < 8:
        for name, value in body.items():
            # These fields repeat the conversation, whose text must not affect the classification.
            if name not in ("input", "failed_generation", "choices", "flagged_input"):
                if name == "retryDelay" or (with_names and isinstance(value, dict | list)):
                    yield name
                yield from _words(value, depth + 1, with_names=with_names)
    elif isinstance(body, list) and depth < 8:
        for item in body[:20]:
            yield from _words(item, depth + 1, with_names=with_names)


def _message(body: Any, depth: int) -> str:
    if isinstance(body, str) or depth > 8:
        return body if isinstance(body, str) else ""
    if isinstance(body, list):
        return "; ".join(filter(None, (_message(item, depth + 1) for item in body[:3])))
    if not isinstance(body, dict):
        return ""
    # OpenRouter's own message only says that the provider behind it failed.
    names = ("error", "metadata", "raw", "message", "Message", "detail", "msg", "code", "type")
    return next((text for name in names if (text := _message(body.get(name), depth + 1))), "")


def _status_within(body: Any) -> int:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    codes = [str(body.get(name)) for name in ("code", "status", "status_code")] if isinstance(body, dict) else []
    return next((int(code) for code in codes if re.fullmatch(r"[45][0-9][0-9]", code)), 0)


def _delay(headers: Mapping[str, str], words: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except (ValueError, OverflowError):
        found = _DELAY_IN_BODY.search(words)
        return float(found[1]) * (0.001 if found[2] == "ms" else 1.0) if found else None


_CODES: dict[Kind, Code] = {"auth": "provider_auth", "quota": "provider_quota", "overflow": "context_overflow"}
_SENTENCES: dict[Kind, tuple[str, str]] = {
    "auth": ("refused the key", "check api_key, which is sent only to the origin that it was given for"),
    "quota": ("says that the account's credit or quota is used up", "add to it, or use another provider"),
    "overflow": ("finds the conversation too long for the model", "trim or compact it, then send session.retry"),
    "throttled": ("is limiting the rate of requests", "try again later, or set the profile's limits lower"),
    "oversized": ("allows fewer tokens a minute than this one request has", "trim the context, or raise that limit"),
    "transient": ("failed", "try again with session.retry, or set fallbacks"),
    "unreachable": ("cannot be reached", "check that the server is running and that base_url is right"),
    "stale_connection": ("closed an idle connection", "the request is sent again on a new one"),
    "stalled": ("stalled", "try again with session.retry, or give a slow model a longer stall timeout"),
    "empty": ("sent an empty reply", "check that the conversation fits the model's window, or reword the message"),
    "too_long": ("sent a reply that is too long", "check that the server obeys max_tokens and ends its replies"),
    "refused": ("refused the request", "check the model's name and the provider settings"),
}


def explain(failure: AttemptError, config: ProviderConfig, secrets: Iterable[str]) -> ProviderError:
    detail = failure.detail
    for secret in sorted({*config.secrets(), *secrets} - {""}, key=len, reverse=True):
        # A placeholder key such as "x" must not blank that letter out of every word.
        edge = "" if len(secret) >= 8 else r"\b"
        detail = re.sub(f"{edge}{re.escape(secret)}{edge}", "[key]", detail)
    detail = " ".join(detail[: 4 * _DETAIL_CHARACTERS].split())[:_DETAIL_CHARACTERS].rstrip(".")
    detail = detail.encode(errors="replace").decode()
    cause, hint = _SENTENCES[failure.kind]
    if failure.advice:
        cause, hint = failure.advice
    elif failure.kind == "refused":
        hint = _hint_for_refusal(failure) or hint
    evidence = ": ".join(filter(None, (f"HTTP {failure.status}" if failure.status else "", detail)))
    return ProviderError(
        _CODES.get(failure.kind, "provider_error"),
        f"The provider at {config.origin} {cause}{f' ({evidence})' if evidence else ''}; {hint}.",
        retryable=failure.retry,
    )


def _hint_for_refusal(failure: AttemptError) -> str:
    detail = failure.detail[:4000].lower()
    if 300 <= failure.status < 400:
        return "redirects are not followed, so set base_url to the final address"
    if re.search(r"not support (tool|function)|tool.{0,40}not supported", detail):
        return "choose a model with tool calling, or set tools_mode to text_match"
    return "check base_url, protocol and model" if failure.status in (404, 405) else ""
