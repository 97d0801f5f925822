"""Handles a caller's message, which either starts a task or replies to a task's question."""

import uuid
from typing import Any

from a2a.types import Message, TaskState
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict

from agentkernel_cli.clients.a2a import hops
from agentkernel_cli.clients.a2a.inbound import contexts, input_required, task_store
from agentkernel_cli.clients.a2a.inbound.config import Config
from agentkernel_cli.clients.a2a.inbound.tasks import Snapshot, Tasks, is_task, task_from_run
from agentkernel_cli.clients.a2a.parts import content_of, with_integers
from agentkernel_client import KernelError

_SCHEMA_KEY = "agentkernel.output_schema"
_REUSED = "This messageId was used for another message; give each message an id of its own."


async def accept(tasks: Tasks, config: Config, agent: str, message: Message, traceparent: str) -> Snapshot:
    try:
        if message.task_id:
            return await _reply(tasks, message)
        return await _start(tasks, config, agent, message, traceparent)
    except KernelError as error:
        if error.code == "conflict":
            raise InvalidParamsError(_REUSED) from None
        raise


def _key(message: Message, agent: str) -> str:
    """A caller may send one message to several agents."""
    namespace = uuid.uuid5(uuid.NAMESPACE_OID, agent) if agent else uuid.NAMESPACE_URL
    return f"a2a-{uuid.uuid5(namespace, message.message_id)}"


def _output_schema(config: Config, agent: str, message: Message) -> dict[str, Any] | None:
    fixed, asked = config.output_schema_of(agent), MessageToDict(message.metadata).get(_SCHEMA_KEY)
    if asked is None:
        return fixed
    if fixed is not None:
        raise InvalidParamsError(f"This agent has an output schema of its own; leave {_SCHEMA_KEY} out.")
    if not isinstance(asked, dict):
        raise InvalidParamsError(f"{_SCHEMA_KEY} in the message's metadata is not an object; give a JSON Schema.")
    return dict(with_integers(asked))


async def _start(tasks: Tasks, config: Config, agent: str, message: Message, traceparent: str) -> Snapshot:
    content = content_of(message.parts)
    if not (content.text.strip() or content.images or content.audio or content.videos or content.documents):
        raise InvalidParamsError("The message is empty; give some text, data or a file.")
    # A new context's id is derived from its first message, so a retry of that message finds the same context.
    session = tasks.kernel.session(message.context_id or _key(message, agent))
    a2a_metadata = {"context_id": session.id, "message_id": message.message_id, "hops": hops.of_message(message)}
    if agent:
        a2a_metadata["agent"] = agent
    output_schema = _output_schema(config, agent, message)
    await contexts.set_up(session, config, agent)
    before = await session.state(omit_media=True)
    earlier, waiting = [each["run_id"] for each in before["queued_runs"]], None
    if active := before["active_run"]:
        earlier.append(active["run_id"])
        if is_task(run := await tasks.kernel.run_get(run_id=active["run_id"])):
            waiting = (await tasks.snapshot(run)).question and run["run_id"]
    try:
        sent = await session.call(
            "session.send",
            {
                "message": content.text,
                "images": content.images,
                "audio": content.audio,
                "videos": content.videos,
                "documents": content.documents,
                "output_schema": output_schema,
                "metadata": {"a2a": a2a_metadata},
                "idempotency_key": _key(message, agent),
                "traceparent": traceparent,
                # If queued behind an open question, the message would wait for a reply from its own caller.
                "if_busy": "reject" if waiting else "queue",
                "wait": False,
            },
        )
    except KernelError as error:
        if error.code == "session_busy":
            problem = f"The task {waiting} in this context waits for input; reply with its taskId, or cancel it."
            raise InvalidParamsError(problem) from None
        if error.run_id is None:
            raise
        return await tasks.snapshot(await tasks.find(error.run_id))
    run = await tasks.find(sent["run_id"])
    if sent["run_id"] in earlier or sent["status"] not in ("queued", "running"):
        return await tasks.snapshot(run)
    # Return the task's initial state, so that its stream is the same however fast the model is.
    run = {**run, "status": "queued", "finished_at": None}
    return Snapshot(task_from_run(run), run, before["current_seq"])


async def _reply(tasks: Tasks, message: Message) -> Snapshot:
    snapshot = await tasks.snapshot(await tasks.find(message.task_id))
    task, session = snapshot.task, tasks.kernel.session(snapshot.task.context_id)
    if message.context_id not in ("", task.context_id):
        raise InvalidParamsError("The task belongs to another context; give its own contextId, or none.")
    if message.message_id == snapshot.run["metadata"]["a2a"]["message_id"]:
        return snapshot
    key = task_store.key_of("reply", task.id, message.message_id)
    reply = {"message_id": message.message_id, "digest": task_store.digest(content_of(message.parts).text)}
    if earlier := (await session.store_get(key=key))["value"]:
        if earlier | reply != earlier:
            raise InvalidParamsError(_REUSED)
        if snapshot.question is None or snapshot.question.id != earlier["question_id"]:
            return snapshot
    if snapshot.question is None:
        state = "has ended" if snapshot.has_ended else "has asked nothing"
        raise UnsupportedOperationError(f"The task {state}; send the message with its contextId and no taskId.")
    command, payload = input_required.command_for(snapshot.question, message)
    # Record the reply first, so that a retry after a gateway crash can only answer this same question.
    await session.store_set(key=key, value=reply | {"question_id": snapshot.question.id})
    try:
        if not await input_required.settle(session, command, payload):
            raise KernelError("invalid_request", "The question was already answered; use GetTask to see the task.")
    except KernelError as error:
        if error.code in ("invalid_request", "limit_exceeded"):
            await session.store_delete(key=key)
        raise
    task.status.state = TaskState.TASK_STATE_WORKING
    task.status.ClearField("message")
    return Snapshot(task, snapshot.run, snapshot.seq)
