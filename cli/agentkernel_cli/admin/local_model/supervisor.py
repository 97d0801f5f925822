"""Runs llama.cpp's server, and restarts it on the same port if it dies."""

import re
import threading
import time
from dataclasses import dataclass, replace
from typing import Self

from agentkernel_cli.admin.local_model.child import Child, print_status
from agentkernel_server.errors import SetupError

MAX_RESTARTS_IN_A_ROW = 3
_SECONDS_UNTIL_HEALTHY = 60
_LOGGED_ERROR = re.compile(r"[\d.]+ E (?:\w+: )?(.+)")


@dataclass(frozen=True, slots=True)
class ServerJob:
    path: str
    name: str
    api_key: str
    context_tokens: int
    threads: int
    temperature: float | None
    """For requests that set no temperature. None uses the default of the model file or of llama.cpp."""
    port: int = 0


class Supervisor:
    port: int
    context_tokens: int

    def __init__(self, job: ServerJob, *, hint: str) -> None:
        self._job = job
        self._hint = hint
        self._stopping = False
        self._lock = threading.Lock()  # Ensures that a stop also kills a child that is being restarted.
        self._watcher = threading.Thread(target=self._watch, name="local-model", daemon=True)

    def __enter__(self) -> Self:
        self._child = Child("llama_server", self._job, capture_stderr=True)
        try:
            ready = self._child.reply()
            if ready is None:
                raise SetupError(self._load_error())
        except BaseException:
            self._child.close()
            raise
        self.port = ready["port"]
        # llama.cpp rounds the size up, and then caps it at what the model was trained for.
        self.context_tokens = min(self._job.context_tokens, ready["context_tokens"])
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopping = True
            self._child.kill()  # The server has no state to save.
        self._watcher.join()
        self._child.close()

    def _watch(self) -> None:
        restarts = 0
        while True:
            ready_at = time.monotonic()
            ending = self._child.wait()
            if time.monotonic() - ready_at > _SECONDS_UNTIL_HEALTHY:
                restarts = 0
            with self._lock:
                if self._stopping:
                    return
                if restarts == MAX_RESTARTS_IN_A_ROW:
                    print_status(
                        f"The local model keeps stopping ({ending}) and stays down: free memory, then restart serve."
                    )
                    return
                restarts += 1
                print_status(f"The local model stopped ({ending}); starting it again ...")
                self._child.close()
                self._child = Child("llama_server", replace(self._job, port=self.port), capture_stderr=True)
            if self._child.reply() is not None:
                print_status("The local model is ready again.")

    def _load_error(self) -> str:
        ending = self._child.wait()
        lines = self._child.last_lines
        # llama.cpp's first error is the cause; later errors only say that loading failed.
        logged = (match[1] for line in lines if (match := _LOGGED_ERROR.fullmatch(line)))
        cause = next(logged, lines[-1] if lines else ending).rstrip(".")
        hint = self._hint
        if ending == "signal 9" or "alloc" in cause:
            hint = "free some memory, or choose a smaller model or context"
        return f"Cannot load {self._job.path} ({cause}): {hint}."
