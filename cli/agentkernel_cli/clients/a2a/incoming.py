"""Handles a caller's message, which either starts a task or replies to a task's question."""

import hashlib
import uuid

from a2a.types import Message, TaskState
from a2a.utils.errors import InternalError, InvalidParamsError, UnsupportedOperationError

from agentkernel_cli.clients.a2a import hops, input_required, task_store
from agentkernel_cli.clients.a2a.config import Config
from agentkernel_cli.clients.a2a.parts import content_of
from agentkernel_cli.clients.a2a.tasks import Snapshot, Tasks, is_task, task_from_run
from agentkernel_client import KernelError, Session

_REUSED = "This messageId was used for another message; give each message an id of its own."


async def accept(tasks: Tasks, config: Config, message: Message, traceparent: str) -> Snapshot:
    try:
        return await (_reply(tasks, message) if message.task_id else _start(tasks, config, message, traceparent))
    except KernelError as error:
        if error.code == "conflict":
            raise InvalidParamsError(_REUSED) from None
        raise


def _key(message: Message) -> str:
    return f"a2a-{uuid.uuid5(uuid.NAMESPACE_URL, message.message_id)}"


async def _start(tasks: Tasks, config: Config, message: Message, traceparent: str) -> Snapshot:
    content = content_of(message.parts)
    if not (content.text.strip() or content.images or content.audio or content.videos or content.documents):
        raise InvalidParamsError("The message is empty; give some text, data or a file.")
    # A new context's id is derived from its first message, so a retry of that message finds the same context.
    session = tasks.kernel.session(message.context_id or _key(message))
    a2a_metadata = {"context_id": session.id, "message_id": message.message_id, "hops": hops.of_message(message)}
    await _set_up(session, config)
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
                "metadata": {"a2a": a2a_metadata},
                "idempotency_key": _key(message),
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


async def _set_up(session: Session, config: Config) -> None:
    settings = config.model_dump_json(include={"prompt", "profile", "toolsets", "tools", "questions"})
    digest = hashlib.sha256(settings.encode()).hexdigest()[:16]
    info = await session.info()
    if info["metadata"].get("a2a_setup") == digest:
        return
    if "a2a_setup" not in info["metadata"]:
        if info["session"] is not None:
            raise InvalidParamsError("This contextId names a session that A2A did not make; give another, or none.")
        # Mark the session first, so that an interrupted setup is not mistaken for another application's session.
        await session.update(metadata={"a2a_setup": ""})
    if config.profile is not None:
        try:
            await session.provider_update(profile=config.profile)
        except KernelError as error:
            raise InternalError(f"The profile in the gateway's config file was refused. {error}") from None
    if config.prompt is not None:
        await session.system_prompt_set(system_prompt=config.prompt)
    # A child agent would inherit the tool, and its question would reach nobody.
    if config.questions and "agents" not in (info["toolsets"] if config.toolsets is None else config.toolsets):
        await input_required.offer(session)
    elif any(tool["name"] == input_required.TOOL for tool in (await session.tool_list())["tools"]):
        await session.unregister(input_required.TOOL)
    metadata = info["metadata"] | {"a2a_setup": digest}
    # Store the digest last, so that an interrupted setup is repeated.
    await session.call(
        "session.update", {"toolsets": config.toolsets, "shared_tools": config.tools, "metadata": metadata}
    )


async def _reply(tasks: Tasks, message: Message) -> Snapshot:
    snapshot = await tasks.snapshot(await tasks.find(message.task_id))
    task, session = snapshot.task, tasks.kernel.session(snapshot.task.context_id)
    if message.context_id not in ("", task.context_id):
        raise InvalidParamsError("The task belongs to another context; give its own contextId, or none.")
    if message.message_id == snapshot.run["metadata"]["a2a"]["message_id"]:
        return snapshot
    reply = {"message_id": message.message_id, "reply": content_of(message.parts).text}
    replies = task_store.select(await task_store.read(session), "reply", task.id)
    if earlier := next((each.body for each in replies if each.body["message_id"] == message.message_id), None):
        if earlier | reply != earlier:
            raise InvalidParamsError(_REUSED)
        if snapshot.question is None or snapshot.question.id != earlier["question_id"]:
            return snapshot
    if snapshot.question is None:
        state = "has ended" if snapshot.has_ended else "has asked nothing"
        raise UnsupportedOperationError(f"The task {state}; send the message with its contextId and no taskId.")
    command, payload = input_required.command_for(snapshot.question, message)
    # Store the reply first, so that a retry after a gateway crash can only answer this same question.
    asked = {"question_id": snapshot.question.id, "question": snapshot.question.parts[0].text}
    record = await task_store.add(session, "reply", task.id, reply | asked)
    try:
        if not await input_required.settle(session, command, payload):
            raise KernelError("invalid_request", "The question was already answered; use GetTask to see the task.")
    except KernelError as error:
        if error.code in ("invalid_request", "limit_exceeded"):
            await task_store.remove(session, record)
        raise
    task.status.state = TaskState.TASK_STATE_WORKING
    task.status.ClearField("message")
    return Snapshot(task, snapshot.run, snapshot.seq)
