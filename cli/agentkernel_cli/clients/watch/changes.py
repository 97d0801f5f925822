"""Gathers the differences between scans of a folder. No I/O and no clock."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["added", "modified", "deleted"]


@dataclass(frozen=True)
class Batch:
    """The changes that have not been sent."""

    files: dict[str, Kind] = field(default_factory=dict)
    unlisted: int = 0
    """How many more files changed, whose paths did not fit in the store before a restart."""
    first_at: float = 0
    last_at: float = 0

    def __len__(self) -> int:
        return len(self.files) + self.unlisted


class Changes:
    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = dict(files)
        """The fingerprint of each file, as last seen."""
        self._before: dict[str, str | None] = {}
        """What each changed file was before the batch. `None` means that it did not exist."""
        self._unlisted = 0
        self._first_at = self._last_at = 0.0

    def restore(self, batch: Batch) -> None:
        """Puts an earlier batch before the current changes."""
        for path, kind in batch.files.items():
            if kind != "added" or path in self.files:
                self._before[path] = None if kind == "added" else "unknown"
            else:
                self._before.pop(path, None)
        self._unlisted += batch.unlisted
        if batch:
            self._first_at, self._last_at = batch.first_at, max(batch.last_at, self._last_at)

    def catch_up(self, earlier: Mapping[str, str | None], now: float) -> None:
        """Takes what files were when the last process saw them."""
        for path, before in earlier.items():
            if before != self.files.get(path):
                self._before[path] = before
                self._first_at = self._last_at = now

    def observe(
        self, found: Mapping[str, str | None], now: float, is_own: Callable[[str], bool] = lambda _: False
    ) -> None:
        """Takes fingerprints, or `None` for missing files. The agent's own change does not add a file to the batch."""
        for path, fingerprint in found.items():
            if fingerprint == (earlier := self.files.get(path)):
                continue
            if not is_own(path):
                if not (self._before or self._unlisted):
                    self._first_at = now
                self._last_at = now
                self._before.setdefault(path, earlier)
            if fingerprint is None:
                del self.files[path]
            else:
                self.files[path] = fingerprint
            if self._before.get(path) == fingerprint:
                self._before.pop(path, None)

    def forget(self, path: str) -> None:
        """For a file that still exists, but is no longer watched."""
        self.files.pop(path, None)
        self._before.pop(path, None)

    def batch(self) -> Batch:
        files: dict[str, Kind] = {
            path: "added" if before is None else "modified" if path in self.files else "deleted"
            for path, before in sorted(self._before.items())
        }
        return Batch(files, self._unlisted, self._first_at, self._last_at) if files or self._unlisted else Batch()

    def take(self) -> Batch:
        batch = self.batch()
        self._before, self._unlisted = {}, 0
        return batch
