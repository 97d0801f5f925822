"""Skills: an index of the SKILL.md files in a folder, and a tool that loads one as a pin."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.clients.tools.front_matter import is_kept_from_model, read_front_matter
from agentkernel_cli.clients.tools.seeds import SKILLS_OPENING, drop_seeds, replace_seed
from agentkernel_cli.clients.tools.serve import Target, client_of
from agentkernel_cli.clients.tools.workspace.files import Files
from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath, Refusal, resolve
from agentkernel_cli.clients.tools.workspace.protected import GUARDED_SKILL
from agentkernel_cli.clients.tools.workspace.serving import returning_errors
from agentkernel_cli.terminal import Notify
from agentkernel_client import KernelError, Session, Tool, ToolCall, ToolResult

_PATTERNS = ["*/" * depth + "[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]" for depth in range(4)]
_CODEX_GUARD = re.compile(r"""^[^#]*allow_implicit_invocation["']?\s*:\s*["']?(false|no|off)""", re.IGNORECASE)
_PIN_OPENING = "The skill "
_MAX_FILE = 1 << 20
_MAX_NAME = 64
_MAX_DESCRIPTION = 1024
_CHARACTERS_PER_TOKEN = 4
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


@dataclass
class Scan:
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: set[str] = field(default_factory=set)
    """An error message for each file that was skipped."""
    guarded: set[Path] = field(default_factory=set)
    """The folders of the skills that are kept from the model. Not even their names may reach it."""


def _text_of(path: Path, mcp: Path | None) -> str:
    # Skills are often symlinked, so follow links, except to protected files.
    real = resolve(path)
    try:
        return decode_text(Folder(real.parent, mcp).read(real.name))
    except NotText:
        raise ValueError(f"{path.name} is not text in a supported encoding; save it as UTF-8") from None


@lru_cache(maxsize=1024)
def _read(path: Path, mcp: Path | None, _version: object) -> Skill | None:
    """Returns `None` for a skill that is kept from the model. Raises a `ValueError` that says what to fix.

    `_version` is only part of the cache key.
    """
    try:
        text = _text_of(path, mcp)
    except ProtectedPath as refusal:
        if refusal.kind == GUARDED_SKILL:
            return None
        raise
    # The target of a link may have another name, and is then not protected.
    if is_kept_from_model(text):
        return None
    fields, body = read_front_matter(text, "name", "description")
    if len(name := fields.get("name") or path.parent.name) > _MAX_NAME:
        raise ValueError(f"name must be text of 1 to {_MAX_NAME} characters")
    if not (description := fields.get("description") or " ".join(body.partition("\n\n")[0].split())):
        raise ValueError("description must be text that says when to use the skill")
    if len(description) > _MAX_DESCRIPTION:
        description = f"{description[: _MAX_DESCRIPTION - 1]}…"
    return Skill(name, description, body, path.parent)


def _has_codex_guard(folder: Path, mcp: Path | None) -> bool:
    path = folder / "agents/openai.yaml"
    return path.is_file() and any(map(_CODEX_GUARD.match, _text_of(path, mcp).splitlines()))


def scan(root: Path, mcp: Path | None) -> Scan:
    found = Scan()
    for path in (path for pattern in _PATTERNS for path in sorted(root.glob(pattern))):
        try:
            if not path.is_file() or (status := path.stat()).st_size > _MAX_FILE:
                raise ValueError("It must be a file of at most 1 MiB")
            version = (status.st_ino, status.st_ctime_ns, status.st_size)
            if _has_codex_guard(path.parent, mcp) or (skill := _read(path, mcp, version)) is None:
                found.guarded.add(path.parent)
            elif (first := found.skills.setdefault(skill.name, skill)) is not skill:
                raise ValueError(f"name is {skill.name!r}, as in {first.folder}; choose another")
        except ProtectedPath as refusal:
            found.problems.add(f"{path} is left out: {refusal.reason}; keep skills elsewhere.")
        except (Refusal, KernelError) as refusal:
            found.problems.add(f"{path} is left out: {refusal}")
        except (ValueError, OSError) as error:
            found.problems.add(f"{path} is left out: {error}.")
    return found


class Skills:
    def __init__(self, target: Target, root: Path, mcp: Path | None, notify: Notify) -> None:
        self._target = target
        self._root = Folder(root).root
        self._mcp = mcp
        self._notify = notify
        self._found = Scan()
        self._unpinned: set[Path] = set()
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
                found = await asyncio.to_thread(scan, self._root, self._mcp)
            except OSError as error:
                raise usage_error(f"{self._root} cannot be read: {error.strerror}.") from None
            earlier, self._found = self._found, found
            for problem in sorted(found.problems - earlier.problems):
                self._notify(problem)
            for folder in sorted(found.guarded - earlier.guarded):
                self._notify(f"The skill in {folder} is kept from the model, as its settings ask.")
            await self._unpin(found.guarded - self._unpinned)
            self._unpinned = found.guarded
            lines = [f"- {name}: {skill.description}" for name, skill in sorted(found.skills.items())]
            if (index := "\n".join(lines) or "[There are none yet.]") != self._index:
                await self._offer(index)
                self._index = index

    async def _unpin(self, folders: set[Path]) -> None:
        """A skill may have been loaded before it got its guard."""
        if folders and isinstance(self._target, Session):
            ends = tuple(f", from {folder}:" for folder in folders)
            await drop_seeds(
                self._target, "pin", lambda pin: pin.startswith(_PIN_OPENING) and pin.partition("\n")[0].endswith(ends)
            )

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
        found = self._found
        if (skill := found.skills.get(name)) is None:
            known = f"There is no skill named {name!r}. There are: {', '.join(sorted(found.skills)) or 'none'}."
            raise Refusal(" ".join([known, *sorted(found.problems)]))
        if file:
            return await asyncio.to_thread(self._read_file, skill, file)
        session = client_of(self._target).session(call.session_id)
        # Compaction never removes a pin, so a pin that fills the context window would make the session unusable.
        if len(skill.instructions) / _CHARACTERS_PER_TOKEN > (await session.get())["window_tokens"] / 2:
            raise Refusal(f"The skill {name!r} would take over half of the context window, so it was not loaded.")
        async with self._changing:
            await replace_seed(
                session, "pin", f"{_PIN_OPENING}{name!r}, from ", f"{skill.folder}:\n\n{skill.instructions}"
            )
        return f"Loaded. The instructions of {name!r} are now in your system prompt; follow them."

    def _read_file(self, skill: Skill, file: str) -> str | ToolResult:
        folder = Folder(skill.folder, self._mcp)
        path = folder.root.joinpath(*folder.locate(file))
        for guarded in map(resolve, self._found.guarded):
            if guarded in path.parents and folder.root in guarded.parents:
                raise Refusal(f"{file} belongs to {GUARDED_SKILL}.")
        return Files(folder).read(file)
