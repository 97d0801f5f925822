"""The options of `auto_compact`, and the context settings that they stand for."""

from typing import TypedDict

from agentkernel_client.types import Configure


class CompactionOptions(TypedDict, total=False):
    pause_at: int
    """The percentage of the context window at which to compact. Default: 75."""
    keep: int
    """The percentage of the context window to keep unsummarised. Default: a third of `pause_at`."""
    instructions: str
    """The system prompt of the summariser."""


def compaction_settings(options: CompactionOptions) -> Configure:
    """Includes the defaults, so that a second call replaces all of the first call's options."""
    if unknown := options.keys() - CompactionOptions.__annotations__.keys():
        raise TypeError(f"auto_compact has no option {min(unknown)!r}.")
    pause_at = options.get("pause_at", 75)
    keep = options.get("keep", pause_at // 3)
    if not 0 <= keep < pause_at <= 100:
        raise ValueError(f"keep is {keep} and pause_at is {pause_at}; give percents, with keep the smaller.")
    instructions = options.get("instructions") or ""
    return {"on_pause": "summarize", "pause_at": pause_at, "keep": keep, "instructions": instructions}
