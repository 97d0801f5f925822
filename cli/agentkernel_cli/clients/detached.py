"""Detached calls, which a run waits for until some other client sends their results."""

from agentkernel_cli.terminal import exact
from agentkernel_client import KernelError, Session
from agentkernel_client.types import OpenCall, SessionState


async def detached_calls(session: Session, state: SessionState) -> list[OpenCall]:
    if not state["pending_tools"]:
        return []
    try:
        return [call async for call in session.open_calls(state="detached")]
    except KernelError as error:
        # A cluster with a node of the first release refuses the list, and has no detached calls.
        if error.code != "conflict":
            raise
        return []


def detached_note(tool_name: str, call_id: str) -> str:
    return exact(f"{tool_name} waits until a client sends the result of the call {call_id}")
