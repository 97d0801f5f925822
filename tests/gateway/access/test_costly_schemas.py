"""A schema is a small program from a client. However costly, it ends, and other sessions go on meanwhile."""

import json

import psutil
import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually

# It matches, but only by its second branch, after the first has been tried in too many ways.
BACKTRACKING = {"pattern": r"^(?:(a|aa)+\1b|a+!)"}
LONG_RUN = "a" * 60 + "!"
# Each of these stays within the pattern engine's own limit. Together they take minutes.
SHORT_RUNS = ["a" * 22 + "!"] * 10_000


def about_text(schema):
    return {"type": "object", "properties": {"text": schema}}


def call_with(text):
    return Reply(calls=[Call("t", {"text": text})])


async def test_input_that_cannot_be_checked_is_not_run(session, model):
    await session.register("t", schema=about_text(BACKTRACKING))
    model.script(call_with(LONG_RUN), "Sorry")
    await session.send("Go")
    assert "too much time or memory" in model.requests[-1].turns[-1].text
    assert session.events("tool.call.request") == []


@pytest.mark.parametrize(
    ("when", "text"),
    [
        pytest.param(about_text(BACKTRACKING), LONG_RUN, id="backtracking"),
        pytest.param(about_text({"pattern": "(?<!echo )rm -rf"}), " " * 1_100_000 + "rm -rf", id="padding"),
        pytest.param(about_text({"not": {"items": BACKTRACKING}}), SHORT_RUNS, id="many strings"),
    ],
)
async def test_a_call_needs_approval_if_approval_when_cannot_be_checked(session, model, when, text):
    await session.register("t", approval="blocking", approval_when=when)
    model.script(call_with(text))
    await session.begin("Go")
    await session.client.until(lambda: session.events("approval.updated") or session.events("tool.call.request"))
    assert session.events("tool.call.request") == []


async def test_a_pattern_that_was_checked_and_does_not_match_needs_no_approval(session, model):
    await session.register("t", approval="blocking", approval_when=about_text(BACKTRACKING))
    model.script(call_with("harmless"))
    await session.begin("Go")
    assert (await session.next_call())["input"] == {"text": "harmless"}


async def test_an_answer_that_cannot_be_checked_is_invalid(session, model):
    model.script(*[json.dumps({"text": LONG_RUN})] * 3)
    failure = await session.refused("session.send", message="Go", output_schema=about_text(BACKTRACKING))
    assert (failure["code"], "too much time or memory" in failure["error"]) == ("output_invalid", True)


@pytest.mark.parametrize(
    ("command", "payload", "field"),
    [
        ("tool.register", {"tool_name": "t"}, "schema"),
        ("tool.register", {"tool_name": "t", "approval": "blocking"}, "approval_when"),
        ("session.send", {"message": "Go"}, "output_schema"),
    ],
)
async def test_a_schema_is_refused_if_it_is_huge_or_refers_outside_itself(session, tmp_path, command, payload, field):
    (tmp_path / "usable.json").write_text('{"type": "object"}')
    for schema, code in [
        ({"description": "x" * (1 << 20)}, "limit_exceeded"),
        ({"$ref": (tmp_path / "usable.json").as_uri()}, "invalid_request"),
        (about_text({"pattern": "((a{999}){999}){999}"}), "invalid_request"),
    ]:
        failure = await session.refused(command, **payload, **{field: schema})
        assert (failure["code"], failure["error"].split()[0]) == (code, field)


async def test_sessions_with_a_costly_schema_hold_up_no_other_session(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)
    inputs = {"Go": "a", "Burn": SHORT_RUNS}
    model.respond_with(
        lambda request: call_with(inputs[text]) if (text := request.turns[-1].text) in inputs else "Done"
    )
    other = client.session()
    await other.register("t", schema=about_text({"pattern": "^a$"}))
    costly = [client.session() for _ in range(12)]
    for session in costly:
        await session.register("t", schema=about_text({"items": BACKTRACKING}))
    for session in costly:
        await session.begin("Burn")
    await client.event("tool.call.result")

    sending = await other.start("session.send", message="Go")
    await other.answer()
    assert (await client.result(sending))["content"] == "Done"
    assert len(client.events("tool.call.result")) < len(costly) / 2

    workers = psutil.Process(kernel.process.pid).children()
    assert 0 < len(workers) <= 2
    await kernel.kill()
    await eventually(lambda: not any(map(_is_alive, workers)), timeout=60)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
