"""Reading text files as editors save them."""

import codecs
from pathlib import Path

from agentkernel_server.errors import SetupError


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, with any line ends made LF."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SetupError(f"Cannot read {path} ({error.strerror}); check the path and its permissions.") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {line} is not UTF-8; save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
