"""Turns the bytes of files and documents into text."""

import codecs
import contextlib
import re

_CHARSET = re.compile(r';\s*charset="?([a-z0-9_.:-]{1,40})')
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
_MULTIBYTE = ["gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"]
_CODE_PAGES = [*_MULTIBYTE, "cp874", *(f"cp{page}" for page in range(1250, 1258))]
_MIN_CONFIDENCE = 0.2
# Western is the commonest code page, so another must score this many times higher to cast doubt on it, or to win.
_DOUBT_RATIO, _WIN_RATIO = 1.5, 2
# The library cannot tell these from the Turkish letters, and the € of ISO 8859-15, that have the same bytes.
_AMBIGUOUS_WESTERN = re.compile("[ðýþÐÝÞ¤]")
# Python has these codecs too, and the first two take quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")


def decode_document(data: bytes, media_type: str) -> str | None:
    """Reads `data` in its declared charset, by default UTF-8, or else detects the encoding. None if that is unclear."""
    # UTF-16 with no byte-order mark, and ISO-2022, are valid UTF-8 too.
    default = [] if b"\0" in data[:2] or b"\x1b$B" in data else ["utf-8"]
    for declared in (*_CHARSET.findall(media_type.lower())[:1], *default):
        with contextlib.suppress(ValueError, LookupError):
            if codecs.lookup(declared).name not in _NOT_CHARSETS:
                return data.decode(declared).removeprefix("\ufeff").encode(errors="replace").decode()
    [(encoding, confidence), *_] = _detect(data, None)
    text = _decode(data, encoding)
    return text if confidence >= _MIN_CONFIDENCE else _decode_short(data, text)


def to_utf8(data: bytes) -> bytes:
    """For JSON and TOML, which must be Unicode. Other bytes are unchanged, so the parser can name the bad line."""
    text = None if data.isascii() else _decode(data, _detect(data, _UNICODE)[0][0])
    return data if text is None else text.encode()


def _decode_short(data: bytes, guess: str | None) -> str | None:
    """For a text with few words that are not ASCII, such as a table. It gives the library little evidence."""
    scores, western = _detect(data, _CODE_PAGES), _decode(data, "cp1252")
    likeliest, best = scores[0]
    western_score = next((score for each, score in scores if western and _decode(data, each) == western), 0)
    if western and best <= western_score * _DOUBT_RATIO:
        return None if _AMBIGUOUS_WESTERN.search(western) else western
    is_clear = best > western_score * _WIN_RATIO and (likeliest in _MULTIBYTE or _decode(data, likeliest) == guess)
    return _decode(data, likeliest) if is_clear else None


def _detect(data: bytes, encodings: list[str] | None) -> list[tuple[str, float]]:
    """Returns encodings with the library's confidence in each, the likeliest first."""
    import chardet  # Most kernels never need it.

    found = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
        include_encodings=encodings,
        no_match_encoding=None,
    )
    return [(each["encoding"] or "utf-8", each["confidence"]) for each in found]


def _decode(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except (ValueError, LookupError):
        return None
