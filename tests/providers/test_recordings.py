"""Streams and errors that were recorded from real providers, through a real kernel.

The expected values come from the vendors' SDKs. The recordings are not ours to commit, so a variable names their file.
"""

import json
import os
from pathlib import Path

import pytest

PATH = os.environ.get("AGENTKERNEL_TEST_RECORDINGS")
if not PATH:
    pytest.skip("set AGENTKERNEL_TEST_RECORDINGS to the file of recorded responses", allow_module_level=True)
RECORDINGS = [json.loads(line) for line in Path(PATH).read_text(encoding="utf-8").split("\n") if line]


def of_kind(kind):
    return [pytest.param(each, id=each["id"].rpartition("/")[2][-70:]) for each in RECORDINGS if each["kind"] == kind]
