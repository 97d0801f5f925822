"""Keeps this client's hooks registered, and answers their requests."""

import asyncio
from dataclasses import dataclass
from functools import partial

from agentkernel_client._errors import KernelError, log
from agentkernel_client._hooks.definitions import FAILED, Hook, HookRequest
from agentkernel_client._transport.connection import Connection, Json, in_background


@dataclass(slots=True, eq=False)
class _Entry:
    hook: Hook
    withdrawn: bool = False
    """A withdrawn hook is not registered again, but still answers requests that the kernel has already sent."""


class HookServer:
    """Requests take no slot of `max_concurrent_tools`, because a tool may be waiting for a hook."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._hooks: dict[str, _Entry] = {}
        self._restoring: dict[str, asyncio.Future[Json]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, hook: Hook) -> asyncio.Future[Json]:
        before, entry = self._hooks.get(hook.name), _Entry(hook)
        response = self._connection.request("hook.register", hook.registration)
        self._hooks[hook.name] = entry

        def registered(outcome: Json | KernelError) -> None:
            _log_failure(hook, outcome)
            if isinstance(outcome, KernelError) and self._hooks.get(hook.name) is entry:
                del self._hooks[hook.name]
                if before is not None:
                    self._hooks[hook.name] = before

        in_background(response, registered)
        return response

    def withdraw(self, name: str) -> None:
        if entry := self._hooks.get(name):
            entry.withdrawn = True
        if response := self._restoring.pop(name, None):
            response.cancel()

    def connected(self) -> None:
        for name, entry in self._hooks.items():
            if not entry.withdrawn:
                response = self._connection.request("hook.register", entry.hook.registration, retry_policy="forever")
                in_background(response, partial(_log_failure, entry.hook))
                self._restoring[name] = response

    def disconnected(self) -> None:
        """An answer counts only on the connection that got the request. The kernel asks again."""
        while self._restoring:
            self._restoring.popitem()[1].cancel()
        for task in self._other_tasks():
            task.cancel()

    def received(self, event: Json) -> None:
        if event["event_type"] != "hook.request":
            return
        if (entry := self._hooks.get(name := event["payload"]["name"])) is None:
            log.error("The hook %r is registered with no function; serve it with the decorator `hook`.", name)
            return
        task = asyncio.create_task(self._serve(entry.hook, event))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, hook: Hook, event: Json) -> None:
        payload = event["payload"]
        fields = {
            each: payload.get(each) for each in ("name", "point", "tool_name", "run_metadata", "session_metadata")
        }
        request = HookRequest(session_id=event["session_id"], run_id=event["run_id"], **fields)
        try:
            async with asyncio.timeout(payload["timeout_ms"] / 1000):
                answer = await hook.screen(payload["text"], request)
        except TimeoutError:
            log.warning("The hook %r gave no answer in %s ms; raise its timeout_ms.", hook.name, payload["timeout_ms"])
            return
        for each in (answer, FAILED):
            try:
                await self._connection.request("hook.result", {"hook_id": payload["hook_id"]} | each)
                return
            except KernelError as error:
                if self._connection.failure is not None:
                    return
                # The error's message may quote the answer.
                log.error("The answer of the hook %r was refused as %s.", hook.name, error.code)

    async def finish(self, timeout: float) -> None:
        """Unregisters the hooks, and waits up to `timeout` seconds for the answers in flight."""
        for name in self._hooks:
            self.withdraw(name)
            in_background(self._connection.request("hook.unregister", {"name": name}, retry_policy="never"))
        if tasks := self._other_tasks():
            await asyncio.wait(tasks, timeout=timeout)

    def _other_tasks(self) -> set[asyncio.Task[None]]:
        """A hook that closes the client must neither wait for its own task nor cancel it."""
        return {task for task in self._tasks if task is not asyncio.current_task()}


def _log_failure(hook: Hook, outcome: Json | KernelError) -> None:
    if isinstance(outcome, KernelError) and outcome.code != "closed":
        log.error("The hook %r is not registered: %s", hook.name, outcome)
