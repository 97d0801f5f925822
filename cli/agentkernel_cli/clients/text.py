"""Converts the bytes of a user's file to text, and edited text back to the file's encoding."""

from charset_normalizer import CharsetMatch, from_bytes

# Unicode, GBK, Shift-JIS and Windows Western. With more candidates the library misreads more short files: GBK as
# Korean, French as Baltic, and UTF-8 symbols as Cyrillic.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "cp932", "cp1252"]
# Python's UTF-16 and UTF-32 codecs write this machine's byte order, which may not be the file's.
_CODECS_FOR_WRITING = {"ascii": ["utf_8"], "utf_16": ["utf_16_le", "utf_16_be"], "utf_32": ["utf_32_le", "utf_32_be"]}


class NotText(ValueError):
    """The data is binary, or is not in a supported encoding."""


def _detect(data: bytes) -> CharsetMatch:
    # A declaration such as `charset=gbk` is ignored, since it often remains after a file is converted to UTF-8.
    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise NotText
    return match


def decode_text(data: bytes) -> str:
    """Raises `NotText` for binary data."""
    return str(_detect(data))


def encode_like(original: bytes, text: str) -> bytes:
    """Encodes `text` with the encoding and byte-order mark of `original`. Raises `ValueError` with the reason."""
    match = _detect(original)
    mark = "\ufeff" if match.bom else ""
    for codec in _CODECS_FOR_WRITING.get(match.encoding, [match.encoding]):
        if (mark + str(match)).encode(codec) == original:
            try:
                return (mark + text).encode(codec)
            except UnicodeEncodeError as error:
                raise ValueError(f"its encoding, {codec}, has no {error.object[error.start]!r}") from None
    # Shift-JIS has two codes for some characters, and Python writes only one of them.
    raise ValueError(f"saving it as {match.encoding} would change bytes outside the edit")
