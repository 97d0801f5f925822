"""Push notifications, and what outlives a restart."""

import asyncio
import re

import pytest
from a2a import types as wire
from a2a.utils import errors
from aiohttp import web
from google.protobuf.json_format import ParseDict

from agentkernel_server.testing import Gate, Reply
from tests.cli.a2a.agents import Gateway, answer, asking, begin, events, request, said, send, state
from tests.cli.a2a.receiver import Receiver
from tests.harness import eventually


@pytest.fixture
async def pushing(start, tmp_path, served_kernel, backend, receiver):
    return await start(Gateway(tmp_path, served_kernel, f'allow_push = ["{receiver.url}/hooks"]'))


def task_in(post):
    return ParseDict(post.body, wire.StreamResponse()).task


async def nothing_is_owed(backend, task):
    async def check():
        return (await backend.session(task.context_id).info())["metadata"]["a2a_push"] is False

    await eventually(check)


async def test_settings_are_kept_and_each_question_and_end_is_pushed(
    pushing, connect_agent, model, receiver, backend, served_kernel
):
    for binding in ("JSONRPC", "HTTP+JSON"):
        agent = await connect_agent(pushing, binding=binding)
        model.script(asking("Which?"), "Done.")
        task = await begin(agent, "Go", push={"url": f"{receiver.url}/hooks/first", "token": "mine"})
        post = await receiver.next()
        assert (post.path, post.headers["X-A2A-Notification-Token"]) == ("/hooks/first", "mine")
        assert (task_in(post).id, said(task_in(post))) == (task.id, "Which?")

        await backend.session(task.context_id).context_seed_clear()
        second = {"task_id": task.id, "id": "second"}
        setting = wire.TaskPushNotificationConfig(
            url=f"{receiver.url}/hooks", authentication={"scheme": "Bearer", "credentials": "secret"}, **second
        )
        assert await agent.create_task_push_notification_config(setting) == setting
        assert (await receiver.next()).headers["Authorization"] == "Bearer secret"
        getting = wire.GetTaskPushNotificationConfigRequest(**second)
        assert await agent.get_task_push_notification_config(getting) == setting
        listing = wire.ListTaskPushNotificationConfigsRequest(task_id=task.id)
        listed = await agent.list_task_push_notification_configs(listing)
        assert [each.id for each in listed.configs] == [task.id, "second"]
        await agent.delete_task_push_notification_config(wire.DeleteTaskPushNotificationConfigRequest(**second))
        with pytest.raises(errors.TaskNotFoundError):
            await agent.get_task_push_notification_config(getting)

        await send(agent, "This", task_id=task.id)
        post = await receiver.next()
        assert (post.path, state(task_in(post)), answer(task_in(post))) == ("/hooks/first", "completed", "Done.")
        await nothing_is_owed(backend, task)
        assert receiver.posts.empty()
        assert "mine" not in model.requests[-1].text
        for file in served_kernel.folder(task.context_id).iterdir():
            assert not {'"mine', '"secret'} & set(re.findall(r'"\w+', file.read_text())), file


async def test_a_push_is_tried_again_and_goes_only_to_allowed_urls(pushing, connect_agent, model, receiver, backend):
    agent = await connect_agent(pushing)
    async with Receiver() as stranger:
        for url in [
            f"{stranger.url}/hooks",
            f"{receiver.url}/other",
            f"{receiver.url}/hooks-too",
            f"{receiver.url}/hooks/../other",
            f"{receiver.url}/hooks/%2e%2e/other",
            f"{receiver.url}@{stranger.url.removeprefix('http://')}/hooks",
            "not a URL",
        ]:
            with pytest.raises(errors.InvalidParamsError, match="not allowed"):
                await begin(agent, "Go", push={"url": url})
        with pytest.raises(errors.InvalidParamsError, match="printable ASCII"):
            await begin(agent, "Go", push={"url": f"{receiver.url}/hooks", "token": "two\r\nlines"})
        assert model.requests == []

        receiver.answers += [web.Response(status=503), web.Response(status=429)]
        task = await begin(agent, "Go", push={"url": f"{receiver.url}/hooks"})
        await nothing_is_owed(backend, task)
        assert [task_in(receiver.posts.get_nowait()).id for _ in range(3)] == [task.id] * 3

        with pytest.raises(errors.InvalidParamsError, match="not allowed"):
            setting = wire.TaskPushNotificationConfig(task_id=task.id, url=stranger.url)
            await agent.create_task_push_notification_config(setting)
        receiver.answers.append(web.Response(status=307, headers={"Location": stranger.url}))
        await nothing_is_owed(backend, await begin(agent, "Go", push={"url": f"{receiver.url}/hooks"}))
        assert (receiver.posts.qsize(), stranger.posts.qsize()) == (1, 0)
        assert "HTTP 307" in pushing.log

    model.script(Reply([Gate()]))
    task = await begin(agent, "Go")
    settings = [
        wire.TaskPushNotificationConfig(task_id=task.id, id=str(n), url=f"{receiver.url}/hooks") for n in range(11)
    ]
    for setting in settings[:10]:
        await agent.create_task_push_notification_config(setting)
    with pytest.raises(errors.InvalidParamsError, match="10 push settings already"):
        await agent.create_task_push_notification_config(settings[10])
    await backend.session(task.context_id).delete(permanent=True)
    with pytest.raises(errors.TaskNotFoundError):
        await agent.get_task(wire.GetTaskRequest(id=task.id))


