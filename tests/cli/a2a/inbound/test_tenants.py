import httpx
import pytest
from a2a import types as wire
from a2a.client import A2AClientError
from a2a.utils import errors

from agentkernel_client import connect
from agentkernel_server.testing import Gate, Reply
from tests.cli.a2a.agents import Gateway, answer, asking, begin, send
from tests.harness import agentkernel, eventually


async def test_the_callers_token_is_the_kernels_so_tenants_hold(
    new_kernel, start, tmp_path, connect_agent, model, receiver
):
    kernel = await new_kernel(model=model)

    async def token(*arguments):
        return (await agentkernel("token", *arguments, "--data-dir", kernel.data_dir)).stdout.strip()

    tokens = {name: await token("create", "--tenant", name) for name in ("acme", "bolt")}
    gateway = await start(Gateway(tmp_path, kernel, f'allow_push = ["{receiver.url}"]', "--token", tokens["acme"]))
    acme, bolt = await connect_agent(gateway, token=tokens["acme"]), await connect_agent(gateway, token=tokens["bolt"])
    gate, same = Gate(), {"context_id": "same", "message_id": "same"}
    model.respond_with(lambda request: Reply([gate, f"For {request.turns[0].text}"]))
    ours = await begin(acme, "acme", push={"url": f"{receiver.url}/acme"}, **same)
    theirs = await begin(bolt, "bolt", push={"url": f"{receiver.url}/bolt"}, **same)

    assert [each.id for each in (await bolt.list_tasks(wire.ListTasksRequest())).tasks] == [theirs.id]
    streamer = await connect_agent(gateway, token=tokens["bolt"], streaming=True, binding="HTTP+JSON")
    for attempt in [
        lambda: bolt.get_task(wire.GetTaskRequest(id=ours.id)),
        lambda: bolt.cancel_task(wire.CancelTaskRequest(id=ours.id)),
        lambda: send(bolt, "yes", task_id=ours.id),
        lambda: anext(streamer.subscribe(wire.SubscribeToTaskRequest(id=ours.id))),
        lambda: bolt.list_task_push_notification_configs(wire.ListTaskPushNotificationConfigsRequest(task_id=ours.id)),
        lambda: bolt.create_task_push_notification_config(
            wire.TaskPushNotificationConfig(task_id=ours.id, url=receiver.url)
        ),
    ]:
        with pytest.raises(errors.TaskNotFoundError):
            await attempt()
    with pytest.raises(errors.InvalidParamsError, match="not the token's"):
        await bolt.get_task(wire.GetTaskRequest(id=ours.id, tenant="acme"))
    # The gateway's own token is not used for callers.
    for wrong in ("", "wrong"):
        with pytest.raises(A2AClientError, match="401"):
            await send(await connect_agent(gateway, token=wrong), "Hello")

    await gateway.kill()
    gate.open()
    await gateway.start()
    assert (await receiver.next()).path == "/acme"
    assert receiver.posts.empty()
    bolt = await connect_agent(gateway, token=tokens["bolt"])
    await bolt.get_task(wire.GetTaskRequest(id=theirs.id))
    post = await receiver.next()
    assert (post.path, post.body["task"]["artifacts"][0]["parts"]) == ("/bolt", [{"text": "For bolt"}])
    async with connect(kernel.url, token=tokens["acme"]) as backend:
        assert [run["run_id"] for run in (await backend.run_list())["runs"]] == [ours.id]
    assert answer(await bolt.get_task(wire.GetTaskRequest(id=theirs.id))) == "For bolt"

    model.script(asking("Which?"), "Done.")
    asked = await send(bolt, "Ask")
    await send(bolt, "This", task_id=asked.id)
    observer = await token("create", "--tenant", "bolt", "--role", "observer")
    await token("revoke", tokens["bolt"])
    async with httpx.AsyncClient(base_url=gateway.url, timeout=60) as http:
        assert (await http.get("/.well-known/agent-card.json")).json()["security"] == [{"bearer": []}]

        headers = {"Authorization": f"Bearer {observer}", "A2A-Version": "1.0"}
        sent = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}}
        calls = [
            {"jsonrpc": "2.0", "id": 1, "method": name, "params": sent}
            for name in ("SendMessage", "SendStreamingMessage")
        ]
        for path, body in [("/message:send", sent), ("/message:stream", sent), *(("/", call) for call in calls)]:
            refused = await http.post(path, json=body, headers=headers)
            assert refused.status_code == 403, (path, refused.text)
            assert refused.json()["error"]["message"] == "This token can only read; use one with the role client."
        assert (await http.get(f"/tasks/{theirs.id}", headers=headers)).status_code == 200
        history = (await http.get(f"/tasks/{asked.id}", headers=headers)).json()["history"]
        assert [each["parts"][0]["text"] for each in history] == ["Ask", "Which?", "This"]

        async def status():
            return (await http.get("/tasks", headers={"Authorization": f"Bearer {tokens['bolt']}"})).status_code

        async def is_refused():
            return await status() == 401

        await eventually(is_refused)
        await kernel.kill()
        assert await status() == 503
