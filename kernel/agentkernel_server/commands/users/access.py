"""What an end user's token may do."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.commands import Command
from agentkernel_protocol.payloads.runs import Retry, Send
from agentkernel_protocol.users import USER_COMMANDS
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError
from agentkernel_server.model.users import User
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.rows import SessionRef


def forbidden(message: str) -> KernelError:
    return KernelError("forbidden", message, for_users=message)


def check_command(user: User, command: Command, session_id: str, payload: object) -> None:
    if command.name not in USER_COMMANDS or (command.name == "approval.decide" and not user.can_approve):
        raise forbidden(f"This token may not send {command.name}; send it from your backend.")
    if command.scope == "optional" and not session_id:
        raise forbidden(f"With this token, {command.name} needs a session_id; add one.")
    given: Json = payload if isinstance(payload, dict) else {}
    allowed = USER_COMMANDS[command.name].params
    for name, value in given.items():
        if name not in allowed and value is not None:
            raise forbidden(f"This token may not set {name[:80]!r} in {command.name}; leave it out.")
    check_agent(user, given.get("agent"))


def check_agent(user: User, agent: object) -> None:
    if agent not in (None, user.agent):
        raise forbidden("This token may not choose another agent; leave out agent.")


def check_session_id(user: User, address: SessionRef) -> None:
    if address.is_child or not user.covers(address.session_id):
        raise _not_own()


async def check_session(user: User, session: Session) -> None:
    """The caller holds the session lock."""
    check_session_id(user, session.address)
    if not user.may_use_account(await session.account()):
        raise _not_own()


def _not_own() -> KernelError:
    return forbidden("This session is not one of the token's; use the session_id or prefix that it was issued for.")


def with_token_options(user: User, state: SessionState, given: Send | Retry) -> Send | Retry:
    """Returns the input with the options that the token decides."""
    if given.if_busy == "steer" and state.runs:
        run = state.runs[0]
        if (run.account, run.metadata) != (user.account, user.metadata):
            raise forbidden("This token may steer only its user's own runs; set if_busy to queue.")
    options: Json = {"account": user.account, "metadata": user.metadata}
    if isinstance(given, Send):
        # A session keeps the agent that the backend or a hand-off has given it.
        options["agent"] = None if state.settings.agent_name else user.agent
    elif not state.settings.agent_name:
        raise forbidden("This session has no agent yet; send a message instead.")
    return given.model_copy(update=options)
