from agentkernel_server.testing import Call, Reply

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}


def calling(*names, order=17):
    return Reply(calls=[Call(name, {"order": order}) for name in names])


async def record(session, model, message, *replies, **options):
    """Plays one turn, in which each call is answered with its tool's name."""
    model.script(*replies)
    run_id = await session.begin(message, **options)
    for call in (call for reply in replies for call in getattr(reply, "calls", ())):
        await session.answer(f"result of {call.name}", tool_name=call.name)
    assert (await session.end_of(run_id))["status"] == "completed"
    return run_id


def verdicts(report):
    """For each turn, each call's status and name."""
    return [
        [(call["status"], (call["replayed"] or call["recorded"])["name"]) for call in turn["calls"]]
        for turn in report["turns"]
    ]


async def session_ids(client):
    return sorted(each["session_id"] for each in (await client.call("session.list"))["sessions"])
