"""Compares what a session has stored with what was acknowledged, what was heard and what the tools did."""

from collections import Counter
from typing import NamedTuple

from tests.system.durability.chaos.workers import TOOLS
from tests.system.durability.checks import ENDINGS, as_logged, pages
from tests.system.durability.screening import MASK

VIOLATIONS = (
    "acknowledged inputs lost",
    "tool effects repeated",
    "stuck runs",
    "reused sequence numbers",
    "inputs repeated",
    "events missed",
    "tool outcomes misreported",
)


class Stored(NamedTuple):
    messages: list
    log: list
    runs: list
    """Only the finished runs."""


async def messages_of(session):
    return await pages(session, "session.messages", "messages", "after_message_id", "message_id", limit=200)


async def read(session):
    return Stored(
        await messages_of(session),
        await pages(session, "events.pull", "events", "since_seq", "event_seq", limit=5000),
        await pages(session, "run.list", "runs", "cursor", None, limit=1000),
    )


def inputs_of(messages):
    return [each for each in messages if (each["role"], each["kind"]) == ("user", "normal")]


def is_hand_off(event):
    result = event["payload"] if event["event_type"] == "tool.call.result" else {}
    return result.get("tool_name") == "agent_handoff" and not result["is_error"]


def exercised(events):
    for event in events:
        kind, payload = event["event_type"], event["payload"]
        if kind in ENDINGS:
            yield f"runs {payload.get('code', kind.removeprefix('run.'))}"
        elif kind == "run.paused":
            yield "pauses for a summary"
        elif kind == "model.completed" and MASK in payload["content"]:
            yield "masked answers"
        elif is_hand_off(event):
            yield "hand-offs"
        elif kind == "tool.call.result":
            yield f"calls {payload.get('code', 'answered')}"
            if MASK in payload["result"]:
                yield "masked results"


def compare(seen, log):
    """Returns how many sequence numbers were repeated or reused, and how many logged events a reader missed."""
    logged = {event["event_seq"]: event for event in as_logged(log)}
    heard = {event["event_seq"]: event for event in as_logged(seen)}
    repeated = len(seen) - len(heard) + len(log) - len(logged)
    reused = sum(logged.get(seq, event) != event for seq, event in heard.items())
    return repeated + reused, len(logged.keys() - heard.keys())


def audit(user, stored, seen, effects, counts):
    inputs = Counter(each["text"] for each in inputs_of(stored.messages))
    counts["inputs"] += len(user.acknowledged)
    counts["masked inputs"] += sum(MASK in text for text in inputs)
    counts["acknowledged inputs lost"] += len(user.acknowledged.keys() - inputs.keys())
    counts["inputs repeated"] += inputs.total() - len(inputs)
    counts["stuck runs"] += len(set(user.acknowledged.values()) - {run["run_id"] for run in stored.runs})

    reused, missed = compare(seen, stored.log)
    counts.update({"events": len(seen), "reused sequence numbers": reused, "events missed": missed})

    ran = {call_id for call_id, _, _ in effects}
    for result in (event["payload"] for event in stored.log if event["event_type"] == "tool.call.result"):
        if result["tool_name"] in TOOLS:
            wrong_outcome = "not_run" if result["call_id"] in ran else "answered"
            counts["tool outcomes misreported"] += result.get("code", "answered") == wrong_outcome


def audit_effects(effects, counts):
    # Effects are compared by input and not by call id, so that a repeated model step is also detected.
    once_only = [(tool, given) for _, tool, given in effects if not TOOLS[tool].get("idempotent")]
    counts["tool effects"] = len(once_only)
    counts["tool effects repeated"] = len(once_only) - len(set(once_only))
