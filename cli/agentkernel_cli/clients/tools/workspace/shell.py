"""The tool `shell`."""

import asyncio
import contextlib
import os
import shutil
import signal
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.capture import Capture
from agentkernel_cli.clients.tools.workspace.files import MAX_OUTPUT
from agentkernel_cli.clients.tools.workspace.folder import Folder, Refusal
from agentkernel_cli.clients.tools.workspace.operands import ReadOnlyCommand, as_read_only
from agentkernel_cli.clients.tools.workspace.read_only import PROGRAMS, NotReadOnly
from agentkernel_cli.terminal import exact
from agentkernel_client import Client, ToolCall, ToolResult

MAX_SECONDS = 600
_MAX_LISTED_SKIPS = 5
_MAX_LISTED_CHANGES = 100
# Not the user's PATH, which may hold a folder that the model can write to.
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
# Do not mount all of /, which has the user's keys, and Unix sockets that work without a network.
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt")


class Shell:
    def __init__(self, folder: Folder, kernel: Client, *, sandbox: bool) -> None:
        self._folder = folder
        self._kernel = kernel
        self._sandbox = _bubblewrap(folder.root) if sandbox else []
        self._program = shutil.which("bash", path=_SYSTEM_PATH) or "/bin/sh"

    @property
    def description(self) -> str:
        return (
            f"Run a bash command in the workspace{', with no network' if self._sandbox else ''}. The user must approve "
            f"it, unless it only uses {', '.join(PROGRAMS)} on relative paths. Nothing outlives the command."
        )

    async def check(self) -> None:
        if self._sandbox and (result := await self._run("true", 60, trusted=False)).is_error:
            reason = " ".join(result.content.split())
            raise usage_error(f"bubblewrap does not work here ({reason}); allow user namespaces, or drop --sandbox.")

    async def shell(
        self,
        command: str,
        call: ToolCall,
        timeout_seconds: Annotated[float, Field(gt=0, le=MAX_SECONDS)] = 120,
        ask_approval: bool = False,
    ) -> ToolResult:
        """
        Args:
            ask_approval: Set it only when a result tells you to.
        """
        if "\0" in command:
            raise Refusal("A command cannot hold a null character.")
        try:
            checked = await asyncio.to_thread(as_read_only, command, self._folder)
            if not (checked.skipped and ask_approval):
                return await self._run_read_only(command, checked, timeout_seconds)
            why = "it would read what is protected"
        except NotReadOnly as error:
            why = str(error)
        if not await self._is_approved(call):
            raise Refusal(f"Not run: {why}. Call again with ask_approval set to true.")
        async with self._folder.observer.running_command() as changed:
            result = await self._run(command, timeout_seconds, trusted=True)
        return _with_note(result, _changes_note(changed, self._folder.root)) if changed else result

    async def _run_read_only(self, command: str, checked: ReadOnlyCommand, seconds: float) -> ToolResult:
        result = await self._run(checked.text, seconds, trusted=False)
        # The programs open the paths themselves, and a link or a data folder may have appeared since the check.
        try:
            is_safe = (await asyncio.to_thread(as_read_only, command, self._folder)).skipped <= checked.skipped
        except NotReadOnly:
            is_safe = False
        if not is_safe:
            raise Refusal("The output is withheld, since a path changed while the command ran; call again.")
        if not checked.skipped:
            return result
        reasons = sorted(checked.skipped)
        listed = "; ".join(reasons[:_MAX_LISTED_SKIPS]) + ("; and more" if len(reasons) > _MAX_LISTED_SKIPS else "")
        note = f"[Skipped, as reading it needs approval: {listed}.]".encode(errors="replace").decode()
        return _with_note(result, note)

    async def _is_approved(self, call: ToolCall) -> bool:
        session, after = self._kernel.session(call.session_id), ""
        while True:
            page = await session.approval_list(status="approved", after_approval_id=after)
            if any(each["call_id"] == call.call_id for each in page["approvals"]):
                return True
            if not page["has_more"]:
                return False
            after = page["approvals"][-1]["approval_id"]

    def _environment(self, trusted: bool) -> dict[str, str]:
        if trusted and not self._sandbox:
            # With the kernel's token, a command could approve the next one.
            return {name: value for name, value in os.environ.items() if not name.startswith("AGENTKERNEL_")}
        path = os.environ.get("PATH", _SYSTEM_PATH) if trusted else _SYSTEM_PATH
        return {"PATH": path, "HOME": "/tmp", "LANG": os.environ.get("LANG", "C.UTF-8")}

    async def _run(self, command: str, seconds: float, *, trusted: bool) -> ToolResult:
        with Capture(MAX_OUTPUT // 3, MAX_OUTPUT * 2 // 3) as output:
            process = await asyncio.create_subprocess_exec(
                *[*self._sandbox, self._program, "-c", "--", command],
                cwd=self._folder.root,
                env=self._environment(trusted),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output.writer,
                stderr=output.writer,
                start_new_session=True,
            )
            try:
                code = await asyncio.wait_for(process.wait(), seconds)
                ending = f"[Exit code {code}.]" if code else ""
            except TimeoutError:
                ending = f"[Stopped after {seconds:g} seconds.]"
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        text = output.text
        if ending and text and not text.endswith("\n"):
            text += "\n"
        return ToolResult(text + ending or "[No output.]", is_error=bool(ending))


def _changes_note(changed: set[Path], root: Path) -> str:
    paths = [exact(os.path.relpath(path, root)) for path in sorted(changed)[:_MAX_LISTED_CHANGES]]
    listed = ", ".join(paths) + (f", and {more} more" if (more := len(changed) - len(paths)) else "")
    return f"[These files changed while the command ran, through the command or through the user: {listed}]"


def _with_note(result: ToolResult, note: str) -> ToolResult:
    return ToolResult("\n".join([result.content.removesuffix("\n"), note]), is_error=result.is_error)


def _bubblewrap(root: Path) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise usage_error(
            "--sandbox needs bubblewrap, which is for Linux; install it, as with `apt install bubblewrap`."
        )
    return [
        *(program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
        *(word for folder in _SYSTEM_FOLDERS for word in ("--ro-bind-try", folder, folder)),
        # Under root, files in /proc/sys are writable with no capability.
        *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *("--bind", str(root), str(root), "--chdir", str(root), "--remount-ro", "/", "--"),
    ]
