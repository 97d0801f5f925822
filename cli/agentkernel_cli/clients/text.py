"""Converts the bytes of a user's file to text, and edited text back to the file's encoding."""

import contextlib
import re
from collections import Counter

import chardet

# A short text gives the library too little to go by, so it then chooses among the most common encodings only.
_MIN_CONFIDENCE = 0.2
_COMMON = ["cp1252", "gb18030", "big5", "cp932", "euc_jp", "cp949"]
# Below this, the library's first choice is noise, and counts neither for nor against an encoding.
_NOISE = 0.1
_DECLARING_TYPES = ("text/xml", "text/css", "text/x-python")
_ISO_2022 = re.compile(rb"\x1b\$[@AB()]")
# Signs that text which was read as cp1252 is in another encoding: a character that is rare in Western text, a symbol
# where a letter belongs, or a long run of accented letters. These stand for ISO 8859-15's €, Polish ł, Cyrillic, etc.
_NOT_WESTERN = re.compile(
    r"[¤¦¨¯¸ŠšŽžŸƒˆ˜‡ðýþÐÝÞ]|õ(?!e)|[¼½][a-z]|[a-z][‚¹¿¡]|[a-z][„”†‰‹›•™¢£¥§©ª«¬®°±²³¶º»¾×÷][a-z]|(?![äöüßÄÖÜ]+\b)[À-ÿ]{4}"
)
# A few words in these languages often read as Western text, since cp1250 and cp1252 share á, é, ö and more.
_CENTRAL_EUROPEAN = ("cs", "hr", "hu", "pl", "ro", "sk", "sl")
# With fewer bytes above ASCII, nothing shows that a text is Western: Czech "počet" reads as "poèet".
_MIN_WESTERN_BYTES = 8
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


class NotText(ValueError):
    """The data is binary, or is not in a supported encoding."""


class UncertainEncoding(ValueError):
    """The file's encoding is a guess, and the bytes of the new text depend on it."""


def is_image(data: bytes) -> bool:
    """Returns whether the data is PNG, JPEG, GIF or WebP. The kernel takes no other image format."""
    return bool(_IMAGE.match(data))


def _detect(data: bytes, encodings: list[str] | None = None) -> tuple[str, float]:
    """Returns the likeliest encoding, and the library's confidence in it."""
    found = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True, include_encodings=encodings)
    return (found["encoding"] or "utf-8").lower(), found["confidence"]


def _encoding_of(data: bytes) -> str:
    # Detection takes a millisecond for each file, which is too slow for a search. Nearly every file is UTF-8.
    if not (data.isascii() and _ISO_2022.search(data)):
        with contextlib.suppress(UnicodeError):
            return "utf-8-sig" if data.decode().startswith("\ufeff") else "utf-8"
    likeliest, confidence = _detect(data)
    if confidence < _MIN_CONFIDENCE:
        common, _ = _detect(data, _COMMON)
        with contextlib.suppress(UnicodeError):
            data.decode(common)
            return common
    return likeliest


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
    if encoding.startswith("utf"):
        return encoding
    if original.decode("cp1252", "replace") == original.decode(encoding):
        encoding = "cp1252"
    if doubtful := _doubtful_characters(original, text, encoding):
        raise UncertainEncoding(f"its encoding can only be guessed, so {doubtful[0]!r} might get the wrong bytes")
    return encoding


def _doubtful_characters(original: bytes, text: str, encoding: str) -> list[str]:
    """Returns the characters that `text` adds, and whose bytes would be wrong if `encoding` is a wrong guess."""
    before = original.decode(encoding)
    as_utf8 = Counter(each == "\ufffd" for each in original.decode(errors="replace") if not each.isascii())
    if as_utf8[False] >= as_utf8[True] > 0:
        # This may be UTF-8 with stray bytes, where even the characters that the file seems to have are misread.
        return [each for each in Counter(text) - Counter(before) if not each.isascii()]
    added = sorted(each for each in set(text) - set(before) if not each.isascii())
    likeliest, confidence = _detect(original)
    if confidence >= _NOISE and original.decode(likeliest, "replace") != before:
        return added
    if encoding == "cp1252":
        if _NOT_WESTERN.search(before) or sum(byte > 127 for byte in original) < _MIN_WESTERN_BYTES:
            return added
        if chardet.detect(original)["language"] in _CENTRAL_EUROPEAN:
            return [each for each in added if each.encode("cp1250", "replace") != each.encode(encoding, "replace")]
        return []
    if confidence < _NOISE:
        return added
    candidates = chardet.detect_all(original, ignore_threshold=True, compat_names=False)
    alike = [name for each in candidates if (name := each["encoding"]) and original.decode(name, "replace") == before]
    return [each for each in added if len({each.encode(name, "replace") for name in (encoding, *alike)}) > 1]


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
