"""The kernel's log: readable on a terminal, JSON otherwise. It holds ids and never content."""

import logging
import sys

import structlog


def configure_logs(level: str) -> None:
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        # As text, since a richer traceback would show local variables.
        structlog.processors.format_exc_info,
    ]
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamps))
    # Below this level, libraries log requests and frames.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("agentkernel").setLevel(level.upper())
    # A port scan or a dropped handshake is not the kernel's fault.
    logging.getLogger("agentkernel.websockets").setLevel(logging.CRITICAL)
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("agentkernel"),
        cache_logger_on_first_use=True,
    )
