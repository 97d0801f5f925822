"""Text as editors and shells save it."""

import codecs


def decoded(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 with a byte-order mark, which is what PowerShell writes."""
    return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig", errors)
