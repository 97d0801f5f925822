"""Steps that the tests of a whole kernel share."""

import base64

from agentkernel_server.testing import Call, Reply

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}


def encoded(data):
    return base64.b64encode(data).decode()


PDF = {"documents": [{"media_type": "application/pdf", "data": encoded(b"%PDF-1.7\n%%EOF"), "name": "a.pdf"}]}
VIDEO = {"videos": [encoded(b"\0\0\0\x18ftypisom\0\0\0\0isommp42")]}


def streamed(session, kind="text"):
    deltas = (event["payload"] for event in session.events("model.delta"))
    return "".join(delta["delta"] for delta in deltas if delta["event_type"] == kind)


def retries(session):
    return [event["payload"] for event in session.events("run.retrying")]


def warnings(session):
    return [event["payload"] for event in session.events("run.warning")]


def shown(session, kind="text"):
    """The deltas of the last step that no retry has voided."""
    deltas = []
    for event in session.events():
        if event["event_type"] in ("run.started", "run.retrying"):
            deltas = []
        elif event["event_type"] == "model.delta" and event["payload"]["event_type"] == kind:
            deltas.append(event["payload"]["delta"])
    return "".join(deltas)


async def tool_turn(session, model, *, thinking="", tool="lookup", **options):
    """One run with a call in it. Returns the request that carried the result."""
    model.script(Reply(thinking=thinking, calls=[Call(tool, {"item": "nails"})]), "Stocked.")
    sending = await session.start("session.send", message="Any nails?", **options)
    await session.answer("Twelve boxes")
    assert (await session.client.result(sending))["content"] == "Stocked."
    return model.requests[-1]


async def configured_kernel(new_kernel, folder, config, *flags, **options):
    # The data folder of a single kernel, and those of the two nodes that `--cluster` starts.
    for data_dir in ("data", "node0/data", "node1/data"):
        (folder / data_dir).mkdir(parents=True)
        (folder / data_dir / "config.toml").write_text(config)
    return await new_kernel(*flags, folder=folder, **options)
