"""Decides when a batch is sent. No I/O and no clock."""

from dataclasses import dataclass

from agentkernel_cli.clients.watch.changes import Batch

_HOUR = 3600
_MAX_BURST_SECONDS = 30


@dataclass(frozen=True)
class Timing:
    debounce: float
    max_runs_per_hour: int

    def burst_ends_at(self, batch: Batch) -> float:
        return min(batch.last_at + self.debounce, batch.first_at + max(_MAX_BURST_SECONDS, self.debounce))

    def next_run_at(self, runs: list[int]) -> float:
        """`runs` has the times at which runs started, oldest first."""
        return runs[-self.max_runs_per_hour] + _HOUR if len(runs) >= self.max_runs_per_hour else 0

    def due_at(self, batch: Batch, runs: list[int]) -> float:
        return max(self.burst_ends_at(batch), self.next_run_at(runs))

    def is_held(self, batch: Batch, runs: list[int]) -> bool:
        return self.next_run_at(runs) > self.burst_ends_at(batch)


def with_run(runs: list[int], now: float) -> list[int]:
    """Adds a run, and drops the runs that no longer count."""
    return [*(each for each in runs if each > now - _HOUR), int(now) + 1]
