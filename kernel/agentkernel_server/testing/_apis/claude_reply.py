"""Writes a reply in Anthropic Messages, and signs the parts that a client must send back unchanged."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from agentkernel_server.testing._apis.answer import (
    Answer,
    Mark,
    Stream,
    encode,
    named_event,
    new_id,
    paced,
    sign,
    split_json,
)
from agentkernel_server.testing._apis.claude_body import AssistantBlock
from agentkernel_server.testing._apis.strict_model import StrictModel
from agentkernel_server.testing._apis.validation import json_object
from agentkernel_server.testing._types import Gate, Json, Search, Usage


def seal(*parts: str) -> str:
    """Stands in for the encrypted content of a search result or a citation."""
    return sign("claude", "", encode(parts).decode())


def extend_digest(digest: str, role: str, block: StrictModel) -> str:
    """Adds a block to the digest of a conversation. How the blocks are split into messages does not count."""
    return seal(digest, role, block.model_dump_json())


def stream(answer: Answer) -> Stream:
    message = response_body(answer)
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details") if key in message}
    opening: Json = {**message, **dict.fromkeys(ending), "content": []}
    closing: Json = {"delta": ending}
    if usage := message.get("usage"):
        opening["usage"] = {name: usage[name] for name in usage if "input" in name} | {"output_tokens": 1}
        closing["usage"] = usage
    yield _event("message_start", message=opening)
    yield _event("ping")
    arguments = (text for _, text in answer.calls)
    for index, block in enumerate(message["content"]):
        if block["type"] == "thinking":
            yield _event("content_block_start", index=index, content_block={**block, "thinking": "", "signature": ""})
            yield from _deltas(index, "thinking_delta", "thinking", answer.thinking_deltas)
            yield _delta(index, "signature_delta", signature=block["signature"])
        elif block["type"] == "text":
            empty = {"text": "", "citations": []} if "citations" in block else {"text": ""}
            yield _event("content_block_start", index=index, content_block=block | empty)
            for citation in block.get("citations", ()):
                yield _delta(index, "citations_delta", citation=citation)
            yield from _deltas(index, "text_delta", "text", answer.text_deltas)
        elif "input" in block:
            yield _event("content_block_start", index=index, content_block={**block, "input": {}})
            text = next(arguments) if block["type"] == "tool_use" else encode(block["input"]).decode()
            # Claude opens with an empty piece, and sends no other for a call without arguments.
            pieces = [""] if text == "{}" else ["", *split_json(text)]
            yield from _deltas(index, "input_json_delta", "partial_json", pieces)
        else:
            yield _event("content_block_start", index=index, content_block=block)
        yield _event("content_block_stop", index=index)
    yield Mark.ENDING
    yield _event("message_delta", **closing)
    yield _event("message_stop")


def _event(kind: str, **fields: Any) -> bytes:
    return named_event({"type": kind, **fields})


def _delta(index: int, kind: str, **fields: Any) -> bytes:
    return _event("content_block_delta", index=index, delta={"type": kind, **fields})


def _deltas(index: int, kind: str, key: str, deltas: Sequence[str | Gate]) -> Stream:
    return paced(deltas, lambda text: _delta(index, kind, **{key: text}))


def response_body(answer: Answer) -> Json:
    content = _content(answer)
    message: Json = {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": answer.stop_reason,
        "stop_sequence": None,
    }
    if answer.usage:
        message["usage"] = _usage(answer.usage, sum(block["type"] == "web_search_tool_result" for block in content))
    if answer.refusal:
        details = {"type": "refusal", "category": None, "explanation": answer.refusal}
        message |= {"stop_reason": "refusal", "stop_details": details}
    return message


def _usage(usage: Usage, searches: int) -> Json:
    counts: Json = {
        "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "output_tokens": usage.output_tokens,
    }
    if usage.reasoning_tokens:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning_tokens}
    if searches:
        counts["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    return counts


def _content(answer: Answer) -> list[Json]:
    content = [_resumed_search(use_id) for use_id in answer.paused_searches]
    if answer.thinking_deltas:
        signature = sign("claude", answer.model, answer.thinking) + _binding(answer.digest, content)
        content.append({"type": "thinking", "thinking": answer.thinking, "signature": signature})
    finished = list(answer.searches)
    paused = finished.pop() if finished and answer.stop_reason == "pause_turn" else None
    for search in finished:
        use_id = new_id("srvtoolu_")
        content += [_search_use(use_id, search), _search_result(use_id, search.url, search.title)]
    if answer.text_deltas:
        cited = {"citations": [_citation(search) for search in finished]} if finished else {}
        content.append({"type": "text", "text": answer.text, **cited})
    for name, arguments in answer.calls:
        content.append(
            {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": json_object(arguments) or {}}
        )
    if paused:
        # The id carries the result, so the server needs no state to continue.
        page = encode({"url": paused.url, "title": paused.title}).hex()
        content.append(_search_use(f"{new_id('srvtoolu_')}_{page}", paused))
    return content


def _binding(digest: str | None, earlier: list[Json]) -> str:
    if digest is None:
        return ""
    for block in earlier:
        digest = extend_digest(digest, "assistant", TypeAdapter(AssistantBlock).validate_python(block))
    return digest


def _search_use(use_id: str, search: Search) -> Json:
    return {"type": "server_tool_use", "id": use_id, "name": "web_search", "input": {"query": search.query}}


def _search_result(use_id: str, url: str, title: str) -> Json:
    page = {"type": "web_search_result", "url": url, "title": title, "encrypted_content": seal(url), "page_age": None}
    return {"type": "web_search_tool_result", "tool_use_id": use_id, "content": [page]}


def _resumed_search(use_id: str) -> Json:
    try:
        page = json_object(bytes.fromhex(use_id.rpartition("_")[2])) or {}
        return _search_result(use_id, str(page["url"]), str(page["title"]))
    except (ValueError, KeyError):  # The search came from a `Raw` reply or from the client.
        failed = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
        return {"type": "web_search_tool_result", "tool_use_id": use_id, "content": failed}


def _citation(search: Search) -> Json:
    source = {"url": search.url, "title": search.title, "cited_text": search.cited_text}
    return {"type": "web_search_result_location", **source, "encrypted_index": seal(search.url, search.cited_text)}
