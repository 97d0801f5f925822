"""Converts the bytes of a user's file to text, and edited text back to the file's encoding."""

import contextlib

import chardet

# A short text gives the library too little to go by, so it then chooses among the most common encodings only.
_MIN_CONFIDENCE = 0.2
_COMMON = ["cp1252", "gb18030", "big5", "cp932", "euc_jp", "cp949"]


class NotText(ValueError):
    """The data is binary, or is not in a supported encoding."""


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


def encode_like(original: bytes, text: str) -> bytes:
    """Encodes `text` with the encoding and byte-order mark of `original`. Raises `ValueError` with the reason."""
    encoding = _encoding_of(original)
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
