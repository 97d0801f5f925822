"""One call of a built-in tool in hand."""

from dataclasses import dataclass

import orjson

from agentkernel_server.core import tool_calls
from agentkernel_server.core.builtin_specs import BUILTIN_TOOLS
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.session import Session


@dataclass(frozen=True, slots=True)
class Invocation:
    """Within a turn on its session. A tool that does not settle its call is run again when the session is woken."""

    session: Session
    run: Run
    call: Call

    def refuse_unknown_fields(self) -> None:
        """For a tool that decides or restricts something, where an ignored field would allow more than was meant."""
        known = BUILTIN_TOOLS[self.call.tool_name].spec.schema["properties"]
        if unknown := sorted(self.call.input.keys() - known.keys()):
            problem = f"{self.call.tool_name} has no field {unknown[0][:80]!r}, so nothing was done"
            raise refusal(f"{problem}; its fields are {', '.join(known)}.")

    def settle(self, change: Change, result: object) -> None:
        """In the change that has the tool's effect."""
        tool_calls.settle(
            change, self.call, result if isinstance(result, str) else orjson.dumps(result).decode(), is_error=False
        )

    async def answer(self, result: object) -> None:
        async with self.session.change() as change:
            self.settle(change, result)


def refusal(words: str) -> KernelError:
    """Raised before any change, it becomes the call's error result."""
    return KernelError("invalid_request", words)
