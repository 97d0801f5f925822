"""Replaces lone surrogates in JSON text, which some languages write and UTF-8 cannot hold."""

import codecs
import re

_HIGH, _LOW = rb"[89abAB][0-9a-fA-F]{2}", rb"[c-fC-F][0-9a-fA-F]{2}"
_LONE_ESCAPED = re.compile(rb"\\u[dD](?:%b(?!\\u[dD]%b)|(?<!\\u[dD]%b\\u[dD])%b)" % (_HIGH, _LOW, _HIGH, _LOW))
_LONE_ENCODED = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")
_NEVER_IN_UTF8 = b"\xff"
# Each replacement takes about a hundred bytes of memory until the result is joined.
_MAX_REPLACEMENTS_PER_PASS = 1 << 20


def without_lone_surrogates(data: bytes) -> bytes:
    if _NEVER_IN_UTF8 in data:
        return data
    # Hide the escaped backslashes, so that every remaining backslash begins an escape.
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\\\\", _NEVER_IN_UTF8)
    for lone in (_LONE_ESCAPED, _LONE_ENCODED):
        replaced = _MAX_REPLACEMENTS_PER_PASS
        while replaced == _MAX_REPLACEMENTS_PER_PASS:
            data, replaced = lone.subn("\N{REPLACEMENT CHARACTER}".encode(), data, _MAX_REPLACEMENTS_PER_PASS)
    return data.replace(_NEVER_IN_UTF8, b"\\\\")
