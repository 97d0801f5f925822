"""The tool `shell`."""

import asyncio
import contextlib
import os
import shutil
import signal
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentkernel_cli.capture import Capture
from agentkernel_cli.connection import unusable
from agentkernel_cli.workspace.files import LONGEST_OUTPUT
from agentkernel_cli.workspace.folder import Refusal
from agentkernel_cli.workspace.read_only import PROGRAMS, NotReadOnly, as_read_only
from agentkernel_client import Client, ToolCall, ToolResult

LONGEST_SECONDS = 600
# Not the user's PATH, which may hold a folder that the model can write to.
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
# Not all of /: that has the user's keys, and sockets that work without a network.
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt")


class Shell:
    def __init__(self, root: Path, kernel: Client, *, sandbox: bool) -> None:
        self._root = root
        self._kernel = kernel
        self._sandbox = _bubblewrap(root) if sandbox else []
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
            raise unusable(f"bubblewrap does not work here ({reason}); allow user namespaces, or drop --sandbox.")

    async def shell(
        self,
        command: str,
        call: ToolCall,
        timeout_seconds: Annotated[float, Field(gt=0, le=LONGEST_SECONDS)] = 120,
        ask_approval: bool = False,
    ) -> ToolResult:
        """
        Args:
            ask_approval: Set it only when a result tells you to.
        """
        if "\0" in command:
            raise Refusal("A command cannot hold a null character.")
        try:
            command, trusted = as_read_only(command, self._root), False
        except NotReadOnly as why:
            if not (trusted := await self._is_approved(call)):
                raise Refusal(f"Not run: {why}. Call again with ask_approval set to true.") from None
        return await self._run(command, timeout_seconds, trusted=trusted)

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
        with Capture(LONGEST_OUTPUT // 3, LONGEST_OUTPUT * 2 // 3) as output:
            process = await asyncio.create_subprocess_exec(
                *[*self._sandbox, self._program, "-c", "--", command],
                cwd=self._root,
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


def _bubblewrap(root: Path) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise unusable("--sandbox needs bubblewrap, which is for Linux; install it, as with `apt install bubblewrap`.")
    return [
        *(program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
        *(word for folder in _SYSTEM_FOLDERS for word in ("--ro-bind-try", folder, folder)),
        # Under root, files in /proc/sys are writable with no capability.
        *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *("--bind", str(root), str(root), "--chdir", str(root), "--remount-ro", "/", "--"),
    ]
