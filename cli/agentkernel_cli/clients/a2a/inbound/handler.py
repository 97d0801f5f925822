"""A2A's methods, for every version and transport."""

import contextlib
import fnmatch
import logging
from collections.abc import AsyncGenerator, Iterator

from a2a import types as wire
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.utils import errors
from a2a.utils import task as paging
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE, INTERRUPTED_TASK_STATES
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.message import Message as Params

from agentkernel_cli.clients.a2a.inbound import incoming, push
from agentkernel_cli.clients.a2a.inbound.auth import READ_ONLY, Caller
from agentkernel_cli.clients.a2a.inbound.cards import card_for
from agentkernel_cli.clients.a2a.inbound.config import Config
from agentkernel_cli.clients.a2a.inbound.history import history_of
from agentkernel_cli.clients.a2a.inbound.tasks import Snapshot, Tasks, Update, status_update
from agentkernel_client import KernelError, Session

log = logging.getLogger(__name__)
_A2A_ERRORS = {
    "invalid_request": errors.InvalidParamsError,
    "limit_exceeded": errors.InvalidParamsError,
    "forbidden": errors.InvalidRequestError,
    "unauthorized": errors.InvalidRequestError,
}
_UNAVAILABLE_MESSAGES = {
    "unreachable": "The kernel is out of reach; send the same request again later.",
    "closed": "The gateway is stopping, and its tasks go on; send the same request again.",
}


