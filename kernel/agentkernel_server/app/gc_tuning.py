"""Keeps Python's garbage collector from stalling the event loop, as a full collection of a large heap would.

When many objects survive a collection they are frozen, so later collections scan only newer objects. Reference counting
still frees a frozen object, but not a frozen cycle, so everything is unfrozen and scanned once memory has doubled.
"""

import gc
import sys
import time

_MAX_SURVIVORS = 10_000
# The oldest generation is collected after about 14,000 new objects.
_THRESHOLDS = (2000, 1, 1)
_MIN_SECONDS_BETWEEN_THAWS = 600


class GcTuner:
    """A callback for `gc.callbacks`."""

    def __init__(self) -> None:
        self._is_thawed = False
        self._note_size()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] < 2:
            return
        if phase == "start":
            self._is_thawed = time.monotonic() > self._next_thaw and sys.getallocatedblocks() > 2 * self._blocks
            if self._is_thawed:
                gc.unfreeze()
            return
        if len(gc.get_objects(generation=2)) > _MAX_SURVIVORS:
            gc.freeze()
        if self._is_thawed:
            self._note_size()

    def _note_size(self) -> None:
        self._blocks = sys.getallocatedblocks()
        self._next_thaw = time.monotonic() + _MIN_SECONDS_BETWEEN_THAWS


def pace_collections() -> None:
    """Call this after the kernel's modules are imported."""
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(GcTuner())
    gc.enable()
