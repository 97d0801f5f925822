"""Steps and comparisons that these tests share."""

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually

DELTAS = ("model.delta", "tool.input.delta")
ENDINGS = ("run.completed", "run.cancelled", "run.failed")


def with_flags(*flags):
    return pytest.mark.parametrize("flags", [flags], ids=["flags"])


def calls_then_answers(model, *names):
    """Each run calls these tools in one step, and then answers `done`."""
    step = Reply(calls=[Call(name, {"n": n}) for n, name in enumerate(names)])
    model.respond_with(lambda request: "done" if request.turns[-1].role == "tool" else step)


def types(events):
    return [event["event_type"] for event in events]


def numbers(events):
    return [event["event_seq"] for event in events]


def text_of(events):
    """Returns the text that a client would show for the current model step."""
    text = ""
    for event in events:
        if event["event_type"] in ("run.retrying", "run.resumed", "model.step"):
            text = ""
        elif event["event_type"] == "model.delta" and event["payload"]["event_type"] == "text":
            text += event["payload"]["delta"]
    return text


def as_logged(events):
    """Removes what may differ between readers: `tool.call.observed` for a request, and the timestamps of deltas."""

    def logged(event):
        if event["event_type"] == "tool.call.observed":
            return event | {"event_type": "tool.call.request"}
        return event | {"timestamp": ""} if event["event_type"] in DELTAS else event

    return [logged(event) for event in events]


def check_stream(seen, log):
    """Checks that a reader saw each logged event once. Any other event must be a delta that a crash lost."""
    assert numbers(seen) == sorted(set(numbers(seen)))
    logged = set(numbers(log))
    kept = [event for event in seen if event["event_seq"] in logged or event["event_type"] not in DELTAS]
    assert as_logged(kept) == as_logged(log)


async def follow(session, cursor=0, **options):
    return await session.client.call("events.subscribe", cursors={session.id: cursor}, **options)


async def pages(session, command, listing, cursor_name, cursor_field, **query):
    items = []
    while (page := await session.call(command, **query))[listing]:
        items += page[listing]
        query[cursor_name] = items[-1][cursor_field] if cursor_field else page["next_cursor"]
    return items


async def requests_of(session):
    """Waits for the session's pending work, then returns every tool request that this connection has received."""
    await session.call("session.get")
    return [event["payload"] for event in session.events("tool.call.request")]


async def status(session, call):
    return await session.client.call("tool.call.status", call_id=call["call_id"])


async def claim(session, call, claim_id):
    return (await session.client.call("tool.call.ack", call_id=call["call_id"], claim_id=claim_id))["claimed"]


async def finish(session, call, result="ok", **fields):
    answer = await session.client.call("tool.execute.result", call_id=call["call_id"], result=result, **fields)
    return answer["accepted"]


async def until_executors(session, count):
    """Waits until the kernel counts `count` executors, for example after a disconnect."""

    async def counted():
        return sum(tool["executors"] for tool in (await session.call("tool.list"))["tools"]) == count

    await eventually(counted)


async def until_a_grace_period_has_passed(join):
    """Abandons a call in another session and waits for it to settle, so any earlier grace period has ended too."""
    executor, watcher = [(await join()).client.session("grace-probe") for _ in range(2)]
    await executor.register("t")
    run_id = await executor.begin("Probe the grace period")
    await executor.next_call()
    await executor.client.drop()
    await watcher.end_of(run_id)


async def until_claim_timeouts_have_passed(join):
    """Leaves a call in another session unclaimed through two timeouts, so any earlier claim timer has fired too."""
    executor = (await join()).client.session("claim-probe")
    await executor.register("t", ack=True)
    await executor.begin("Probe the claim timeout")
    await executor.next_call(attempt=3)


async def check_files(kernel, session):
    """Checks that the session's files hold every message and event exactly once, with no torn line."""
    messages = [(each["message_id"], each["content"]) for each in await session.messages()]
    assert [(each["message_id"], each["content"]) for each in kernel.lines(session.id, "messages.jsonl")] == messages
    in_file = []
    for line in kernel.lines(session.id, "events.jsonl"):
        in_file += range(line["event_seq"], line["event_seq"] + len(line.get("lengths", [0])))
    assert in_file == numbers(await session.log())
