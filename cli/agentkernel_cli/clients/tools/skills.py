"""Skills: an index of the SKILL.md files in a folder, and a tool that loads one as a pin."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import yaml

from agentkernel_cli.clients.connection import unusable
from agentkernel_cli.clients.decoding import decoded
from agentkernel_cli.clients.tools.seeds import SKILLS_OPENING, keep_seed
from agentkernel_cli.clients.tools.serve import Target, client_of
from agentkernel_cli.clients.tools.workspace.files import Files
from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath, Refusal, resolve
from agentkernel_cli.clients.tools.workspace.serving import answering
from agentkernel_cli.terminal import Note
from agentkernel_client import KernelError, Session, Tool, ToolCall, ToolResult

_PLACES = ["*/" * depth + "[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]" for depth in range(4)]
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE = re.compile(r"""^(name|description): +([^\s"'|>].*)$(?!\n[ \t]+\S)""", re.MULTILINE)
_MAX_FILE = 1 << 20
_LONGEST = {"name": 64, "description": 1024}
_CHARACTERS_A_TOKEN = 4
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


@lru_cache(maxsize=1024)
def _read(path: Path, mcp: Path | None, _version: object) -> Skill:
    """Raises a `ValueError` that says what to mend."""
    # People link skills into place, so a link is followed, but not to what is protected.
    real = resolve(path)
    try:
        text = decoded(Folder(real.parent, mcp).read(real.name))
    except UnicodeDecodeError as error:
        raise ValueError(f"It is not UTF-8 text (at byte {error.start}); save it as that") from None
    if not (found := _FRONT_MATTER.match(re.sub(r"\r\n?", "\n", text))):
        raise ValueError("It must begin with name and description, between two lines of ---")
    # People write "description: Use when: ..." and "C# and F #", which YAML would refuse or cut short.
    head = _PLAIN_VALUE.sub(r"\1: >-\n  \2", found[1].replace("\xa0", " "))
    try:
        given = yaml.load(head, yaml.BaseLoader)  # This loader makes nothing but text, lists and dicts.
    except (yaml.YAMLError, RecursionError) as error:
        reason = getattr(error, "problem", None) or getattr(error, "reason", "it is nested too deeply")
        raise ValueError(f"Its front matter is not YAML ({reason})") from None
    fields = {"name": path.parent.name} | (given if isinstance(given, dict) else {})
    for key, longest in _LONGEST.items():
        if not isinstance(fields.get(key), str) or not 0 < len(fields[key].strip()) <= longest:
            raise ValueError(f"{key} must be text of 1 to {longest} characters")
    name, description = (" ".join(fields[key].split()) for key in _LONGEST)
    return Skill(name, description, found[2].strip(), path.parent)


def scan(root: Path, mcp: Path | None) -> tuple[dict[str, Skill], set[str]]:
    """The skills by name, and a sentence for each file that is left out."""
    skills: dict[str, Skill] = {}
    faults = set()
    for path in (path for place in _PLACES for path in sorted(root.glob(place))):
        try:
            if not path.is_file() or (status := path.stat()).st_size > _MAX_FILE:
                raise ValueError("It must be a file of at most 1 MiB")
            skill = _read(path, mcp, (status.st_ino, status.st_ctime_ns, status.st_size))
            if (first := skills.setdefault(skill.name, skill)) is not skill:
                raise ValueError(f"name is {skill.name!r}, as in {first.folder}; choose another")
        except ProtectedPath as refusal:
            faults.add(f"{path} is left out: {refusal.reason}; keep skills elsewhere.")
        except (Refusal, KernelError) as refusal:
            faults.add(f"{path} is left out: {refusal}")
        except (ValueError, OSError) as error:
            faults.add(f"{path} is left out: {error}.")
    return skills, faults


class Skills:
    def __init__(self, target: Target, root: Path, mcp: Path | None, note: Note) -> None:
        self._target = target
        self._root = Folder(root).root
        self._mcp = mcp
        self._note = note
        self._skills: dict[str, Skill] = {}
        self._faults: set[str] = set()
        self._index: str | None = None
        self._changing = asyncio.Lock()
        self._tool = Tool.from_function(self.load_skill, timeout_ms=600_000, idempotent=True)
        self._tool.handler = answering(self._tool.handler)

    @contextlib.asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        await self._update()
        if isinstance(self._target, Session):
            await self._target.register(self._tool)
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watching.cancel()
            await asyncio.wait([watching])

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        # The index stays marked as old, so the next refresh tries again.
        with contextlib.suppress(KernelError):
            await self._update()

    async def _update(self) -> None:
        async with self._changing:
            try:
                self._skills, faults = await asyncio.to_thread(scan, self._root, self._mcp)
            except OSError as error:
                raise unusable(f"{self._root} cannot be read: {error.strerror}.") from None
            for fault in sorted(faults - self._faults):
                self._note(fault)
            self._faults = faults
            lines = [f"- {name}: {skill.description}" for name, skill in sorted(self._skills.items())]
            if (index := "\n".join(lines) or "[There are none yet.]") != self._index:
                await self._offer(index)
                self._index = index

    async def _offer(self, index: str) -> None:
        if isinstance(self._target, Session):
            await keep_seed(self._target, "world_state", SKILLS_OPENING, index)
        else:
            tool = self._tool
            description = f"{tool.description}\n\n{SKILLS_OPENING}{index}"
            await self._target.register(
                Tool(tool.name, tool.handler, description=description, schema=tool.schema, **tool.options)
            )

    async def load_skill(self, name: str, call: ToolCall, file: str = "") -> str | ToolResult:
        """Load a skill's instructions. They then stay in your context.

        Args:
            name: As in the list of skills.
            file: Instead, read this file that the skill's instructions mention.
        """
        await self.refresh()
        if (skill := self._skills.get(name)) is None:
            known = f"There is no skill named {name!r}. There are: {', '.join(sorted(self._skills)) or 'none'}."
            raise Refusal(" ".join([known, *sorted(self._faults)]))
        if file:
            return await asyncio.to_thread(Files(Folder(skill.folder, self._mcp)).read, file)
        session = client_of(self._target).session(call.session_id)
        # No compaction removes a pin, so one that fills the window would end the session.
        if len(skill.instructions) / _CHARACTERS_A_TOKEN > (await session.get())["window_tokens"] / 2:
            raise Refusal(f"The skill {name!r} would take over half of the context window, so it was not loaded.")
        async with self._changing:
            await keep_seed(session, "pin", f"The skill {name!r}, from ", f"{skill.folder}:\n\n{skill.instructions}")
        return f"Loaded. The instructions of {name!r} are now in your system prompt; follow them."
