"""Reads a page's code blocks, and runs its commands as a reader would."""

import asyncio
import contextlib
import os
import re
import signal
import sys
from pathlib import Path

from codegen import ROOT
from tests.harness import clean_environment


class Page:
    def __init__(self, name):
        self.text = (ROOT / f"docs/{name}.md").read_text()

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    def commands(self):
        """Returns each command of the `console` blocks, with the output that the page shows."""
        return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(self.blocks("console")), re.MULTILINE)


def replaced(text, old, new):
    assert old in text, f"the page should hold {old!r}"
    return text.replace(old, new)


def save_tutorial(folder):
    """Writes the files that the reader has at the end of the tutorial."""
    page = Page("tutorial")
    tools, ask, refund, web = page.blocks("python")
    [agents] = page.blocks("toml")
    for name, text in {"agents.toml": agents, "tools.py": tools + refund, "ask.py": ask, "web.py": web}.items():
        (folder / name).write_text(text)


class Terminal:
    """A shell in `folder`, with the project's virtual environment active."""

    def __init__(self, folder, **variables):
        self.folder = folder
        self.environment = clean_environment(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}", **variables)

    @contextlib.asynccontextmanager
    async def start(self, command, **options):
        """Yields the process, whose stdout includes stderr. Kills it and its children at the end."""
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        options |= {"stderr": asyncio.subprocess.STDOUT, "cwd": self.folder, "env": self.environment}
        process = await asyncio.create_subprocess_exec("bash", "-ec", command, process_group=0, **pipes, **options)
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()

    async def run(self, command, *, typing=(), status=0):
        """Returns what the screen shows. Types each line of `typing` after a prompt that ends in `? `."""
        async with self.start(command) as process:
            screen = b""
            for line in typing:
                screen += await process.stdout.readuntil(b"? ") + f"{line}\n".encode()
                process.stdin.write(f"{line}\n".encode())
            screen += (await process.communicate(b""))[0]
        assert process.returncode == status, screen.decode()
        return screen.decode()
