"""Reads JSON as editors allow it: in any encoding, with comments and trailing commas."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import json5

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.text import NotText, decode_text

_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')""", re.DOTALL)
_UP_TO_UNKNOWN_ESCAPE = re.compile(r"""(?:[^\\]|\\["'\\/bfnrtu])*+(?=\\)""")


def read_document(data: bytes, path: Path) -> Any:
    def without_repeats(pairs: Any) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise usage_error(f"{path}: The key {key!r} appears {count} times; keep one.")
        return dict(pairs)

    def error_at(position: int, problem: str) -> Exception:
        lines = text[:position].split("\n")
        # json5 reports how far it has read, which may be one character past the mistake.
        return usage_error(f"{path}, line {len(lines)}, near column {len(lines[-1]) + 1}: {problem}.")

    try:
        text = re.sub(r"\r\n?", "\n", decode_text(data))
    except NotText:
        raise usage_error(f"{path} is not text in a supported encoding; save it as UTF-8.") from None
    try:
        try:
            # json5 is several hundred times slower, and Claude Code's own file can have megabytes.
            return json.loads(text, object_pairs_hook=without_repeats)
        except json.JSONDecodeError:
            document, problem, position = json5.parse(text or " ", object_pairs_hook=without_repeats)
    except (RecursionError, ValueError):
        raise usage_error(f"{path} has a value too deep or too long to read; write plain JSON.") from None
    if problem:
        raise error_at(position, "This is not JSON; look for a missing comma, quote or bracket")
    # JSON5 would silently read "C:\Users" as "C:Users".
    for token in _COMMENT_OR_STRING.finditer(text):
        if token[1] and (found := _UP_TO_UNKNOWN_ESCAPE.match(token[1])):
            raise error_at(token.start() + found.end(), r"Write a backslash as \\")
    # json5 leaves an escaped emoji as two surrogates, and json joins them.
    return json.loads(json.dumps(document))
