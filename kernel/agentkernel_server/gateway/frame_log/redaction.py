"""Keeps keys and tokens out of the frame log.

Each frame is parsed and encoded again, so an escape or a repeated field cannot hide a secret. Fields that the protocol
does not define are masked, since a client may have put a key there by mistake.
"""

import contextlib
import re
import string
from collections.abc import Iterable
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.commands import COMMANDS
from agentkernel_protocol.payloads.providers import KEY_MASK, ProviderUpdate
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import frames
from agentkernel_server.model.provider_secrets import masked_url
from agentkernel_server.providers.config.resolved import MIN_DISTINCT_SECRET_LENGTH, possible_secrets, tool_options

_ENVELOPE = ("type", "command", "request_id", "session_id", "payload")
_SECRET_NAME = re.compile(
    r"secret|password|passwd|authorization|credential|cookie|(?<!idempotency_)(key|token|headers|extra_?body)\W*$"
    r"|^provider\W?_?tools$",
    re.IGNORECASE,
)
_SCREENED_FIELDS = ("message", "documents", "content", "result", "reason", "text")
_KEY_NAME = re.compile(r"api\W?_?key", re.IGNORECASE)
_URL_NAME = re.compile(r"base\W?_?url", re.IGNORECASE)
# `extra_body` may set any other field of a request to a provider.
_KERNEL_REQUEST_FIELDS = ("model", "messages", "input", "system", "instructions", "tools", "stream")
_PLAIN_NAME = re.compile(r"[A-Za-z_.-]{1,32}")
# The kernel's own tokens, the vendors' keys, and keys in a header, an address or quoted JSON.
_SECRET_TEXT = re.compile(
    r"(?<![A-Za-z0-9])(?:aku?_|sk-|gsk_|csk-|xai-|hf_|AIza)[\w-]{16,}"
    r"|(?i:bearer[ .]|(?:api[_-]?key|[?&]key|token|secret|password)[\\\"' ]{0,8}[=:][\\\"' ]{0,8})[^\s\"'\\&]{8,}"
    r"|(?<=://)[^\s/@]{1,512}(?=@)"
)
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_-+/=.~"
_MIN_SECRET = 6
_MAX_RECENT_SECRETS = 256
_MAX_TEXT = 1 << 16
_MAX_DEPTH = 64


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._configured = {secret: _as_json(secret) for secret in secrets if len(secret) >= _MIN_SECRET}
        self._recent: dict[str, bytes] = {}
        """The keys that clients have sent lately, which may be quoted back or sent again in another field."""

    def incoming(self, data: bytes) -> Json | None:
        """Returns the masked frame, or `None` if the data is not a JSON object."""
        try:
            frame = frames.decode(data)
        except KernelError:
            return None
        name, payload = frame.get("command"), frame.get("payload")
        command = COMMANDS.get(name) if isinstance(name, str) else None
        fields = [info.alias or key for key, info in command.params.model_fields.items()] if command else []
        provider = payload if name == "provider.update" or not isinstance(payload, dict) else payload.get("provider")
        for holder in (frame, payload, provider):
            for field, value in holder.items() if isinstance(holder, dict) else ():
                if isinstance(value, str) and _KEY_NAME.search(field):
                    self._remember(value.strip())
        if isinstance(provider, dict):
            self._remember_provider_secrets(provider)
            if isinstance(payload, dict) and provider is not payload:
                payload["provider"] = _mask_unknown(provider, ProviderUpdate.model_fields)
        if isinstance(payload, dict):
            _mask_stored_values(payload)
        if payload is not None:
            frame["payload"] = _mask_unknown(payload, fields) if isinstance(payload, dict) else KEY_MASK
        # The frame's own bytes may spell a secret in escapes.
        masked: Json = _masked(_mask_unknown(frame, _ENVELOPE), self._secrets_in(None if b"\\" in data else data))
        return masked

    def outgoing(self, data: bytes) -> Json | None:
        with contextlib.suppress(orjson.JSONDecodeError):
            frame = orjson.loads(data)
            # The response to `context.preview`.
            if "active_context" in (payload := frame.get("payload") or {}) and payload.get("request"):
                request = payload["request"] = _mask_unknown(payload["request"], _KERNEL_REQUEST_FIELDS)
                if isinstance(request.get("tools"), list):
                    request["tools"] = [tool if _is_client_tool(tool) else KEY_MASK for tool in request["tools"]]
            _mask_stored_values(payload)
            masked: Json = _masked(frame, self._secrets_in(data))
            return masked
        return None

    def _remember_provider_secrets(self, payload: Json) -> None:
        url = payload.get("base_url")
        # A frame is logged before its depth is checked.
        with contextlib.suppress(RecursionError):
            body = [payload.get("extra_body"), tool_options(payload.get("provider_tools"))]
            for value in possible_secrets(url if isinstance(url, str) else "", body, MIN_DISTINCT_SECRET_LENGTH):
                self._remember(value)

    def _remember(self, key: str) -> None:
        if _MIN_SECRET <= len(key) <= _MAX_TEXT and key != KEY_MASK:
            self._recent.pop(key, None)
            self._recent[key] = _as_json(key)
            if len(self._recent) > _MAX_RECENT_SECRETS:
                del self._recent[next(iter(self._recent))]

    def _secrets_in(self, data: bytes | None) -> list[str]:
        known = (*self._configured.items(), *self._recent.items())
        return sorted((secret for secret, encoded in known if data is None or encoded in data), key=len, reverse=True)


def mask_unscreened(frame: Json) -> None:
    """For a client's frame in a tenant that has hooks. It is logged before any hook has seen it."""
    if isinstance(payload := frame.get("payload"), dict):
        payload.update(dict.fromkeys(payload.keys() & _SCREENED_FIELDS, KEY_MASK))


def _mask_stored_values(payload: Json) -> None:
    """Only the commands of a session's private store have these fields."""
    payload.update(dict.fromkeys(payload.keys() & ("value", "entries"), KEY_MASK))


def _as_json(text: str) -> bytes:
    return orjson.dumps(text)[1:-1]


def _is_client_tool(tool: Any) -> bool:
    return isinstance(tool, dict) and tool.get("type", "function") == "function"


def _mask_unknown(given: Json, known: Iterable[str]) -> Json:
    """Masks the values of unknown fields. A misspelt name stays, since the log's reader may be looking for it."""
    return {
        name if name in known or _PLAIN_NAME.fullmatch(name) else KEY_MASK: value if name in known else KEY_MASK
        for name, value in given.items()
    }


def _masked(value: Any, secrets: list[str], depth: int = 0) -> Any:
    if isinstance(value, str):
        return _masked_text(value, secrets)
    if not isinstance(value, dict | list):
        return value
    if depth == _MAX_DEPTH:
        return "…"
    if isinstance(value, list):
        return [_masked(each, secrets, depth + 1) for each in value]
    return {
        _masked_text(name, secrets): (
            KEY_MASK
            if each and each is not True and _SECRET_NAME.search(name[-256:])
            else _masked(_masked_address(each) if _URL_NAME.search(name[-256:]) else each, secrets, depth + 1)
        )
        for name, each in value.items()
    }


def _masked_address(value: Any) -> Any:
    if isinstance(value, str):
        return masked_url(value)
    return KEY_MASK if value else value


def _masked_text(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, KEY_MASK)
    if len(text) > _MAX_TEXT:
        # The cut must not leave the first part of a key.
        text = text[:_MAX_TEXT].rstrip(_KEY_CHARACTERS) + "…"
    return _SECRET_TEXT.sub(KEY_MASK, text) if len(text) > _MIN_SECRET else text
