"""The kernel's log: readable on a terminal, JSON otherwise. It holds ids and never content."""

import logging
import os
import sqlite3
import sys
import traceback
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor

from agentkernel_server.telemetry.log_output import LogOutput

# These describe the program or the machine. Any other exception may quote the data that caused it.
_SAFE_TO_QUOTE = (AttributeError, ImportError, IndexError, NameError, OSError, TypeError, sqlite3.Error)


def configure_logs(level: str, log_format: str = "auto") -> None:
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.ExceptionRenderer(lambda exc_info: _traceback_of(exc_info[1])),
    ]
    on_terminal = sys.stderr.isatty()
    if log_format == "text" or (log_format == "auto" and on_terminal):
        colors = on_terminal and not os.environ.get("NO_COLOR")
        plain = structlog.dev.plain_traceback
        processors += [_escape, structlog.dev.ConsoleRenderer(colors=colors, exception_formatter=plain)]
    else:
        processors.append(_as_json)
    output = LogOutput()
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    # Below this level, libraries log requests and frames.
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogHandler()], force=True)
    logging.captureWarnings(True)
    # A port scan or a dropped handshake is not the kernel's fault.
    logging.getLogger("agentkernel.websockets").setLevel(logging.CRITICAL)
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)


class _LibraryLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        try:
            # The later lines of asyncio's reports show results and arguments.
            message = record.getMessage().partition("\n")[0]
        except (TypeError, ValueError):
            message = str(record.msg)
        if record.name == "asyncio":
            message = message.partition("(")[0]
        elif record.name == "opentelemetry.util.re":
            # It quotes a malformed header, which may hold the collector's key.
            message = str(record.msg).removesuffix(": %s")
        structlog.get_logger().log(level, message, logger=record.name, exc_info=record.exc_info)


def _traceback_of(error: BaseException | None) -> str:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.insert(0, error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\n\n".join(map(_one_traceback, chain))


def _one_traceback(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    detail = f": {error}" if isinstance(error, _SAFE_TO_QUOTE) else ""
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    own = f"Traceback (most recent call last):\n{frames}{type(error).__qualname__}{detail}"
    return "\n\n".join([own, *map(_one_traceback, members)])


def _escape(logger: Any, method: str, line: EventDict) -> EventDict:
    """Escapes control characters: clients choose model and tool names, and must not control the operator's terminal."""
    for name, value in line.items():
        if isinstance(value, str) and name != "exception" and not value.isprintable():
            line[name] = repr(value)[1:-1]
    return line


def _as_json(logger: Any, method: str, line: EventDict) -> str:
    try:
        return orjson.dumps(line, default=str).decode()
    except TypeError:
        # A path that is not UTF-8, or an integer of over 64 bits.
        as_text = {name: str(value).encode(errors="replace").decode() for name, value in line.items()}
        return orjson.dumps(as_text).decode()
