"""Converts the bytes of a user's file to text, and edited text back to the file's encoding."""

import contextlib
import re

import chardet

# A short text gives the library too little to go by, so it then chooses among the most common encodings only.
_MIN_CONFIDENCE = 0.2
_COMMON = ["cp1252", "gb18030", "big5", "cp932", "euc_jp", "cp949"]
_DECLARING_TYPES = ("text/xml", "text/css", "text/x-python")
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


class NotText(ValueError):
    """The data is binary, or is not in a supported encoding."""


def is_image(data: bytes) -> bool:
    """Returns whether the data is PNG, JPEG, GIF or WebP. The kernel takes no other image format."""
    return bool(_IMAGE.match(data))


def _encoding_of(data: bytes) -> str:
    # Detection takes a millisecond for each file, which is too slow for a search. Nearly every file is UTF-8.
    with contextlib.suppress(UnicodeError):
        return "utf-8-sig" if data.decode().startswith("\ufeff") else "utf-8"
    for encodings in (None, _COMMON):
        found = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True, include_encodings=encodings)
        if found["confidence"] >= _MIN_CONFIDENCE:
            break
    return (found["encoding"] or "utf-8").lower()


def decode_text(data: bytes) -> str:
    """Raises `NotText` for binary data."""
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeError:
        raise NotText from None
    if "\0" in text:
        raise NotText
    return text


def _encoding_to_write(original: bytes, text: str) -> str:
    """Decides between the encodings that read `original` alike, since they may write `text` differently."""
    encoding = _encoding_of(original)
    if text.isascii() or (encoding.startswith("utf") and not original.isascii()):
        return encoding
    # The new text is asked, because the edit may change the declaration.
    found = chardet.detect(text.encode("ascii", "replace"), compat_names=False)
    # A <meta> tag in a program's source says nothing about that source.
    is_page = found["mime_type"] == "text/html" and text.lstrip().startswith(("<", "{%"))
    declared = found["encoding"] if is_page or found["mime_type"] in _DECLARING_TYPES else None
    if declared and declared != "ascii" and original.decode(declared, "replace") == original.decode(encoding):
        return declared
    is_like_cp1252 = not original.isascii() and original.decode("cp1252", "replace") == original.decode(encoding)
    return "cp1252" if is_like_cp1252 else encoding


def encode_like(original: bytes, text: str) -> bytes:
    """Encodes `text` with the encoding and byte-order mark of `original`. Raises `ValueError` with the reason."""
    encoding = _encoding_to_write(original, text)
    # Python's UTF-16 and UTF-32 codecs write this machine's byte order, which may not be the file's.
    has_byte_order = encoding in ("utf-16", "utf-32")
    mark = "\ufeff" if has_byte_order else ""
    for codec in (f"{encoding}-le", f"{encoding}-be") if has_byte_order else (encoding,):
        if (mark + original.decode(encoding)).encode(codec) == original:
            try:
                return (mark + text).encode(codec)
            except UnicodeEncodeError as error:
                raise ValueError(f"its encoding, {codec}, has no {error.object[error.start]!r}") from None
    # Shift-JIS has two codes for some characters, and Python writes only one of them.
    raise ValueError(f"saving it as {encoding} would change bytes outside the edit")
