"""Every case of cases.json, through a real kernel."""

import asyncio

import pytest

from agentkernel_server.testing import Raw
from tests.harness import Refused
from tests.providers.sessions import streamed
from tests.providers.streams import CASES, pieces


@pytest.mark.parametrize(
    "case",
    [
        # Thinking whose signature is refused has to leave the history.
        pytest.param(case, id=case["name"], marks=[pytest.mark.edits_history] * ("stale-signature" in case["name"]))
        for case in CASES
    ],
)
async def test_a_reported_fault_is_handled(session, model, case):
    replies = [
        Raw(
            pieces(reply["body"].encode(), reply.get("split_at", ())),
            reply["status"],
            reply["headers"],
            "abort" in reply,
        )
        for reply in case["replies"]
    ]
    model.script(*replies)
    model.respond_with(lambda request: replies[-1])
    await session.use(model, case["protocol"])
    for tool in case.get("tools", ()):
        await session.register(tool["name"], schema=tool["schema"])

    async def answer_every_call():
        while True:
            await session.answer("ok")

    answering = asyncio.create_task(answer_every_call())
    try:
        result = await session.send("Is the shelf stocked?")
    except Refused as refusal:
        result = {"status": "failed", "error_code": refusal.payload["code"]}
    finally:
        answering.cancel()

    expected = case["expect"]
    calls = [event["payload"] for event in session.events("tool.call.request")]
    seen = result | {
        "requests": len(model.requests),
        "calls": [{"name": call["tool_name"], "input": call["input"]} for call in calls],
        "thinking": streamed(session, "thinking"),
        "usage": {name: result.get("usage", {}).get(name) for name in expected.get("usage", ())},
        "next_request_contains": [
            text for text in expected.get("next_request_contains", ()) if text.encode() in model.requests[1].raw
        ],
    }
    assert {name: seen.get(name) for name in expected} == expected
    if result["status"] == "completed":
        assert streamed(session) == expected["content"]
