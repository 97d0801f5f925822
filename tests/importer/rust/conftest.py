import os
from pathlib import Path

import pytest


@pytest.fixture
def rust_data():
    """A folder with the Rust server's `transcript.jsonl`, and its data folders `data` and `chinese-ids`."""
    path = os.environ.get("AGENTKERNEL_TEST_RUST_DATA")
    if not path:
        pytest.skip("set AGENTKERNEL_TEST_RUST_DATA to the recordings of the Rust server")
    return Path(path)
