"""Turns the media in a command into content blocks, or refuses the media before anything is stored."""

import binascii
import re

from agentkernel_protocol.payloads.runs import Audio, Document, Send
from agentkernel_protocol.typed_parts import AudioBlock, Block, DocumentBlock, ImageBlock, MediaSource, VideoBlock
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.util.text_files import decode_document

_IMAGE_TYPES = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_VIDEO_TYPES = {
    "video/quicktime": re.compile(rb"....(ftypqt  |moov|mdat|wide)", re.DOTALL),
    # Photographs and sound use this container too.
    "video/mp4": re.compile(rb"....ftyp(?!hei|mif1|avif|M4A)", re.DOTALL),
    "video/webm": re.compile(rb"\x1a\x45\xdf\xa3"),
    "video/mpeg": re.compile(rb"\x00\x00\x01[\xb3\xba]"),
}
_AUDIO_ALIASES = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav"}
_TO_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")


def user_content(sent: Send, provider: ProviderConfig) -> list[Block]:
    media: list[Block] = [*image_blocks(sent.images), *map(_audio_block, sent.audio)]
    media += (_video_block(video, f"videos[{index}]") for index, video in enumerate(sent.videos))
    media += map(_document_block, sent.documents)
    has_pdf = any(block["type"] == "document" and block["source"]["media_type"] == "application/pdf" for block in media)
    for given, supported, what, setting in (
        (sent.images, provider.supports_image, "images", "supports_image"),
        (sent.audio, provider.supports_audio, "audio", "supports_audio"),
        (sent.videos, provider.supports_video, "video", "supports_video"),
        (has_pdf, provider.supports_documents, "PDFs", "supports_documents"),
    ):
        if given and not supported:
            message = (
                f"The model {provider.model!r} takes no {what} over the {provider.protocol} API; "
                f"choose one that does, or set {setting} with provider.update if it does."
            )
            raise KernelError("invalid_request", message, for_users=f"This agent takes no {what}; send text instead.")
    if sent.message.strip():
        return [{"type": "text", "text": sent.message}, *media]
    if not media:
        raise _invalid("message is empty; give some text, or media")
    return media


def image_blocks(images: list[str]) -> list[ImageBlock]:
    return [_image_block(image, f"images[{index}]") for index, image in enumerate(images)]


def _image_block(image: str, field: str) -> ImageBlock:
    data, raw = _base64(image, field)
    # Trust the bytes, not the declared type: a wrong type would make every later request of the session fail.
    media_type = next((name for name, magic in _IMAGE_TYPES.items() if magic.match(raw)), None)
    if media_type is None:
        raise _invalid(f"{field} is not a PNG, JPEG, GIF or WebP image; convert it to one of those")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _video_block(video: str, field: str) -> VideoBlock:
    data, raw = _base64(video, field)
    media_type = next((name for name, magic in _VIDEO_TYPES.items() if magic.match(raw)), None)
    if media_type is None:
        raise _invalid(f"{field} is not an MP4, QuickTime, WebM or MPEG video; convert it to one of those")
    return {"type": "video", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _audio_block(audio: Audio) -> AudioBlock:
    name = audio.format.lower().removeprefix("audio/").lstrip(".")
    if not re.fullmatch(r"[a-z0-9-]{2,12}", name):
        raise _invalid("An audio format is not valid; give a format such as wav or mp3")
    data, _ = _base64(audio.data, "audio data")
    return {"type": "audio", "source": {"data": data, "format": _AUDIO_ALIASES.get(name, name)}}


def _document_block(document: Document) -> DocumentBlock:
    data, raw = _base64(document.data, "document data")
    media_type = document.media_type.partition(";")[0].strip().lower()
    if media_type == "application/pdf":
        if b"%PDF-" not in raw[:1024]:
            raise _invalid("A document of type application/pdf is not a PDF; give its real media_type")
    elif not media_type.startswith("text/"):
        raise _invalid("A document's media_type must be application/pdf or a text/ type; convert it to one of those")
    elif (text := decode_document(raw, document.media_type)) is not None:
        data = binascii.b2a_base64(text.encode(), newline=False).decode()
    else:
        raise _invalid("A text document's encoding is unclear; send UTF-8, or add '; charset=NAME' to its media_type")
    source: MediaSource = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "document", "source": source, "name": document.name}


def _base64(given: str, field: str) -> tuple[str, bytes]:
    """Takes a data URL or base64 in any usual form, and returns standard base64 and the bytes."""
    encoded = (given.partition(",")[2] if given[:5].lower() == "data:" else given).encode()
    encoded = encoded.translate(_TO_STANDARD_BASE64, b" \t\r\n")
    if not encoded:
        raise _invalid(f"The file in {field} is empty; choose another, or leave it out")
    encoded += b"=" * (-len(encoded) % 4)
    try:
        raw = binascii.a2b_base64(encoded, strict_mode=True)
    except binascii.Error:
        raw = b""
    if not raw:
        raise _invalid(f"{field} is not base64 or a base64 data URL; send the file's bytes, since no URL is fetched")
    return encoded.decode(), raw


def _invalid(message: str) -> KernelError:
    return KernelError("invalid_request", f"{message}.")
