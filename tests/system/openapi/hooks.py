"""Runs inside schemathesis. Keeps generated requests from waiting or naming a server, and gives most real ids."""

import collections
import io
import json
import os
from pathlib import Path

import schemathesis
import urllib3

_SETUP = json.loads(Path(os.environ["OPENAPI_TEST_SETUP"]).read_text())
# The first two can name a vendor's server. With the others, a run would wait for a client that never comes.
_DROPPED = {"profile", "fallbacks", "hooks", "pause_at"}
_counts = collections.Counter()


def _tamed(value, real_ids):
    if isinstance(value, list):
        return [_tamed(each, real_ids) for each in value]
    if not isinstance(value, dict):
        return value
    replacements = real_ids | {"base_url": _SETUP["model_url"], "wait_ms": 1}
    return {
        name: replacements[name] if name in replacements else _tamed(each, real_ids)
        for name, each in value.items()
        if name not in _DROPPED
    }


def _close_stream(response, **_):
    """A session's stream never ends, so only its status and headers are checked here."""
    if response.ok:
        response.raw.close()
        response.raw = urllib3.HTTPResponse(io.BytesIO(), response.raw.headers, preload_content=False)


@schemathesis.hook
def before_call(context, case, kwargs):
    _counts[case.path] += 1
    if case.method == "GET":
        kwargs["hooks"] = {"response": _close_stream}
        return
    # A generated id names nothing, so most commands would only ever be refused.
    real_ids = _SETUP["ids"][case.path] if _counts[case.path] % 4 else {}
    if isinstance(case.body, dict) and real_ids:
        case.body = {"session_id": None} | case.body
    case.body = _tamed(case.body, real_ids)
    if _counts[case.path] % 2:
        case.headers["Accept"] = "text/event-stream"


@schemathesis.hook
def after_call(context, case, response):
    with open(_SETUP["answers_path"], "a") as answers:
        print(case.path, response.status_code, response.headers["content-type"][0].partition(";")[0], file=answers)
