"""Push notifications. Settings and deliveries are notes in the kernel; only the watching is done here."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import httpx
from a2a.compat.v0_3.conversions import to_compat_task
from a2a.types import StreamResponse, Task, TaskPushNotificationConfig, TaskState, TaskStatusUpdateEvent
from a2a.utils.errors import InvalidParamsError, PushNotificationNotSupportedError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseDict

from agentkernel_cli.clients.a2a import task_store
from agentkernel_cli.clients.a2a.config import Config
from agentkernel_cli.clients.a2a.tasks import Snapshot, Tasks
from agentkernel_cli.clients.a2a.urls import is_under, web_url
from agentkernel_client import Client, KernelError, Session, connect

log = logging.getLogger(__name__)
_PAUSES = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60)
_ATTEMPT_SECONDS = 10
_MAX_SETTINGS = 10
_END = "end"
_WORKING = TaskState.TASK_STATE_WORKING


def setting_of(note: task_store.Note) -> TaskPushNotificationConfig:
    return ParseDict(note.body["setting"], TaskPushNotificationConfig())


def _current(found: list[task_store.Note], task_id: str) -> dict[str, task_store.Note]:
    return {note.body["setting"]["id"]: note for note in task_store.select(found, "push", task_id)}


async def settings(session: Session, task_id: str) -> dict[str, task_store.Note]:
    return _current(await task_store.read(session), task_id)


async def remove(session: Session, task_id: str, setting_id: str, *, keep_newest: bool = False) -> None:
    found = task_store.select(await task_store.read(session), "push", task_id)
    for note in [each for each in found if each.body["setting"]["id"] == setting_id][: -1 if keep_newest else None]:
        await task_store.remove(session, note)


def _was_pushed(found: list[task_store.Note], setting: task_store.Note, occasion: str) -> bool:
    mark = {"setting": setting.id, "occasion": occasion}
    return any(note.body == mark for note in task_store.select(found, "pushed", setting.task_id))


async def _owed(session: Session) -> list[task_store.Note]:
    found = await task_store.read(session)
    task_ids = {note.task_id for note in found if note.kind == "push"}
    current = [note for task_id in task_ids for note in _current(found, task_id).values()]
    return [note for note in current if not _was_pushed(found, note, _END)]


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
class _Shared:
    kernel: Client
    users: int = 0


@dataclass
class Pusher:
    kernel_url: str
    config: Config
    http: httpx.AsyncClient
    _jobs: dict[tuple[str, str], asyncio.Task[None]] = field(default_factory=dict)
    _clients: dict[str, _Shared] = field(default_factory=dict)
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
        """`legacy`: the caller speaks 0.3."""
        body = {"setting": MessageToDict(setting), "legacy": legacy}
        before = await settings(session, setting.task_id)
        if setting.id not in before and len(before) >= _MAX_SETTINGS:
            raise InvalidParamsError(f"The task has {_MAX_SETTINGS} push settings already; delete one.")
        if setting.id not in before or before[setting.id].body != body:
            await task_store.add(session, "push", setting.task_id, body)
            await remove(session, setting.task_id, setting.id, keep_newest=True)
        await task_store.label(session, a2a_push=True)
        await self._watch_all(session, token)

    def resume(self, kernel: Client, token: str) -> None:
        """Takes up what was owed to a tenant when the gateway last stopped. That needs one of the tenant's tokens."""
        tenant = kernel.hello["tenant"]
        if self.config.allow_push and kernel.hello["role"] != "observer" and tenant not in self._resumed:
            self._resumed.add(tenant)
            self._start(tenant, "", token, lambda own: self._find_owed(own, token))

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
                log.warning("Push notifications for %s wait for its next request: %s", tenant, error)
                self._resumed.discard(tenant)
            finally:
                del self._jobs[tenant, name]

        if (tenant, name) not in self._jobs:
            self._jobs[tenant, name] = asyncio.create_task(job())

    @contextlib.asynccontextmanager
    async def _client(self, token: str) -> AsyncIterator[Client]:
        if token not in self._clients:
            forever = float("inf")
            self._clients[token] = _Shared(connect(self.kernel_url, token=token, wait=forever, retry_for=forever))
        shared = self._clients[token]
        shared.users += 1
        try:
            yield await shared.kernel
        finally:
            shared.users -= 1
            if not shared.users:
                await self._clients.pop(token).kernel.close()

    async def _find_owed(self, kernel: Client, token: str) -> None:
        session_ids: set[str] = set()
        # A session that changes moves to the first page, so one pass can miss it.
        while missed := await _labelled(kernel) - session_ids:
            session_ids |= missed
        for session_id in session_ids:
            await self._watch_all(kernel.session(session_id), token)

    async def _watch_all(self, session: Session, token: str) -> None:
        for note in await _owed(session):

            def work(own: Client, note: task_store.Note = note) -> Coroutine[Any, Any, None]:
                return self._watch(own.session(session.id), note)

            self._start(session.client.hello["tenant"], note.id, token, work)

    async def _watch(self, session: Session, note: task_store.Note) -> None:
        tasks = Tasks(session.client, approvals=self.config.caller_approves)
        with contextlib.suppress(TaskNotFoundError):
            now = await tasks.snapshot(await tasks.find(note.task_id))
            # A fork has copies of the notes.
            if now.task.context_id != session.id:
                return
            await self._notify(session, note, now)
            if not now.has_ended:
                async with contextlib.aclosing(tasks.follow(now)) as updates:
                    async for update in updates:
                        if isinstance(update, TaskStatusUpdateEvent) and update.status.state != _WORKING:
                            await self._notify(session, note, await tasks.snapshot(now.run))
            if not await _owed(session):
                await task_store.label(session, a2a_push=False)
                # A setting may have come in between.
                if await _owed(session):
                    await task_store.label(session, a2a_push=True)

    async def _notify(self, session: Session, note: task_store.Note, now: Snapshot) -> None:
        occasion = _END if now.has_ended else now.question and now.question.id
        if not occasion:
            return
        setting = setting_of(note)
        for pause in (*_PAUSES, None):
            found = await task_store.read(session)
            if _current(found, note.task_id).get(setting.id) != note or _was_pushed(found, note, occasion):
                return
            problem, may_pass = await self._post(setting, now.task, legacy=note.body["legacy"])
            if not may_pass or pause is None:
                break
            await asyncio.sleep(pause)
        if problem:
            log.warning("Gave up a push for %s to %s: %s.", note.task_id, web_url(setting.url).host, problem)
        # A note would make a deleted session anew.
        if await settings(session, note.task_id):
            await task_store.add(session, "pushed", note.task_id, {"setting": note.id, "occasion": occasion})

    async def _post(self, setting: TaskPushNotificationConfig, task: Task, *, legacy: bool) -> tuple[str, bool]:
        """Gives what went wrong, if anything, and whether that may pass."""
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
