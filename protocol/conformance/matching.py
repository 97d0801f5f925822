"""Patterns with variables, and a growing list that can be searched with them."""

import asyncio
import re

_VARIABLE = re.compile(r"\$[a-z_0-9]+")


def _is_variable(value):
    return isinstance(value, str) and _VARIABLE.fullmatch(value)


def filled(value, variables):
    if isinstance(value, dict):
        return {key: filled(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, variables) for each in value]
    return variables[value] if _is_variable(value) else value


def matches(pattern, value, variables):
    """An object may have more fields than its pattern. A new `$name` is bound only if the whole pattern matches."""
    trial = dict(variables)
    if fits := _fits(pattern, value, trial):
        variables.update(trial)
    return fits


def _fits(pattern, value, variables):
    if _is_variable(pattern):
        return variables.setdefault(pattern, value) == value
    if isinstance(pattern, dict) and "$contains" in pattern:
        if isinstance(value, list):
            return any(matches(pattern["$contains"], each, variables) for each in value)
        return isinstance(value, str) and pattern["$contains"] in value
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(
            key in value and _fits(each, value[key], variables) for key, each in pattern.items()
        )
    if isinstance(pattern, list):
        same_length = isinstance(value, list) and len(value) == len(pattern)
        return same_length and all(_fits(*pair, variables) for pair in zip(pattern, value, strict=True))
    return pattern == value


class WatchedList:
    def __init__(self):
        self.items = []
        self._taken = set()
        self._end_reason = None
        self._changed = asyncio.Event()

    def add(self, item):
        self.items.append(item)
        self._changed.set()

    def end(self, reason):
        self._end_reason = reason
        self._changed.set()

    async def take(self, pattern, variables):
        """Returns the first matching item that no earlier call has returned. Waits if there is none yet."""
        while True:
            for position, item in enumerate(self.items):
                if position not in self._taken and matches(pattern, item, variables):
                    self._taken.add(position)
                    return item
            if self._end_reason:
                raise AssertionError(self._end_reason)
            self._changed.clear()
            await self._changed.wait()
