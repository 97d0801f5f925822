"""Long work on the writer thread is a generator. It yields, outside any transaction, wherever commits may run."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Slices = Generator[None, None, T]


def run_all(work: Slices[object]) -> None:
    """Runs the work to its end, with no commit in between."""
    for _ in work:
        pass
