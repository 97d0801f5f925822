"""Queries that must give the same answers on SQLite and on Postgres."""

import json

from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.timestamps import timestamp
from tests.harness import agentkernel
from tests.store.folders import rust_folder


async def test_sessions_are_listed_by_any_number_of_metadata_keys(client):
    wide, narrow = client.session(), client.session()
    metadata = {f"{wide.id} {number}": number for number in range(1100)}
    await wide.call("session.update", metadata=metadata)
    await narrow.call("session.update", metadata=dict(list(metadata.items())[:-1]))

    async def listed(wanted):
        return {each["session_id"] for each in (await client.call("session.list", metadata=wanted))["sessions"]}

    assert await listed(metadata) == {wide.id}
    assert await listed({f"{wide.id} 7": 7}) == {wide.id, narrow.id}
    assert await listed(metadata | {f"{wide.id} 0": "other"}) == set()
    assert await listed(metadata | {str(number): 0 for number in range(70_000)}) == set()


async def test_prune_goes_by_the_last_message_or_by_a_later_creation(new_kernel, connect, tmp_path):
    kernel = await new_kernel()
    for name in ("old", "new prompt", "new message", "forked", "old and empty", "stale summary"):
        folder = rust_folder(tmp_path / "import" / name, name)
        for path in folder.iterdir():
            path.write_text(path.read_text().replace("2026-05-18", "2020-05-18"))
    for name in ("messages.jsonl", "context_state.json"):
        (tmp_path / "import/old and empty" / name).unlink()
    (tmp_path / "import/old and empty/messages.jsonl").touch()
    path = tmp_path / "import/stale summary/messages.jsonl"
    *earlier, last = path.read_text().removesuffix("\n").split("\n")
    path.write_text("\n".join([*earlier, json.dumps(json.loads(last) | {"created_at": timestamp(now_ms())}), ""]))
    assert (await agentkernel("import", tmp_path / "import", *kernel.where)).stderr == ""
    client = await connect(kernel)
    await client.call("system_prompt.set", "new prompt", system_prompt="Be kind.")
    await client.session("new message").insert("user", "Hello.")
    await client.call("session.fork", "forked", source_session_id="forked", new_session_id="new fork")
    await client.call("session.update", "new and empty", title="Empty")

    assert (await agentkernel("sessions", "prune", "--older-than", "30d", *kernel.where)).returncode == 0

    left = {each["session_id"] for each in (await client.call("session.list"))["sessions"]}
    assert left == {"new message", "new fork", "new and empty", "stale summary"}
