"""Screens text without holding a session's lock.

Code under the lock calls `Screening.check` before it changes anything. If a hook has yet to answer, that raises
`HookNeeded`. The caller releases the lock, awaits `Screening.ask`, and runs the same code again from its start.
"""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.hooks import HookResult, Point
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.hooks.pools import HookPools, Subject
from agentkernel_server.store.event_codec import EventContext

_WHAT = {"input": "input", "tool_result": "tool's result", "output": "model's answer"}


class HookNeeded(Exception):
    def __init__(self, subject: Subject, texts: list[str]) -> None:
        super().__init__(subject.point)
        self.subject, self.texts = subject, texts


class Screening:
    """The hooks' answers for one command, one call or one reply."""

    def __init__(self) -> None:
        self.names: list[str] = []
        """A hook that applied when the text arrived still runs, even if it has been turned off since."""
        self._answers: dict[tuple[str, str], HookResult] = {}

    def add_hooks(self, names: list[str]) -> None:
        self.names += (name for name in names if name not in self.names)

    def check(self, subject: Subject, texts: list[str]) -> list[str]:
        """Returns the texts as the hooks let them through. Raises `blocked` or `HookNeeded`."""
        screened = [self._screened(subject.point, text) for text in texts]
        if None in screened:
            raise HookNeeded(subject, texts)
        return [text or "" for text in screened]

    async def ask(self, pools: HookPools, subject: Subject, texts: list[str]) -> None:
        """Raises `hook_unavailable`."""
        for text in texts:
            for name in self.names:
                if (answer := self._answers.get((name, text))) is None:
                    answer = self._answers[name, text] = await pools.ask(name, subject, text)
                if answer.action == "block":
                    return
                text = text if answer.text is None else answer.text

    async def screen(self, pools: HookPools, subject: Subject, texts: list[str]) -> list[str]:
        """For a caller that holds no lock."""
        await self.ask(pools, subject, texts)
        return self.check(subject, texts)

    def _screened(self, point: Point, text: str) -> str | None:
        for name in self.names:
            if (answer := self._answers.get((name, text))) is None:
                return None
            if answer.action == "block":
                reason = f": {answer.reason.rstrip('.')}" if answer.reason else ""
                message = f"The {_WHAT[point]} was blocked by the hook {name!r}{reason}."
                raise KernelError(
                    "blocked", message, source="hook", stage=point, for_users=f"The {_WHAT[point]} was blocked{reason}."
                )
            text = text if answer.text is None else answer.text
        return text

    def check_result(self, subject: Subject, text: str) -> tuple[str, bool]:
        """Returns the result to store, and whether it was blocked. Raises `HookNeeded`."""
        try:
            return self.check(subject, [text])[0], False
        except KernelError as error:
            return f"{error.message} The tool has run.", True


def subject_of(
    state: SessionState, point: Point, run: Run | None, run_metadata: Json | None = None, tool_name: str | None = None
) -> Subject:
    row = state.row
    origin = EventContext.of(row.session_key, row.session_id, *((run.run_id, run.trace_id) if run else ()))
    metadata = run_metadata if run_metadata is not None else run.metadata if run else {}
    return Subject(row.tenant, origin, point, metadata, state.settings.metadata, tool_name)
