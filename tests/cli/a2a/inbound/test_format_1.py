"""The gateway's records of format 1, which were seeds, move to the private store."""

import contextlib
import json
import shutil
import sqlite3
import time
from pathlib import Path

import pytest
from a2a import types as wire
from a2a.utils import errors

from agentkernel_client import connect
from tests.cli.a2a.agents import Gateway, answer, said, send
from tests.cli.a2a.inbound.test_push import task_in
from tests.harness import Kernel, agentkernel, eventually
from tests.harness.cluster import Cluster
from tests.harness.kernel import killed_at_the_end

FOLDER = Path(__file__).parents[3] / "fixtures/format-1-a2a"
FACTS = json.loads((FOLDER / "facts.json").read_text())
CONTEXTS = ("asking", "owed", "withdrawn")


@pytest.fixture
async def upgraded(request, tmp_path, model, receiver):
    """A kernel, or a cluster, on the fixture's data. Its push URLs name this test's receiver."""
    data = shutil.copytree(FOLDER, tmp_path / "kernel/data")
    with contextlib.closing(sqlite3.connect(data / "kernel.db")) as database, database:
        update = "UPDATE documents SET body = CAST(replace(CAST(body AS TEXT), ?, ?) AS BLOB)"
        database.execute(update, (FACTS["receiver"], receiver.url))
        # The question has been open since the folder was made, and would have timed out.
        now = "json_set(CAST(body AS TEXT), '$.created_ms', :now, '$.active_ms', :now)"
        database.execute(f"UPDATE calls SET body = CAST({now} AS BLOB)", {"now": time.time_ns() // 10**6})
    flags = ("--base-url", model.url, "--model", "scripted", "--drain-seconds", 0)
    async with killed_at_the_end() as kernels:
        if getattr(request, "param", None) == "cluster":
            kernels.append(Cluster(tmp_path / "cluster", request.getfixturevalue("services"), *flags))
            assert (await agentkernel("migrate", "--data-dir", data, *kernels[0].where)).returncode == 0
        else:
            kernels.append(Kernel(data.parent, *flags))
        yield await kernels[0].start()


@pytest.mark.parametrize("upgraded", ["one node", "cluster"], indirect=True)
async def test_credentials_leave_seeds_events_and_files_with_no_gateway_running(upgraded):
    assert all("secret-" in (FOLDER / "sessions" / each / "events.jsonl").read_text() for each in CONTEXTS)
    async with connect(upgraded.url, token="") as backend:

        async def is_clean():
            sessions = list(map(backend.session, CONTEXTS))
            shown = [(await each.context_preview(), await each.events_pull(limit=1000)) for each in sessions]
            return "secret-" not in str(shown)

        await eventually(is_clean)
        seeds = [seed for each in CONTEXTS for seed in (await backend.session(each).context_preview())["seeds"]]
        assert [seed["content"] for seed in seeds] == ["a2a:[of the application]"]
    if isinstance(upgraded, Kernel):
        assert await upgraded.stop() == 0
        files = [path for each in CONTEXTS for path in upgraded.folder(each).iterdir()]
        assert (len(files), [path for path in files if "secret-" in path.read_text()]) == (9, [])
        database = (upgraded.data_dir / "kernel.db").read_bytes()
        assert [database.count(f"secret-{each}".encode()) for each in CONTEXTS] == [1, 1, 0]


async def test_replies_and_pushes_go_on_where_they_were(upgraded, start, tmp_path, connect_agent, model, receiver):
    agent = await connect_agent(await start(Gateway(tmp_path, upgraded, f'allow_push = ["{receiver.url}"]')))
    post = await receiver.next()
    assert (post.path, post.headers["Authorization"]) == ("/owed", "Bearer secret-owed")
    assert (task_in(post).id, answer(task_in(post))) == (FACTS["owed"], "Made meanwhile.")

    task_id = FACTS["waiting"]
    assert said(await send(agent, "Oslo", task_id=task_id, message_id="first reply")) == "Which day?"
    with pytest.raises(errors.InvalidParamsError, match="used for another message"):
        await send(agent, "Rome", task_id=task_id, message_id="first reply")
    model.script("Booked.")
    done = await send(agent, "Monday", task_id=task_id, message_id="second reply")
    assert [each.parts[0].text for each in done.history] == [
        "Book a trip",
        "Which city?",
        "Oslo",
        "Which day?",
        "Monday",
    ]
    assert [each.message_id for each in done.history[2::2]] == ["first reply", "second reply"]
    # The second question had been pushed already.
    post = await receiver.next()
    assert (answer(task_in(post)), post.headers["X-A2A-Notification-Token"]) == ("Booked.", "secret-asking")
    await agent.delete_task_push_notification_config(
        wire.DeleteTaskPushNotificationConfigRequest(task_id=task_id, id=task_id)
    )
    listing = wire.ListTaskPushNotificationConfigsRequest(task_id=task_id)
    assert not (await agent.list_task_push_notification_configs(listing)).configs
