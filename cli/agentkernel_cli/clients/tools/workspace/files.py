"""The tools `read`, `write` and `edit`. Their docstrings are what the model is told."""

import codecs
import io
import re
import threading
from typing import Annotated

from pydantic import Field

from agentkernel_cli.clients.decoding import decoded
from agentkernel_cli.clients.tools.workspace.folder import Folder, Refusal
from agentkernel_client import ToolResult

MAX_OUTPUT = 30_000
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_MAX_IMAGE = 3 << 20


def text_of(data: bytes, path: str) -> str:
    is_utf32 = data.startswith(codecs.BOM_UTF32_LE)  # That mark begins with UTF-16's.
    text = data.decode("utf-32", "replace") if is_utf32 else decoded(data, "replace")
    if "\0" in text:
        raise Refusal(f"{path} is not text.")
    return text


def lines_of(text: str) -> list[str]:
    """As an editor counts them: `splitlines` also breaks at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


class Files:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        # A step's calls run at once, and two edits of one file must both count.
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
        lines = lines_of(text_of(data, path))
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
        old, new = old_text.encode(), new_text.encode()
        with self._changing:
            # As bytes, so that all else stays as it is, whatever its encoding.
            data = self._folder.read(path)
            if b"\0" in data:
                raise Refusal(f"{path} is not UTF-8 text; convert it first.")
            if data.count(b"\r\n") == data.count(b"\n") > 0:
                old, new = (re.sub(rb"\r?\n", b"\r\n", each) for each in (old, new))
            count = data.count(old)
            if count == 0:
                raise Refusal(f"old_text is not in {path}; read the file, and copy the text exactly.")
            if count > 1 and not replace_all:
                raise Refusal(f"old_text is in {path} {count} times; give more of its context, or set replace_all.")
            self._folder.write(path, data.replace(old, new))
        return f"Replaced {count} in {path}."
