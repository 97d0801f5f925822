"""`agentkernel fake-model`."""

import asyncio
import contextlib
import math
import re
from pathlib import Path

from agentkernel_server.errors import SetupError
from agentkernel_server.testing._standalone import serve

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63})):(\d{1,5})", re.ASCII)


def fake_model(
    *, addr: str = "127.0.0.1:9992", script: Path | None = None, context_window: int | None = None, delay: float = 0.0
) -> None:
    """Serve a scripted model for tests and demos.

    Supports both OpenAI APIs, Anthropic's and Ollama's, and rejects the same invalid histories as they do. With no
    script, the model calls a tool that the message names, repeats tool results, and echoes anything else.

    Parameters
    ----------
    addr
        HOST:PORT to listen on. Port 0 picks a free port; the first line of output has the URL.
    script
        A JSON Lines file with one reply per line, such as {"text": "Hello"}. Lines are used in order. A line with
        "when", such as {"when": {"contains": "Hi"}, "text": "Hello"}, answers every request that it matches.
    context_window
        Reject input of more tokens than this, with the API's own context overflow error.
    delay
        Seconds between deltas, for replies that do not set a delay.
    """
    address = _ADDRESS.fullmatch(addr)
    if not address or int(address[3]) > 65535:
        raise SetupError(f"--addr {addr!r} is not HOST:PORT; give one such as 127.0.0.1:9992.")
    if context_window is not None and context_window < 1:
        raise SetupError(f"--context-window is {context_window}; give a number of tokens above 0.")
    if not 0 <= delay < math.inf:
        raise SetupError(f"--delay is {delay}; give a number of seconds, 0 or more.")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(address[1] or address[2], int(address[3]), script, context_window, delay))
