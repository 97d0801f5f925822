"""One call of a built-in tool, and the table of the functions that implement them."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import orjson

from agentkernel_protocol.payloads.hooks import Point
from agentkernel_protocol.payloads.tools import CallCode
from agentkernel_server.core.builtin_specs import BUILTIN_TOOLS
from agentkernel_server.core.change import Change
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.core.tools import tool_calls
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.hooks.content import emptied_error
from agentkernel_server.runtime.hooks.screening import Screening, subject_of
from agentkernel_server.runtime.sessions.session import Session


@dataclass(frozen=True, slots=True)
class Invocation:
    """The session lock is held. A tool that does not settle its call is run again when the session is next woken."""

    session: Session
    run: Run
    call: Call

    def refuse_unknown_fields(self, *also_known: str) -> None:
        """For a tool that decides or restricts something, where an ignored field would allow more than was meant."""
        known = [*BUILTIN_TOOLS[self.call.tool_name].spec.schema["properties"], *also_known]
        if unknown := sorted(self.call.input.keys() - known):
            problem = f"{self.call.tool_name} has no field {unknown[0][:80]!r}, so nothing was done"
            raise refusal(f"{problem}; its fields are {', '.join(known)}.")

    async def named_agent(self) -> AgentDefinition:
        """Returns the newest version of the agent that the call names, which must be one of the run's hand-offs."""
        name, own = self.call.input["agent"], self.run.definition
        if own is None or name not in own.handoffs:
            raise refusal(f"You cannot pass work to an agent named {name[:80]!r}.")
        if (agent := await self.session.services.agents.find(self.session.address.tenant, name)) is None:
            raise refusal(f"The agent {name!r} does not exist now; do the work yourself.")
        return agent

    def screened_for_child(self, text: str, childs_hooks: list[str]) -> str:
        """What a parent tells a child is the child's input. Raises `blocked` or `HookNeeded`, so call it first."""
        state = self.session.state
        screening = self._screening("input", hooks.of_run("input", state, self.run) + childs_hooks)
        if not (text.strip() and screening.names):
            return text
        [screened] = screening.check(subject_of(state, "input", self.run), [text])
        if not screened.strip():
            raise emptied_error()
        return screened

    def _screening(self, point: Point, names: list[str]) -> Screening:
        screening = self.session.screened_builtins.setdefault(self.call.call_id, {}).setdefault(point, Screening())
        screening.add_hooks(names)
        return screening

    @contextlib.asynccontextmanager
    async def answering(self, result: object, *, is_refusal: bool = False) -> AsyncIterator[Change]:
        """A change that ends with the result. Put the tool's effect in it, so that a crash cannot separate the two.

        Raises `HookNeeded` before the change. The tool is then run again once the hook has answered.
        """
        session, call = self.session, self.call
        text, is_blocked = result if isinstance(result, str) else orjson.dumps(result).decode(), False
        if names := hooks.of_run("tool_result", session.state, self.run):
            subject = subject_of(session.state, "tool_result", self.run, tool_name=call.tool_name)
            text, is_blocked = self._screening("tool_result", names).check_result(subject, text)
        async with session.change() as change:
            yield change
            code: CallCode | None = "not_run" if is_refusal else None
            tool_calls.settle(change, call, text, is_error=is_refusal or is_blocked, code=code)

    async def answer(self, result: object, *, is_refusal: bool = False) -> None:
        async with self.answering(result, is_refusal=is_refusal):
            pass


def refusal(message: str) -> KernelError:
    """Returns an error to raise before any change. It becomes the call's error result."""
    return KernelError("invalid_request", message)


Implementation = Callable[[Invocation], Awaitable[None]]
IMPLEMENTATIONS: dict[str, Implementation] = {}


def builtin(name: str) -> Callable[[Implementation], Implementation]:
    """Registers the function that runs the tool of this name in `core/builtin_specs.py`."""
    return lambda function: IMPLEMENTATIONS.setdefault(BUILTIN_TOOLS[name].tool_name, function)
