"""The text that wakes the agent."""

import json
import os
from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate, islice
from pathlib import Path

from agentkernel_cli.clients.watch.changes import Batch
from agentkernel_cli.terminal import exact

# With these limits, a message, its batch and the next batch fit in one value of the session's store.
MAX_INSTRUCTION = 2000
_MAX_LINES = 100
_MAX_LIST_BYTES = 12_000


def first_lines(lines: Iterable[str]) -> list[str]:
    kept = list(islice(lines, _MAX_LINES))
    sizes = accumulate(len(json.dumps(line)) for line in kept)
    return [line for line, size in zip(kept, sizes, strict=True) if size <= _MAX_LIST_BYTES]


def local_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).astimezone().isoformat(" ", "seconds")


def compose(batch: Batch, instruction: str, root: Path, base: Path, *, held: bool) -> str:
    """The batch's paths are relative to `root`, and are shown relative to `base`."""
    lines = first_lines(f"{kind}: {exact(os.path.relpath(root / path, base))}" for path, kind in batch.files.items())
    if more := len(batch) - len(lines):
        lines.append(f"[And {more} more.]")
    note = f"The limit on runs an hour held these changes back. The first was at {local_time(batch.first_at)}."
    listing = "\n".join([f"Files changed. Paths are relative to {exact(str(base))}.", *lines])
    return "\n\n".join(part for part in (instruction, listing, note if held else "") if part)
