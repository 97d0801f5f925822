"""Drives every method of A2A 0.3 with the official client of that version, and prints what it saw."""

import asyncio
import importlib.metadata
import json
import sys
import uuid

import httpx
from a2a import types as wire
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory


def message(*parts, **fields):
    parts = [wire.TextPart(text=each) if isinstance(each, str) else each for each in parts]
    return wire.Message(message_id=uuid.uuid4().hex, role="user", parts=parts, **fields)


def brief(task):
    parts = [part for each in task.artifacts or () for part in each.parts]
    parts = task.status.message.parts if task.status.message else parts
    return [task.status.state.value, "".join(part.root.text for part in parts)]


async def last(stream):
    return [task async for task, _ in stream][-1]


async def main(url, hook):
    seen = {"version": importlib.metadata.version("a2a-sdk")[:3]}
    async with httpx.AsyncClient(timeout=60) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        agent, streamer = (
            ClientFactory(ClientConfig(httpx_client=http, streaming=each)).create(card) for each in (False, True)
        )

        async def call(request, response):
            """The client has the types of these methods, but no way to send them."""
            body = request.model_dump(mode="json", exclude_none=True)
            return response.model_validate((await http.post(url, json=body)).json()).result

        file = wire.FilePart(file=wire.FileWithBytes(bytes="SGk=", name="a.txt"))
        task = await last(agent.send_message(message("Read", wire.DataPart(data={"n": 1}), file)))
        seen["send"] = brief(task)
        seen["get"] = brief(await agent.get_task(wire.TaskQueryParams(id=task.id)))
        seen["stream"] = brief(await last(streamer.send_message(message("More", context_id=task.context_id))))

        task = await last(streamer.send_message(message("Ask")))
        seen["question"] = brief(task)
        for name in ("kept", "dropped"):
            push = wire.PushNotificationConfig(id=name, url=f"{hook}/{name}")
            await agent.set_task_callback(
                wire.TaskPushNotificationConfig(task_id=task.id, push_notification_config=push)
            )
        dropped = {"id": task.id, "push_notification_config_id": "dropped"}
        got = await agent.get_task_callback(wire.GetTaskPushNotificationConfigParams(**dropped))
        seen["get push"] = got.push_notification_config.url.removeprefix(hook)
        await call(
            wire.DeleteTaskPushNotificationConfigRequest(id=1, params=dropped),
            wire.DeleteTaskPushNotificationConfigSuccessResponse,
        )
        listed = await call(
            wire.ListTaskPushNotificationConfigRequest(id=2, params={"id": task.id}),
            wire.ListTaskPushNotificationConfigSuccessResponse,
        )
        seen["list push"] = [each.push_notification_config.id for each in listed]

        subscription = streamer.resubscribe(wire.TaskIdParams(id=task.id))
        await anext(subscription)
        seen["reply"] = brief(await last(agent.send_message(message("This", task_id=task.id))))
        seen["resubscribe"] = brief(await last(subscription))

        task = await last(agent.send_message(message("Ask")))
        seen["cancel"] = brief(await agent.cancel_task(wire.TaskIdParams(id=task.id)))
        extended = await call(
            wire.GetAuthenticatedExtendedCardRequest(id=3), wire.GetAuthenticatedExtendedCardSuccessResponse
        )
        seen["cards"] = [card.name, (await agent.get_card()).name, extended.name]
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
