"""A child process that takes one job, sends one reply, and never outlives its parent.

The job is sent over the child's stdin, where `ps` cannot show it. The pipe then stays open, and the child exits when
it closes. The operating system closes the pipe however the parent dies.
"""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from agentkernel_server.errors import SetupError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Reply = dict[str, Any]

_REPLY_MARK = "\x1ereply "
_KEPT_LINES = 50


def print_status(sentence: str) -> None:
    with suppress(OSError):  # The reader of stderr may have exited.
        print(sentence, file=sys.stderr, flush=True)


class Child:
    """The parent's handle on the child process."""

    def __init__(self, module: str, job: "DataclassInstance", *, capture_stderr: bool) -> None:
        self.last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._process = subprocess.Popen(
            # -P: a `gguf.py` in the user's working folder must not shadow the library.
            [sys.executable, "-P", "-m", f"{__package__}.{module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if capture_stderr else None,
            encoding="utf-8",
            errors="replace",
            # Ctrl-C goes to the terminal's whole process group, and the kernel needs its model until it has drained.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._output = self._process.stdin, self._process.stdout
        with suppress(BrokenPipeError):  # If the child has already died, `reply` returns None.
            print(json.dumps(asdict(job)), file=self._stdin, flush=True)

    def reply(self) -> Reply | None:
        """Waits for the reply. None means that the child ended without one."""
        for line in self._output:
            if line.startswith(_REPLY_MARK):
                reply: Reply = json.loads(line.removeprefix(_REPLY_MARK))
                if "error" in reply:
                    raise SetupError(reply["error"])
                return reply
            if line.strip():
                self.last_lines.append(line.strip())
        return None

    def wait(self) -> str:
        """Waits for the child to exit. Returns its exit code or signal as text."""
        for _ in self._output:  # A full pipe would block the child.
            pass
        code = self._process.wait()
        return f"signal {-code}" if code < 0 else f"exit code {code}"

    def kill(self) -> None:
        """May be called from any thread."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._output.close()
        with suppress(BrokenPipeError):
            self._stdin.close()


def run_job(work: Callable[[dict[str, Any]], Reply]) -> None:
    """Runs in the child: does the job, replies, and waits until the parent closes stdin."""
    job = sys.stdin.buffer.readline()
    if not job:
        return
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    try:
        reply = work(json.loads(job))
    except SetupError as error:
        reply = {"error": str(error)}
    # One write, on a line of its own: a library may be logging to the same pipe.
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"\n{_REPLY_MARK}{json.dumps(reply)}\n".encode())
    watcher.join()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
