"""The server as a standalone process. It may run for days, so it keeps no requests in memory."""

import asyncio
import contextlib
import signal
import sys
from pathlib import Path

from agentkernel_server.testing._listings import MODEL
from agentkernel_server.testing._server import FakeModel
from agentkernel_server.testing._types import Request


class _StandaloneModel(FakeModel):
    def __init__(self, host: str, port: int, context_window: int | None, delay: float) -> None:
        super().__init__(port, context_window=context_window)
        self._host = host
        self._demo_delay = delay

    def _record(self, request: Request) -> None:
        pass

    def _check_prefix(self, request: Request) -> None:
        pass

    def _record_refusal(self, request: Request, message: str) -> None:
        self._report(request, f"was refused by its model: {message}")

    def _report(self, request: Request, fault: str) -> None:
        self._violation(f"A request ({request.api}) {fault}")

    def _violation(self, sentence: str) -> None:
        print(sentence, file=sys.stderr, flush=True)


async def serve(host: str, port: int, script: Path | None, context_window: int | None, delay: float) -> None:
    """Serves until SIGINT or SIGTERM."""
    model = _StandaloneModel(host, port, context_window, delay)
    if script:
        model.load_script(script)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # Windows raises KeyboardInterrupt instead.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with model:
        kernel = f"agentkernel serve --protocol openai --base-url {model.url} --model {MODEL}"
        print(f"Fake model on {model.url} - point a kernel at it with: {kernel}", flush=True)
        await stop.wait()
