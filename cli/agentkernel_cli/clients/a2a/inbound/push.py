"""Push notifications. Their settings and delivery records are stored in the kernel; this module sends them."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import httpx
from a2a.compat.v0_3.conversions import to_compat_task
from a2a.types import StreamResponse, Task, TaskPushNotificationConfig, TaskState, TaskStatusUpdateEvent
from a2a.utils.errors import InvalidParamsError, PushNotificationNotSupportedError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseDict

from agentkernel_cli.clients.a2a.inbound import task_store
from agentkernel_cli.clients.a2a.inbound.config import Config
from agentkernel_cli.clients.a2a.inbound.published import Published
from agentkernel_cli.clients.a2a.inbound.tasks import Snapshot, Tasks
from agentkernel_cli.clients.a2a.urls import is_under, web_url
from agentkernel_client import Client, KernelError, Session, connect
from agentkernel_client.types import StoreEntry

log = logging.getLogger(__name__)
_RETRY_DELAYS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60)
_ATTEMPT_SECONDS = 10
_MAX_SETTINGS = 10
_END = "end"
_WORKING = TaskState.TASK_STATE_WORKING


def _setting_of(record: StoreEntry) -> TaskPushNotificationConfig:
    return ParseDict(record["value"]["setting"], TaskPushNotificationConfig())


async def settings(session: Session, task_id: str) -> dict[str, TaskPushNotificationConfig]:
    found = map(_setting_of, await task_store.read(session, "push", task_id))
    return {setting.id: setting for setting in sorted(found, key=lambda setting: setting.id)}


async def remove(session: Session, task_id: str, setting_id: str) -> None:
    await session.store_delete(key=task_store.key_of("push", task_id, setting_id))


async def _pending(session: Session) -> list[StoreEntry]:
    return [record for record in await task_store.read(session, "push") if record["value"]["sent"] != _END]


async def _labelled(kernel: Client) -> set[str]:
    session_ids, page, pages = set(), 0, 1
    while page < pages:
        listing = await kernel.session_list(metadata={"a2a_push": True}, limit=100, page=page)
        session_ids |= {each["session_id"] for each in listing["sessions"]}
        page, pages = page + 1, listing["pages"]
    return session_ids


def _headers(setting: TaskPushNotificationConfig) -> dict[str, str]:
    headers = {"X-A2A-Notification-Token": setting.token} if setting.token else {}
    if setting.authentication.credentials:
        headers["Authorization"] = f"{setting.authentication.scheme} {setting.authentication.credentials}"
    return headers


@dataclass
class _SharedClient:
    kernel: Client
    users: int = 0


@dataclass
class Pusher:
    kernel_url: str
    config: Config
    published: Published
    http: httpx.AsyncClient
    _jobs: dict[tuple[str, str], asyncio.Task[None]] = field(default_factory=dict)
    _clients: dict[str, _SharedClient] = field(default_factory=dict)
    _resumed: set[str] = field(default_factory=set)

    def check(self, setting: TaskPushNotificationConfig) -> None:
        if not self.config.allow_push:
            raise PushNotificationNotSupportedError("No push URL is allowed here; the operator can set allow_push.")
        if not is_under(setting.url, self.config.allow_push):
            raise InvalidParamsError("That push URL is not allowed; the operator can add it to allow_push.")
        if not all(
            text.isascii() and text.isprintable() and text == text.strip() for text in _headers(setting).values()
        ):
            raise InvalidParamsError("A push token or credential cannot go in a header; use printable ASCII.")

    async def add(self, session: Session, token: str, setting: TaskPushNotificationConfig, *, legacy: bool) -> None:
        """`legacy` means that the caller uses A2A 0.3."""
        body = {"setting": MessageToDict(setting), "legacy": legacy}
        before = await settings(session, setting.task_id)
        if setting.id not in before and len(before) >= _MAX_SETTINGS:
            raise InvalidParamsError(f"The task has {_MAX_SETTINGS} push settings already; delete one.")
        key = task_store.key_of("push", setting.task_id, setting.id)
        earlier = (await session.store_get(key=key))["value"] or {}
        if earlier | body != earlier:
            # `sent` is the last question, or the end, that was pushed.
            await session.store_set(key=key, value=body | {"id": uuid.uuid4().hex, "sent": ""})
        await task_store.label(session, a2a_push=True)
        await self._watch_all(session, token)

    def resume(self, kernel: Client, token: str) -> None:
        """Resumes the tenant's notifications that were pending when the gateway stopped. Needs the tenant's token."""
        tenant = kernel.hello["tenant"]
        if self.config.allow_push and kernel.hello["role"] != "observer" and tenant not in self._resumed:
            self._resumed.add(tenant)
            self._start(tenant, "", token, lambda own: self._resume_pending(own, token))

    async def close(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)

    def _start(self, tenant: str, name: str, token: str, work: Callable[[Client], Coroutine[Any, Any, None]]) -> None:
        async def job() -> None:
            try:
                async with self._client(token) as kernel:
                    await work(kernel)
            except KernelError as error:
                log.warning("Push notifications for tenant %s are paused until its next request: %s", tenant, error)
                self._resumed.discard(tenant)
            finally:
                del self._jobs[tenant, name]

        if (tenant, name) not in self._jobs:
            self._jobs[tenant, name] = asyncio.create_task(job())

    @contextlib.asynccontextmanager
    async def _client(self, token: str) -> AsyncIterator[Client]:
        if token not in self._clients:
            forever = float("inf")
            self._clients[token] = _SharedClient(connect(self.kernel_url, token=token, wait=forever, retry_for=forever))
        shared = self._clients[token]
        shared.users += 1
        try:
            yield await shared.kernel
        finally:
            shared.users -= 1
            if not shared.users:
                await self._clients.pop(token).kernel.close()

    async def _resume_pending(self, kernel: Client, token: str) -> None:
        session_ids: set[str] = set()
        # A session that changes moves to the first page, so one pass can miss it.
        while missed := await _labelled(kernel) - session_ids:
            session_ids |= missed
        for session_id in session_ids:
            await self._watch_all(kernel.session(session_id), token)

    async def _watch_all(self, session: Session, token: str) -> None:
        for record in await _pending(session):

            def work(own: Client, record: StoreEntry = record) -> Coroutine[Any, Any, None]:
                return self._watch(own.session(session.id), record)

            self._start(session.client.hello["tenant"], f"{session.id}/{record['value']['id']}", token, work)

    async def _watch(self, session: Session, record: StoreEntry) -> None:
        tasks = Tasks(session.client, self.published.includes, approvals=self.config.caller_approves)
        with contextlib.suppress(TaskNotFoundError):
            snapshot = await tasks.snapshot(await tasks.find(_setting_of(record).task_id))
            # A fork that was made in format 1 has copies of the original session's records.
            if snapshot.task.context_id != session.id:
                return
            await self._notify(tasks, record, snapshot)
            if not snapshot.has_ended:
                async with contextlib.aclosing(tasks.follow(snapshot)) as updates:
                    async for update in updates:
                        if isinstance(update, TaskStatusUpdateEvent) and update.status.state != _WORKING:
                            await self._notify(tasks, record, await tasks.snapshot(snapshot.run))
            if not await _pending(session):
                await task_store.label(session, a2a_push=False)
                # A new setting may have been added since the first check.
                if await _pending(session):
                    await task_store.label(session, a2a_push=True)

    async def _notify(self, tasks: Tasks, record: StoreEntry, snapshot: Snapshot) -> None:
        trigger = _END if snapshot.has_ended else snapshot.question and snapshot.question.id
        if not trigger:
            return
        setting, session, task = _setting_of(record), tasks.kernel.session(snapshot.task.context_id), Task()
        task.CopyFrom(snapshot.task)
        task.artifacts.extend(await tasks.images(snapshot.run))
        for pause in (*_RETRY_DELAYS, None):
            stored = await session.store_get(key=record["key"])
            if (
                not (value := stored["value"])
                or value["id"] != record["value"]["id"]
                or value["sent"] in (trigger, _END)
            ):
                return
            problem, retryable = await self._post(setting, task, legacy=value["legacy"])
            if not retryable or pause is None:
                break
            await asyncio.sleep(pause)
        if problem:
            log.warning("Gave up a push for %s to %s: %s.", task.id, web_url(setting.url).host, problem)
        try:
            await session.store_set(
                key=record["key"], value=value | {"sent": trigger}, expected_version=stored["version"]
            )
        except KernelError as error:
            # The setting has been replaced or deleted meanwhile, perhaps with its session.
            if error.code != "conflict":
                raise

    async def _post(self, setting: TaskPushNotificationConfig, task: Task, *, legacy: bool) -> tuple[str, bool]:
        """Returns the error, or an empty string, and whether a retry may succeed."""
        if not is_under(setting.url, self.config.allow_push):
            return "the URL is no longer allowed", False
        if legacy:
            body = to_compat_task(task).model_dump(mode="json", by_alias=True, exclude_none=True)
        else:
            body = MessageToDict(StreamResponse(task=task))
        try:
            async with (
                asyncio.timeout(_ATTEMPT_SECONDS),
                self.http.stream("POST", web_url(setting.url), json=body, headers=_headers(setting)) as response,
            ):
                status = response.status_code
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__, True
        return ("" if response.is_success else f"HTTP {status}"), status >= 500 or status in (408, 429)
