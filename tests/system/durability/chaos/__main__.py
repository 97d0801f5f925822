"""Kills the kernel and its executors again and again under load, and counts what went wrong."""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.system.durability import bill
from tests.system.durability.chaos.breaks import BREAKS
from tests.system.durability.chaos.rounds import VIOLATIONS, play

_FAILURES = (*VIOLATIONS, "rounds that ended in an error")


def play_and_report(options, seed):
    """Keeps the data and the logs of a round that failed."""
    folder, started = Path(tempfile.mkdtemp(prefix="agentkernel-chaos-")), time.monotonic()
    setup = {name: getattr(options, name) for name in ("kills", "sessions", "cluster", "fault")}
    try:
        counts = asyncio.run(play(folder, seed=seed, **setup))
    except Exception:
        traceback.print_exc()
        counts = Counter({"rounds that ended in an error": 1})
    counts.update(rounds=1, seconds=round(time.monotonic() - started))
    if failures := bill.violations(counts, _FAILURES):
        print(f"Seed {seed} failed, and its files are in {folder}: {failures}", flush=True)
    else:
        print(f"Seed {seed} passed in {counts['seconds']} s.", flush=True)
        shutil.rmtree(folder)
    return counts


def main(options):
    counts = Counter()
    try:
        for seed in range(options.seed, options.seed + options.rounds):
            counts.update(play_and_report(options, seed))
    finally:  # After Ctrl-C, these are the counts of the rounds that had ended.
        for name in (*sorted(counts.keys() - _FAILURES), *_FAILURES):
            print(f"{counts[name]:>8}  {name}")
    return any(counts[name] for name in _FAILURES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="the faults in each round")
    parser.add_argument("--sessions", type=int, default=50, help="the long sessions, at least 4")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the first round")
    parser.add_argument("--rounds", type=int, default=1, help="each has the next seed and a new deployment")
    parser.add_argument("--cluster", action="store_true", help="three nodes behind nginx, with more kinds of fault")
    for name, (fault, _) in BREAKS.items():
        parser.add_argument(f"--break-{name}", action="store_const", dest="fault", const=fault, help=fault.__doc__)
    # asyncio warns about each write to a kernel that has just been killed.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    sys.exit(main(parser.parse_args()))
