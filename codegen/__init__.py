"""Generates files from the command table and the settings. `make generate` writes them, and a test detects drift.

Each public module here has `outputs()`, which returns the text of each file by its path from the project's root.
"""

import importlib
import pkgutil
from pathlib import Path

ROOT = Path(__file__).parent.parent


def generated_files() -> dict[str, str]:
    files: dict[str, str] = {}
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            files |= importlib.import_module(f"{__name__}.{module.name}").outputs()
    return files
