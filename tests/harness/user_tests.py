"""Runs programs and tests as a user of the package would, outside this repository's configuration."""

import asyncio
import subprocess
import sys

from tests.harness.kernel import clean_environment


async def python(folder, *arguments, **environment):
    command = [sys.executable, *arguments]
    options = {"env": clean_environment(**environment), "capture_output": True, "text": True, "timeout": 100}
    return await asyncio.to_thread(subprocess.run, command, cwd=folder, stdin=subprocess.DEVNULL, **options)


async def run_pytest(folder, *arguments, **environment):
    """Loads only the package's own plugin, through its entry point."""
    flags = (
        "-p",
        "agentkernel",
        "-q",
        "--strict-markers",
        "-W",
        "error::ResourceWarning",
        "--basetemp",
        folder / "temporary",
    )
    return await python(folder, "-m", "pytest", *flags, *arguments, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **environment)
