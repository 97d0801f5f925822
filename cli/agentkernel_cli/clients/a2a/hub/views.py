"""Entries and their parts, as the page gets them. A file's bytes are left out, and fetched separately."""

import json
import mimetypes
import re
import zlib
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from a2a.types import Part
from google.protobuf.json_format import MessageToDict

from agentkernel_cli.clients.a2a.hub.entries import Entry
from agentkernel_cli.clients.a2a.parts import with_integers

MAX_EXACT_INTEGER = 2**53 - 1
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)
# Paths, control characters, and the marks that reverse text to disguise an extension.
_UNSAFE_IN_NAME = re.compile(r"[/\\\x00-\x1f\x7f\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_MAX_NAME_LENGTH = 200
_MAX_SEARCH_LENGTH = 1_000_000


def parts_of(entry: Entry) -> list[Part]:
    task = entry.task
    return [*entry.message.parts, *(part for each in task.artifacts for part in each.parts), *task.status.message.parts]


def files_of(entry: Entry) -> list[Part]:
    return [part for part in parts_of(entry) if part.HasField("raw")]


def search_text(entry: Entry) -> str:
    views = [_part_view(part) for part in parts_of(entry) if not part.HasField("text")]
    others = [view.get("text") or view["name"] for view in views]
    text = "".join(part.text for part in parts_of(entry))
    return "\n".join([f"@{entry.agent_name}", entry.task.id, text, *others])[:_MAX_SEARCH_LENGTH]


def entry_view(entry: Entry) -> dict[str, Any]:
    parts = [_written_part_view(part) for part in entry.message.parts]
    for artifact in entry.task.artifacts:
        content = _parts_view(artifact.parts)
        if content and artifact.name not in ("", "answer", content[0].get("name")):
            parts.append({"kind": "title", "text": artifact.name})
        parts += content
    status = _parts_view(entry.task.status.message.parts)
    if (approval_id := _approval_id(entry)) and status[0]["kind"] == "text":
        # Only the text has the exact input. Markdown would drop some of its characters, and the data rounds numbers.
        status = [status[0] | {"kind": "plain"}]
    for index, file in enumerate(each for each in parts + status if each["kind"] == "file"):
        file["index"] = index
    names = ("id", "revision", "created_at", "answers", "agent_id", "agent_name", "state", "problem")
    fields = {name: getattr(entry, name) for name in (*names, "is_open", "is_waiting", "can_resend")}
    return fields | {"task_id": entry.task.id, "parts": parts, "status": status, "approval_id": approval_id}


def _written_part_view(part: Part) -> dict[str, Any]:
    fields = part.data.struct_value.fields
    if {"approval_id", "approve"} <= set(fields) <= {"approval_id", "approve", "reason"}:
        reason = fields["reason"].string_value if "reason" in fields else ""
        return {
            "kind": "plain",
            "text": f"{'Approved' if fields['approve'].bool_value else 'Denied'}. {reason}".strip(),
        }
    return {"kind": "plain", "text": part.text} if part.HasField("text") else _part_view(part)


def _approval_id(entry: Entry) -> str:
    """Set if an AgentKernel gateway asks for an approval."""
    for part in entry.task.status.message.parts:
        if "approval_id" in (fields := part.data.struct_value.fields):
            return str(fields["approval_id"].string_value)
    return ""


def _parts_view(parts: Iterable[Part]) -> list[dict[str, Any]]:
    """Joins neighbouring text parts, since a stream may split the text anywhere."""
    views: list[dict[str, Any]] = []
    for is_text, group in groupby(parts, lambda part: part.WhichOneof("content") in ("text", None)):
        run = list(group)
        if not is_text:
            views += map(_part_view, run)
        elif text := "".join(part.text for part in run):
            is_prose = _media_type(run[0]) in ("", "text/plain", "text/markdown")
            views.append({"kind": "text" if is_prose else "plain", "text": text})
    return views


def _part_view(part: Part) -> dict[str, Any]:
    name = _UNSAFE_IN_NAME.sub("_", part.filename)[-_MAX_NAME_LENGTH:]
    if part.HasField("data"):
        return _data_view(part)
    if not part.HasField("raw"):
        return {"kind": "link", "name": name, "url": part.url}
    media_type, raw = _media_type(part) or "application/octet-stream", part.raw
    name = name or "file" + (mimetypes.guess_extension(media_type) or "")
    return {"kind": "file", "name": name, "type": media_type, "size": len(raw), "checksum": zlib.crc32(raw)}


def _media_type(part: Part) -> str:
    given = part.media_type.partition(";")[0].strip().lower()
    if _MEDIA_TYPE.fullmatch(given) and given != "application/octet-stream":
        return str(given)
    extension = "." + part.filename.rpartition(".")[2].lower()
    return "text/markdown" if extension == ".md" else mimetypes.types_map.get(extension, "")


def _data_view(part: Part) -> dict[str, Any]:
    try:
        data = with_integers(MessageToDict(part.data))
    except ValueError:
        return {"kind": "plain", "text": "The data cannot be shown: it has a number that JSON does not allow."}
    text = json.dumps(data, ensure_ascii=False, indent=2)
    return {"kind": "data", "text": text, "may_be_rounded": _has_large_number(data)}


def _has_large_number(data: object) -> bool:
    if isinstance(data, dict | list):
        return any(map(_has_large_number, data.values() if isinstance(data, dict) else data))
    return isinstance(data, int | float) and abs(data) > MAX_EXACT_INTEGER