async def test_tasks_questions_and_pushes_outlive_a_killed_gateway(pushing, connect_agent, model, receiver, backend):
    agent, gate = await connect_agent(pushing), Gate()
    model.script(asking("Which?"), Reply([gate, "Made meanwhile."]), Reply([gate, "Unheard."]), "Thanks.")
    waiting = await send(
        agent, "Ask", configuration={"task_push_notification_config": {"url": f"{receiver.url}/hooks/a"}}
    )
    assert said(task_in(await receiver.next())) == "Which?"

    async def is_noted():
        [record] = (await backend.session(waiting.context_id).store_list(prefix="a2a/push/"))["entries"]
        return record["value"]["sent"]

    await eventually(is_noted)
    running = await begin(agent, "Work", push={"url": f"{receiver.url}/hooks/b"}, message_id="before the restart")
    await model.wait_for_requests(2)
    withdrawn = await begin(agent, "Work", push={"url": f"{receiver.url}/hooks/c"})
    await pushing.kill()
    gate.open()
    await backend.run_get(run_id=running.id, wait=True)
    await backend.run_get(run_id=withdrawn.id, wait=True)
    narrower = f'allow_push = ["{receiver.url}/hooks/a", "{receiver.url}/hooks/b"]'
    pushing.config_path.write_text(f'{narrower}\ntoolsets = ["agents"]')
    await pushing.start()

    post = await receiver.next()
    assert (post.path, answer(task_in(post))) == ("/hooks/b", "Made meanwhile.")
    agent = await connect_agent(pushing)
    assert (await send(agent, "Work", message_id="before the restart")).id == running.id
    assert await agent.get_task(wire.GetTaskRequest(id=waiting.id)) == waiting
    assert answer(await send(agent, "This", task_id=waiting.id)) == "Thanks."
    post = await receiver.next()
    assert (post.path, state(task_in(post))) == ("/hooks/a", "completed")
    await nothing_is_owed(backend, withdrawn)
    assert receiver.posts.empty()

    model.script("Set up anew.")
    await send(agent, "Next", context_id=waiting.context_id)
    assert {"ask_caller", "agent_spawn"} & set(model.requests[-1].tools) == {"agent_spawn"}


async def test_a_stream_goes_on_through_a_crash_of_the_kernel_and_a_task_through_a_stop_of_the_gateway(
    new_kernel, start, tmp_path, connect_agent, model
):
    kernel = await new_kernel(model=model)
    gateway = await start(Gateway(tmp_path, kernel))
    streamer, agent = await connect_agent(gateway, streaming=True), await connect_agent(gateway)
    model.script(Reply(["Lost ", Gate()]), "Whole.")
    chunks = []
    async for each in streamer.send_message(request("Go")):
        if each.HasField("artifact_update"):
            chunks.append((each.artifact_update.artifact.parts[0].text, each.artifact_update.append))
            if len(chunks) == 1:
                await kernel.crash_and_restart()
    assert chunks == [("Lost ", False), ("Whole.", False), ("", True)]

    gate, sent = Gate(), [request("Go"), request("Go")]
    model.respond_with(lambda _: Reply([gate, "Done."]))
    calls = asyncio.gather(events(streamer, sent[0]), events(agent, sent[1]), return_exceptions=True)
    await model.wait_for_requests(4)
    assert await asyncio.to_thread(gateway.end) == 0
    assert ["The gateway is stopping" in str(each) for each in await calls] == [True, True]
    gate.open()
    await gateway.start()
    assert [answer((await events(agent, each))[0].task) for each in sent] == ["Done.", "Done."]
    assert len(model.requests) == 4
