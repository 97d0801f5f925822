"""The tools `read`, `write` and `edit`. Their docstrings are sent to the model."""

import io
import re
import threading
from typing import Annotated

from pydantic import Field

from agentkernel_cli.clients.text import NotText, decode_text, encode_like
from agentkernel_cli.clients.tools.workspace.folder import Folder, Refusal
from agentkernel_client import ToolResult

MAX_OUTPUT = 30_000
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_MAX_IMAGE = 3 << 20


def read_text(data: bytes, path: str) -> str:
    try:
        return decode_text(data)
    except NotText:
        raise Refusal(f"{path} is not text.") from None


def lines_of(text: str) -> list[str]:
    """Splits lines as an editor does. `str.splitlines` would also split at form feeds and similar characters."""
    return io.StringIO(text, newline="").readlines()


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
        if _IMAGE.match(data):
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

    def write(self, path: str, content: str) -> str:
        """Create or replace a file in the workspace, and any folders that it needs.

        Args:
            path: Relative to the workspace.
        """
        with self._changing:
            self._folder.write(path, content.encode())
        return f"Wrote {path}."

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
            if text.count("\r\n") == text.count("\n") > 0:
                old_text, new_text = (re.sub(r"\r?\n", "\r\n", each) for each in (old_text, new_text))
            count = text.count(old_text)
            if count == 0:
                raise Refusal(f"old_text is not in {path}; read the file, and copy the text exactly.")
            if count > 1 and not replace_all:
                raise Refusal(f"old_text is in {path} {count} times; give more of its context, or set replace_all.")
            try:
                edited = encode_like(data, text.replace(old_text, new_text))
            except ValueError as error:
                raise Refusal(f"{path} was not changed, because {error}; use write to save it as UTF-8.") from None
            self._folder.write(path, edited)
        return f"Replaced {count} in {path}."