class Handler(RequestHandler):
    def __init__(self, config: Config, pusher: push.Pusher) -> None:
        self._config = config
        self._pusher = pusher

    @contextlib.contextmanager
    def _serving(self, params: Params, context: ServerCallContext) -> Iterator[Tasks]:
        """Converts failures to A2A errors. The library would send the text of any other exception to the caller."""
        kernel, agent = _caller(context).kernel, _caller(context).agent_name
        try:
            validate_proto_required_fields(params)
            if context.tenant not in ("", kernel.hello["tenant"]):
                raise errors.InvalidParamsError("The request names a tenant that is not the token's; leave it out.")
            yield Tasks(kernel, agent.__eq__, approvals=self._config.caller_approves)
        except errors.A2AError:
            raise
        except KernelError as error:
            if error.code == "forbidden" and kernel.hello["role"] == "observer":
                _caller(context).denied.set()
                raise errors.InvalidRequestError(READ_ONLY) from None
            refusal = _A2A_ERRORS.get(error.code, errors.InternalError)
            raise refusal(_UNAVAILABLE_MESSAGES.get(error.code, error.message)) from None
        except Exception:
            log.exception("A request failed.")
            raise errors.InternalError("The gateway failed; its log has the details.") from None

    async def on_message_send(self, params: wire.SendMessageRequest, context: ServerCallContext) -> wire.Task:
        with self._serving(params, context) as tasks:
            snapshot = await self._accept(tasks, params, context)
            if params.configuration.return_immediately:
                return await _whole_task(tasks, snapshot, params.configuration)
            async for _ in _until_ended_or_waiting(tasks, snapshot):
                pass
            return await _whole_task(tasks, await tasks.snapshot(snapshot.run), params.configuration)

    async def on_message_send_stream(
        self, params: wire.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[wire.Task | Update]:
        with self._serving(params, context) as tasks:
            snapshot = await self._accept(tasks, params, context)
            yield await _whole_task(tasks, snapshot, params.configuration)
            async with contextlib.aclosing(_until_ended_or_waiting(tasks, snapshot)) as updates:
                async for update in updates:
                    yield update

    async def _accept(self, tasks: Tasks, params: wire.SendMessageRequest, context: ServerCallContext) -> Snapshot:
        paging.validate_history_length(params.configuration)
        if wants_push := params.configuration.HasField("task_push_notification_config"):
            self._pusher.check(params.configuration.task_push_notification_config)
        traceparent = context.state["headers"].get("traceparent", "")
        snapshot = await incoming.accept(tasks, self._config, _caller(context).agent_name, params.message, traceparent)
        if wants_push:
            setting = params.configuration.task_push_notification_config
            await self._add_push(tasks.kernel.session(snapshot.task.context_id), snapshot.task.id, setting, context)
        return snapshot

    async def on_get_task(self, params: wire.GetTaskRequest, context: ServerCallContext) -> wire.Task:
        with self._serving(params, context) as tasks:
            paging.validate_history_length(params)
            return await _whole_task(tasks, await tasks.snapshot(await tasks.find(params.id)), params)

    async def on_list_tasks(self, params: wire.ListTasksRequest, context: ServerCallContext) -> wire.ListTasksResponse:
        with self._serving(params, context) as tasks:
            size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
            paging.validate_page_size(size)
            paging.validate_history_length(params)
            cursor = paging.decode_list_tasks_cursor(params.page_token)
            if params.page_token and cursor is None:
                raise errors.InvalidParamsError("pageToken is not valid; pass nextPageToken unchanged.")
            matches = [
                each
                for each in await tasks.all(params.context_id)
                if params.status in (wire.TaskState.TASK_STATE_UNSPECIFIED, each.task.status.state)
                and each.task.status.timestamp.ToNanoseconds() >= params.status_timestamp_after.ToNanoseconds()
            ]
            matches.sort(key=lambda each: _cursor_of(each).sort_key(), reverse=True)
            rest = [each for each in matches if cursor is None or _cursor_of(each).sort_key() < cursor.sort_key()]
            page = [await _whole_task(tasks, each, params, artifacts=params.include_artifacts) for each in rest[:size]]
            token = paging.encode_list_tasks_cursor(_cursor_of(rest[size - 1])) if len(rest) > size else ""
            return wire.ListTasksResponse(tasks=page, next_page_token=token, page_size=size, total_size=len(matches))

    async def on_cancel_task(self, params: wire.CancelTaskRequest, context: ServerCallContext) -> wire.Task:
        with self._serving(params, context) as tasks:
            await tasks.find(params.id)
            await tasks.kernel.run_cancel(run_id=params.id)
            run = await tasks.kernel.run_get(run_id=params.id, wait=True)
            if run["status"] != "cancelled":
                raise errors.TaskNotCancelableError(f"The task has {run['status']} already.")
            return await _whole_task(tasks, await tasks.snapshot(run), None)

    async def on_subscribe_to_task(
        self, params: wire.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[wire.Task | Update]:
        with self._serving(params, context) as tasks:
            snapshot = await tasks.snapshot(await tasks.find(params.id))
            if snapshot.has_ended:
                raise errors.UnsupportedOperationError("The task has ended; use GetTask to read it.")
            yield await _whole_task(tasks, snapshot, None)
            async with contextlib.aclosing(tasks.follow(snapshot)) as updates:
                async for update in updates:
                    yield update

    async def on_create_task_push_notification_config(
        self, params: wire.TaskPushNotificationConfig, context: ServerCallContext
    ) -> wire.TaskPushNotificationConfig:
        with self._serving(params, context) as tasks:
            self._pusher.check(params)
            await self._add_push(await _session_of(tasks, params.task_id), params.task_id, params, context)
            return params

    async def _add_push(
        self, session: Session, task_id: str, setting: wire.TaskPushNotificationConfig, context: ServerCallContext
    ) -> None:
        setting.task_id, setting.id = task_id, setting.id or task_id
        is_legacy = "/" in context.state.get("method", "")
        await self._pusher.add(session, _caller(context).token, setting, legacy=is_legacy)

    async def on_get_task_push_notification_config(
        self, params: wire.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> wire.TaskPushNotificationConfig:
        with self._serving(params, context) as tasks:
            found = await push.settings(await _session_of(tasks, params.task_id), params.task_id)
            if params.id not in found:
                raise errors.TaskNotFoundError(f"The task has no push setting {params.id[:80]!r}.")
            return found[params.id]

    async def on_list_task_push_notification_configs(
        self, params: wire.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> wire.ListTaskPushNotificationConfigsResponse:
        with self._serving(params, context) as tasks:
            found = await push.settings(await _session_of(tasks, params.task_id), params.task_id)
            return wire.ListTaskPushNotificationConfigsResponse(configs=found.values())

    async def on_delete_task_push_notification_config(
        self, params: wire.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with self._serving(params, context) as tasks:
            await push.remove(await _session_of(tasks, params.task_id), params.task_id, params.id)

    async def on_get_extended_agent_card(
        self, params: wire.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> wire.AgentCard:
        with self._serving(params, context) as tasks:
            caller = _caller(context)
            card = card_for(self._config, caller.agent, caller.base_url, needs_token=bool(caller.token))
            chosen = caller.agent.get("shared_tools") if caller.agent else self._config.tools
            offered = ["*"] if chosen is None else chosen
            for tool in (await tasks.kernel.tool_list())["tools"]:
                if any(fnmatch.fnmatchcase(name := tool["name"], each) for each in offered):
                    card.skills.add(
                        id=f"tool:{name}", name=name, description=tool["description"] or name, tags=["tool"]
                    )
            return card


def _caller(context: ServerCallContext) -> Caller:
    caller: Caller = context.state["auth"]
    return caller


async def _session_of(tasks: Tasks, task_id: str) -> Session:
    return tasks.kernel.session((await tasks.find(task_id))["session_id"])


def _cursor_of(snapshot: Snapshot) -> paging.ListTasksCursor:
    return paging.ListTasksCursor(snapshot.task.status.timestamp.ToNanoseconds(), snapshot.task.id)


async def _whole_task(
    tasks: Tasks, snapshot: Snapshot, wanted: paging.HistoryLengthConfig | None, *, artifacts: bool = True
) -> wire.Task:
    if artifacts:
        snapshot.task.artifacts.extend(await tasks.images(snapshot.run))
    else:
        snapshot.task.ClearField("artifacts")
    if wanted is None or not wanted.HasField("history_length") or wanted.history_length:
        snapshot.task.history.extend(await history_of(tasks, snapshot))
    return paging.apply_history_length(snapshot.task, wanted)


async def _until_ended_or_waiting(tasks: Tasks, snapshot: Snapshot) -> AsyncGenerator[Update]:
    if snapshot.has_ended or snapshot.question:
        yield status_update(snapshot.task)
        return
    async with contextlib.aclosing(tasks.follow(snapshot)) as updates:
        async for update in updates:
            yield update
            if isinstance(update, wire.TaskStatusUpdateEvent) and update.status.state in INTERRUPTED_TASK_STATES:
                return
