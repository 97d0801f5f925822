"""The tools `read`, `write` and `edit`. Their docstrings are sent to the model."""

import codecs
import contextlib
import io
import threading
from typing import Annotated

from pydantic import Field

from agentkernel_cli.clients.text import NotText, UncertainEncoding, decode_text, encode_like, is_image
from agentkernel_cli.clients.tools.workspace.folder import Folder, Refusal
from agentkernel_cli.clients.tools.workspace.line_endings import LineEndings
from agentkernel_client import ToolResult

MAX_OUTPUT = 30_000
_MAX_IMAGE = 3 << 20
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def read_text(data: bytes, path: str) -> str:
    try:
        return decode_text(data)
    except NotText:
        raise Refusal(f"{path} is not text.") from None


def lines_of(text: str) -> list[str]:
    """Splits lines as an editor does. `str.splitlines` would also split at form feeds and similar characters."""
    return io.StringIO(text, newline="").readlines()


def _encoded(original: bytes, text: str, path: str) -> bytes:
    try:
        return encode_like(original, text)
    except UncertainEncoding as error:
        raise Refusal(
            f"{path} was not changed, because {error}. Add only ASCII, "
            "or find out the file's encoding and convert the file to UTF-8 first, as iconv does."
        ) from None
    except ValueError as error:
        raise Refusal(
            f"{path} was not changed, because {error}. Avoid that, or convert the file: use write with exact_utf8."
        ) from None


class Files:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        # The calls of one step run concurrently, and one edit must not overwrite another.
        self._changing = threading.Lock()

    def read(
        self, path: str, offset: Annotated[int, Field(ge=1)] = 1, limit: Annotated[int, Field(ge=1)] = 2000
    ) -> str | ToolResult:
        """Read a text file or an image in the workspace.

        Args:
            path: Relative to the workspace.
            offset: The first line.
            limit: The most lines.
        """
        data = self._folder.read(path)
        if is_image(data):
            if len(data) > _MAX_IMAGE:
                raise Refusal(f"{path} is an image of over {_MAX_IMAGE >> 20} MiB; make a smaller copy.")
            return ToolResult(f"The image {path}.", images=[data])
        lines = lines_of(read_text(data, path))
        if not lines:
            return "[The file is empty.]"
        if offset > len(lines):
            raise Refusal(f"{path} has only {len(lines)} lines.")
        text, last = lines[offset - 1], offset
        if len(text) > MAX_OUTPUT:
            text = f"{text[:MAX_OUTPUT]}\n[The rest of this line is left out.]\n"
        while last < min(len(lines), offset - 1 + limit) and len(text) + len(lines[last]) <= MAX_OUTPUT:
            text, last = text + lines[last], last + 1
        if last < len(lines):
            text += f"[Lines {offset} to {last} of {len(lines)}; go on with offset {last + 1}.]"
        return text

    def write(self, path: str, content: str, exact_utf8: bool = False) -> str:
        """Create or replace a file in the workspace, and any folders that it needs.

        Args:
            path: Relative to the workspace.
            exact_utf8: Do not keep the encoding and line endings of the file that is replaced.
        """
        with self._changing:
            if exact_utf8 or (earlier := self._text_file(path)) is None:
                data = content.encode()
            else:
                original, text = earlier
                if original.startswith(_BYTE_ORDER_MARKS):
                    content = content.removeprefix("\ufeff")
                data = _encoded(original, LineEndings(text).keep(text, content), path)
            self._folder.write(path, data)
        return f"Wrote {path}." if data == content.encode() else f"Wrote {path}, in its own encoding and line endings."

    def _text_file(self, path: str) -> tuple[bytes, str] | None:
        """Returns a file's bytes and text. If the path cannot be used at all, the write will say why."""
        with contextlib.suppress(OSError, Refusal, NotText):
            data = self._folder.read(path)
            return data, decode_text(data)
        return None

    def edit(
        self, path: str, old_text: Annotated[str, Field(min_length=1)], new_text: str, replace_all: bool = False
    ) -> str:
        """Replace exact text in a file of the workspace.

        Args:
            path: Relative to the workspace.
            old_text: It must occur once, unless replace_all is true.
        """
        with self._changing:
            data = self._folder.read(path)
            text = read_text(data, path)
            endings = LineEndings(text)
            pattern = endings.pattern(old_text)
            edited, count = pattern.subn(lambda found: endings.keep(found[0], new_text), text)
            if (first := pattern.search(text)) is None:
                raise Refusal(f"old_text is not in {path}; read the file, and copy the text exactly.")
            if count > 1 and not replace_all:
                raise Refusal(f"old_text is in {path} {count} times; give more of its context, or set replace_all.")
            if not replace_all and pattern.search(text, first.start() + 1):
                raise Refusal(f"old_text is in {path} at places that overlap; give more of its context.")
            if edited == text and old_text != new_text:
                raise Refusal(f"{path} was not changed, because edit keeps line endings; use write with exact_utf8.")
            self._folder.write(path, _encoded(data, edited, path))
        return f"Replaced {count} in {path}."
