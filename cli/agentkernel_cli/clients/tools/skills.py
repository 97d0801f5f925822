"""Skills: an index of the SKILL.md files in a folder, and a tool that loads one as a pin."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import yaml

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.clients.tools.seeds import SKILLS_OPENING, replace_seed
from agentkernel_cli.clients.tools.serve import Target, client_of
from agentkernel_cli.clients.tools.workspace.files import Files
from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath, Refusal, resolve
from agentkernel_cli.clients.tools.workspace.serving import returning_errors
from agentkernel_cli.terminal import Notify
from agentkernel_client import KernelError, Session, Tool, ToolCall, ToolResult

_PATTERNS = ["*/" * depth + "[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]" for depth in range(4)]
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE = re.compile(r"""^(name|description): +([^\s"'|>].*)$(?!\n[ \t]+\S)""", re.MULTILINE)
_MAX_FILE = 1 << 20
_MAX_LENGTHS = {"name": 64, "description": 1024}
_CHARACTERS_PER_TOKEN = 4
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


@lru_cache(maxsize=1024)
def _read(path: Path, mcp: Path | None, _version: object) -> Skill:
    """Raises a `ValueError` that says what to fix. `_version` is only part of the cache key."""
    # Skills are often symlinked, so follow links, except to protected files.
    real = resolve(path)
    try:
        text = decode_text(Folder(real.parent, mcp).read(real.name))
    except NotText:
        raise ValueError("It is not text in a supported encoding; save it as UTF-8") from None
    if not (found := _FRONT_MATTER.match(re.sub(r"\r\n?", "\n", text))):
        raise ValueError("It must begin with name and description, between two lines of ---")
    # People write "description: Use when: ..." and "C# and F #", which YAML would refuse or cut short.
    head = _PLAIN_VALUE.sub(r"\1: >-\n  \2", found[1].replace("\xa0", " "))
    try:
        given = yaml.load(head, yaml.BaseLoader)  # This loader creates only strings, lists and dicts.
    except (yaml.YAMLError, RecursionError) as error:
        reason = getattr(error, "problem", None) or getattr(error, "reason", "it is nested too deeply")
        raise ValueError(f"Its front matter is not YAML ({reason})") from None
    fields = {"name": path.parent.name} | (given if isinstance(given, dict) else {})
    for key, max_length in _MAX_LENGTHS.items():
        if not isinstance(fields.get(key), str) or not 0 < len(fields[key].strip()) <= max_length:
            raise ValueError(f"{key} must be text of 1 to {max_length} characters")
    name, description = (" ".join(fields[key].split()) for key in _MAX_LENGTHS)
    return Skill(name, description, found[2].strip(), path.parent)


def scan(root: Path, mcp: Path | None) -> tuple[dict[str, Skill], set[str]]:
    """Returns the skills by name, and an error message for each file that was skipped."""
    skills: dict[str, Skill] = {}
    problems = set()
    for path in (path for pattern in _PATTERNS for path in sorted(root.glob(pattern))):
        try:
            if not path.is_file() or (status := path.stat()).st_size > _MAX_FILE:
                raise ValueError("It must be a file of at most 1 MiB")
            skill = _read(path, mcp, (status.st_ino, status.st_ctime_ns, status.st_size))
            if (first := skills.setdefault(skill.name, skill)) is not skill:
                raise ValueError(f"name is {skill.name!r}, as in {first.folder}; choose another")
        except ProtectedPath as refusal:
            problems.add(f"{path} is left out: {refusal.reason}; keep skills elsewhere.")
        except (Refusal, KernelError) as refusal:
            problems.add(f"{path} is left out: {refusal}")
        except (ValueError, OSError) as error:
            problems.add(f"{path} is left out: {error}.")
    return skills, problems


class Skills:
    def __init__(self, target: Target, root: Path, mcp: Path | None, notify: Notify) -> None:
        self._target = target
        self._root = Folder(root).root
        self._mcp = mcp
        self._notify = notify
        self._skills: dict[str, Skill] = {}
        self._problems: set[str] = set()
        self._index: str | None = None
        self._changing = asyncio.Lock()
        self._tool = Tool.from_function(self.load_skill, timeout_ms=600_000, idempotent=True)
        self._tool.handler = returning_errors(self._tool.handler)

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
        # After a failure `_index` is unchanged, so the next refresh tries again.
        with contextlib.suppress(KernelError):
            await self._update()

    async def _update(self) -> None:
        async with self._changing:
            try:
                self._skills, problems = await asyncio.to_thread(scan, self._root, self._mcp)
            except OSError as error:
                raise usage_error(f"{self._root} cannot be read: {error.strerror}.") from None
            for problem in sorted(problems - self._problems):
                self._notify(problem)
            self._problems = problems
            lines = [f"- {name}: {skill.description}" for name, skill in sorted(self._skills.items())]
            if (index := "\n".join(lines) or "[There are none yet.]") != self._index:
                await self._offer(index)
                self._index = index

    async def _offer(self, index: str) -> None:
        if isinstance(self._target, Session):
            await replace_seed(self._target, "world_state", SKILLS_OPENING, index)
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
            raise Refusal(" ".join([known, *sorted(self._problems)]))
        if file:
            return await asyncio.to_thread(Files(Folder(skill.folder, self._mcp)).read, file)
        session = client_of(self._target).session(call.session_id)
        # Compaction never removes a pin, so a pin that fills the context window would make the session unusable.
        if len(skill.instructions) / _CHARACTERS_PER_TOKEN > (await session.get())["window_tokens"] / 2:
            raise Refusal(f"The skill {name!r} would take over half of the context window, so it was not loaded.")
        async with self._changing:
            await replace_seed(session, "pin", f"The skill {name!r}, from ", f"{skill.folder}:\n\n{skill.instructions}")
        return f"Loaded. The instructions of {name!r} are now in your system prompt; follow them."
