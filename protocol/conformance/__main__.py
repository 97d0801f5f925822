import argparse
import asyncio
import contextlib
import shutil
import sys
import tempfile

from protocol.conformance.deployment import SingleKernel
from protocol.conformance.runner import SCENARIOS, run_scenario

parser = argparse.ArgumentParser("python -m protocol.conformance", description="Checks an SDK through its driver.")
parser.add_argument("--only", action="append", choices=SCENARIOS, metavar="SCENARIO", help="may be repeated")
parser.add_argument("--patience", type=float, default=20, help="seconds for each step (default: 20)")
parser.add_argument("driver", nargs="+", help="the command that starts the driver, after --")
arguments = parser.parse_args()
if shutil.which(arguments.driver[0]) is None:
    parser.error(f"{arguments.driver[0]} is not a program that can be run; give the driver's command after --.")

names, failures = arguments.only or list(SCENARIOS), 0
with tempfile.TemporaryDirectory() as folder, contextlib.closing(SingleKernel(folder)) as deployment:
    for name in names:
        try:
            asyncio.run(run_scenario(name, arguments.driver, deployment, arguments.patience))
            print(f"ok      {name}", flush=True)
        except AssertionError as error:
            failures += 1
            print(f"FAILED  {error}", flush=True)
print(f"{len(names) - failures} of {len(names)} scenarios passed.")
sys.exit(bool(failures))
