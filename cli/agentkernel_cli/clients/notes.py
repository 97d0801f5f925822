"""What the commands say about an answer. The provider's text is untrusted, so each piece becomes one safe line."""

import logging
from collections.abc import Iterable

from agentkernel_cli.terminal import one_line, without_controls
from agentkernel_client.types import Citation


def refusal_note(reason: str) -> str:
    return f"The model refused: {_line(reason)}"


def warning_note(message: str) -> str:
    return f"Warning: {_line(message)}"


def mute_logged_warnings() -> None:
    """Stops the SDK from logging runs' warnings, for a command that shows them in its own way."""
    logging.getLogger("agentkernel_client").addFilter(lambda record: not hasattr(record, "run_id"))


def mute_repeated_logs() -> None:
    """Has the SDK log each message once, for a command that sends the same payload several times."""
    logged: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        is_repeat = record.getMessage() in logged
        logged.add(record.getMessage())
        return not is_repeat

    logging.getLogger("agentkernel_client").addFilter(is_new)


def sources_note(citations: Iterable[Citation]) -> str:
    """Lists each source once, however many passages cite it. Returns an empty string if there are none."""
    sources = dict.fromkeys(map(_source, citations))
    lines = [f"  {number}. {source}" for number, source in enumerate(sources, 1)]
    return "\n".join(["Sources:", *lines]) if lines else ""


def _source(citation: Citation) -> str:
    title, place = citation.get("title"), citation.get("url") or citation.get("file_id")
    return _line(f"{title} ({place})" if title and place else title or place or citation.get("cited_text") or "")


def _line(text: str) -> str:
    return one_line(without_controls(text))
