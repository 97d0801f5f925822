"""Runs inside schemathesis. Keeps generated requests from waiting or naming a server, and gives most real ids."""

import collections
import io
import itertools
import json
import os
from pathlib import Path

import schemathesis
import urllib3

_SETUP = json.loads(Path(os.environ["OPENAPI_TEST_SETUP"]).read_text())
# The first two can name a vendor's server. With the others, a run would wait for a client that never comes.
_DROPPED = {"profile", "fallbacks", "hooks", "pause_at"}
# For the commands whose rules a generated payload nearly always breaks: a payload that works.
_WORKING = {
    "/v1/commands/session.send": {"message": "Hello"},
    "/v1/commands/session.retry": {"from_message_id": "replaced by a real id"},
    "/v1/commands/agent.get": {"name": "helper"},
    "/v1/commands/session.purge": {"account": "nobody", "permanent": True},
    "/v1/commands/tool.register": {"tool_name": "ask", "external": True},
    "/v1/commands/schedule.put": {"name": "later", "message": "Hello", "agent": "helper", "at": "2999-01-01T00:00:00Z"},
}
_counters = collections.defaultdict(itertools.count)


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


def _with_one_field(working, body, number):
    payload = body.get("payload")
    fields = list(payload.items()) if isinstance(payload, dict) else []
    return body | {"payload": dict([fields[number % len(fields)]] if fields else []) | working}


@schemathesis.hook
def before_call(context, case, kwargs):
    if case.path.endswith("/events"):
        kwargs["hooks"] = {"response": _close_stream}
        return
    number = next(_counters[case.path])
    # A generated id names nothing, so most commands would only ever be refused.
    real_ids = _SETUP["ids"][case.path] if number % 4 != 3 else {}
    if isinstance(case.body, dict) and real_ids:
        case.body = {"session_id": None} | case.body
        if case.path in _WORKING:
            case.body = _with_one_field(_WORKING[case.path], case.body, number)
    if case.path.endswith("/budget.set"):
        # A cap on every account would fail all later runs.
        real_ids = real_ids | {"account": "capped"}
    case.body = _tamed(case.body, real_ids)
    if number % 2 == 0:
        case.headers["Accept"] = "text/event-stream"


@schemathesis.hook
def after_call(context, case, response):
    with open(_SETUP["answers_path"], "a") as answers:
        print(case.path, response.status_code, response.headers["content-type"][0].partition(";")[0], file=answers)
