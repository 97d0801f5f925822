"""Turns what the user wrote in the page into an A2A message."""

import json
from decimal import Decimal
from typing import Annotated, NoReturn

from a2a.types import Message, Part, Role
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from pydantic import Base64Bytes, BaseModel, Field

from agentkernel_cli.clients.a2a.hub.entries import Entry
from agentkernel_cli.clients.a2a.hub.views import MAX_EXACT_INTEGER
from agentkernel_cli.clients.connection import usage_error

_MAX_MIB = 20
_MAX_TITLE_LENGTH = 80
EntryId = Annotated[int, Field(gt=0, le=MAX_EXACT_INTEGER)]


class File(BaseModel, extra="forbid"):
    name: str
    type: str = ""
    data: Base64Bytes


class Draft(BaseModel, extra="forbid"):
    conversation: str = ""
    """Empty for a new conversation."""
    to: list[str] = []
    reply_to: EntryId | None = None
    text: str = ""
    data: str = ""
    """JSON, as it was typed, so that no number has been rounded yet."""
    files: list[File] = []
    forward: Annotated[list[EntryId], Field(max_length=20)] = []


def message_of(draft: Draft, forwarded: list[Entry]) -> Message:
    message = Message(role=Role.ROLE_USER, parts=[Part(text=draft.text.strip())] if draft.text.strip() else [])
    if draft.data.strip():
        message.parts.append(_data_part(draft.data))
    message.parts.extend(Part(raw=each.data, filename=each.name, media_type=each.type) for each in draft.files)
    for entry in forwarded:
        message.parts.extend(_quoted(entry))
    if not message.parts:
        raise usage_error("The message is empty; write some text, or attach a file or data.")
    if message.ByteSize() > _MAX_MIB * 2**20:
        raise usage_error(f"The message is over {_MAX_MIB} MiB; attach or forward less.")
    return message


def title_of(message: Message) -> str:
    first = message.parts[0]
    title = " ".join((first.text or first.filename or "Data").split())
    return title if len(title) <= _MAX_TITLE_LENGTH else title[:_MAX_TITLE_LENGTH] + "…"


def _quoted(entry: Entry) -> list[Part]:
    sections = [*(each.parts for each in entry.task.artifacts), entry.task.status.message.parts]
    texts = [text for parts in sections if (text := "".join(part.text for part in parts))]
    others = [part for parts in sections for part in parts if part.WhichOneof("content") not in ("text", None)]
    return [Part(text="\n\n".join([f"Forwarded from the agent {entry.agent_name}:", *texts])), *others]


def _data_part(text: str) -> Part:
    try:
        data = json.loads(text, parse_int=_exact_integer, parse_float=_exact_decimal, parse_constant=_not_json)
        part = ParseDict({"data": data}, Part())
        # The stored form allows less nesting than the parser does.
        return Message.FromString(Message(parts=[part]).SerializeToString()).parts[0]
    except (RecursionError, DecodeError, ParseError):
        raise usage_error("The data is nested too deeply, or has an invalid string; attach it as a file.") from None
    except ValueError as error:
        raise usage_error(f"The data is not JSON: {error}.") from None


def _exact_integer(text: str) -> int:
    return int(text) if abs(Decimal(text)) <= MAX_EXACT_INTEGER else _would_round(text)


def _exact_decimal(text: str) -> float:
    try:
        return float(text) if Decimal(repr(float(text))) == Decimal(text) else _would_round(text)
    except ArithmeticError:
        _would_round(text)


def _would_round(text: str) -> NoReturn:
    raise usage_error(f"A2A data holds numbers as floats, which may round {text[:40]}; put it in quotes, or in a file.")


def _not_json(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a JSON number")
