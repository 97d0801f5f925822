"""Converts A2A parts to the kernel's text and media."""

import base64
import json
import mimetypes
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

from a2a.types import Part
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict

from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_client.types import Audio, Document

# Not all of video/*: TypeScript source is often labelled video/mp2t.
_VIDEO_TYPES = ("video/mp4", "video/quicktime", "video/webm", "video/mpeg")
INPUT_MODES = ["text/plain", "application/json", "application/pdf", "image/*", "audio/*", *_VIDEO_TYPES]


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    audio: list[Audio] = field(default_factory=list)
    videos: list[str] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts)


def data_as_text(part: Part) -> str:
    return json.dumps(with_integers(MessageToDict(part.data)), ensure_ascii=False)


def with_integers(data: object) -> Any:
    """Protobuf turns every number into a float. Restore integers, or a model would look up order 17 as 17.0."""
    return json.loads(json.dumps(data, sort_keys=True), parse_float=_number)


def _number(text: str) -> float:
    return int(text[:-2]) if text.endswith(".0") else float(text)


def content_of(parts: Iterable[Part]) -> Content:
    content = Content()
    for part in parts:
        match part.WhichOneof("content"):
            case "text":
                content.texts.append(part.text)
            case "data":
                content.texts.append(data_as_text(part))
            case "raw":
                _add_file(content, part.raw, part.media_type, part.filename)
            case "url":
                _add_url(content, part)
            case _:
                raise InvalidParamsError("A part is empty; give it text, data, raw or url.")
    return content


def _add_url(content: Content, part: Part) -> None:
    scheme, _, rest = part.url.strip().partition(":")
    if scheme.lower() in ("http", "https"):
        content.texts.append(f"{part.filename or 'A file'} is at {part.url}")
    elif scheme.lower() == "data":
        header, _, body = rest.partition(",")
        data = unquote_to_bytes(body)
        try:
            data = base64.b64decode(data + b"==") if header.lower().endswith(";base64") else data
        except ValueError:
            raise InvalidParamsError("A data: URL is not base64; encode the file again.") from None
        _add_file(content, data, header.partition(";")[0] or part.media_type, part.filename)
    else:
        raise ContentTypeNotSupportedError("A file's URL must be http, https or data; send the file's bytes instead.")


def _add_file(content: Content, data: bytes, media_type: str, name: str) -> None:
    media_type = media_type.partition(";")[0].strip().lower()
    if media_type in ("", "application/octet-stream"):
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    encoded = base64.b64encode(data).decode()
    if media_type.startswith("image/") and media_type != "image/svg+xml":
        content.images.append(encoded)
    elif media_type.startswith("audio/"):
        content.audio.append({"data": encoded, "format": media_type})
    elif media_type in _VIDEO_TYPES:
        content.videos.append(encoded)
    elif media_type == "application/pdf":
        content.documents.append({"data": encoded, "media_type": media_type, "name": name or "document"})
    else:
        try:
            content.texts.append(f"{name or 'A file'} holds:\n{decode_text(data)}")
        except NotText:
            accepted = "UTF-8 text, an image, audio, a PDF, or an MP4, QuickTime, WebM or MPEG video"
            problem = f"A file of type {media_type[:80]} cannot be read; send {accepted}."
            raise ContentTypeNotSupportedError(problem) from None
