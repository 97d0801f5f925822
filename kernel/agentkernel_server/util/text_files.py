"""Turns the bytes of files and documents into text."""

import codecs
import contextlib
import re

_CHARSET = re.compile(r';\s*charset="?([a-z0-9_.:-]{1,40})')
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
# A short text gives the library too little evidence, so it then chooses among fewer encodings.
_MIN_CONFIDENCE = 0.2
_COMMON = ["cp1252", "gb18030", "big5", "cp932", "euc_jp", "cp949"]
_IN_USE = [*_COMMON, "cp874", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"]
# Python has these codecs too, and the first two take quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")


def decode_document(data: bytes, media_type: str, *, guess: bool = False) -> str | None:
    """Reads `data` in its declared charset, by default UTF-8, or else detects the encoding.

    Returns None if no encoding fits, or without `guess`, if the text is too short to tell which does.
    """
    for declared in (*_CHARSET.findall(media_type.lower())[:1], "utf-8"):
        with contextlib.suppress(ValueError, LookupError):
            if codecs.lookup(declared).name not in _NOT_CHARSETS:
                return data.decode(declared).removeprefix("\ufeff").encode(errors="replace").decode()
    text, confidence = _detect(data, None)
    if confidence >= _MIN_CONFIDENCE:
        return text
    text, _ = _detect(data, _COMMON)
    return text if guess or text == _detect(data, _IN_USE)[0] else None


def to_utf8(data: bytes) -> bytes:
    """For JSON and TOML, which must be Unicode. Other bytes are unchanged, so the parser can name the bad line."""
    text = None if data.isascii() else _detect(data, _UNICODE)[0]
    return data if text is None else text.encode()


def _detect(data: bytes, encodings: list[str] | None) -> tuple[str | None, float]:
    """Returns the text in the likeliest encoding, and the library's confidence in it."""
    import chardet  # Most kernels never need it.

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        include_encodings=encodings,
        no_match_encoding=(encodings or _COMMON)[0],
    )
    try:
        return data.decode(found["encoding"] or "utf-8"), found["confidence"]
    except (ValueError, LookupError):
        return None, found["confidence"]
