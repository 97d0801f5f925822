"""`agentkernel approvals`."""

import json
import sys
from typing import Literal

from cyclopts import App

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.terminal import AsJson, encodable, exact, input_lines
from agentkernel_client import Client, KernelError, Session
from agentkernel_client.types import Approval, ApprovalQuery, Decided

app = App(name="approvals", help="List, approve and deny the tool calls that are waiting for approval.")

Status = Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled", "all"]


@app.command(name="list")
def list_approvals(
    *,
    session: str | None = None,
    status: Status = "committed",
    as_json: AsJson = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """List the tool calls that are waiting for approval, oldest first, with their full input.

    Parameters
    ----------
    session
        List only the approvals of this session and its child agents.
    status
        List approvals with this status. `committed` means waiting for a decision.
    as_json
        Print a JSON array.
    """
    approvals = run_client(_gather(connection, session, status, as_json))
    if as_json:
        print(json.dumps(approvals))
    elif approvals:
        print(encodable("\n\n".join(map(_described, approvals))))
    else:
        print("Nothing waits for approval." if status == "committed" else "There is no such approval.", file=sys.stderr)


@app.command
def approve(
    approval_id: str, /, *, reason: str = "", as_json: AsJson = False, connection: Connection = FROM_ENVIRONMENT
) -> None:
    """Approve a tool call. Exits 1 if the call was already denied or cancelled.

    Parameters
    ----------
    approval_id
        The id that `agentkernel approvals list` shows.
    reason
        A reason to store with the approval.
    as_json
        Print the approval, or the failure, as one JSON object.
    """
    _report(run_client(_decide(connection, approval_id, True, reason, as_json)), ("approved", "redeemed"), as_json)


@app.command
def deny(
    approval_id: str, /, *, reason: str = "", as_json: AsJson = False, connection: Connection = FROM_ENVIRONMENT
) -> None:
    """Deny a tool call. Exits 1 if the call was already approved.

    Parameters
    ----------
    approval_id
        The id that `agentkernel approvals list` shows.
    reason
        A reason to send to the model.
    as_json
        Print the approval, or the failure, as one JSON object.
    """
    _report(run_client(_decide(connection, approval_id, False, reason, as_json)), ("denied", "cancelled"), as_json)


async def approvals_of(target: Client | Session, status: Status) -> list[Approval]:
    query: ApprovalQuery = {} if status == "all" else {"status": status}
    approvals: list[Approval] = []
    while True:
        page = await target.approval_list(**query)
        approvals += page["approvals"]
        if not page["has_more"]:
            return approvals
        query["after_approval_id"] = approvals[-1]["approval_id"]


async def children_of(parent: Session) -> list[Session]:
    # A parent has at most 20 children. Archived sessions are listed only on request.
    pages = [
        await parent.client.session_list(parent_session_id=parent.id, limit=100),
        await parent.client.session_list(parent_session_id=parent.id, limit=100, status="archived"),
    ]
    return [parent.client.session(child["session_id"]) for page in pages for child in page["sessions"]]


async def _gather(connection: Connection, session_id: str | None, status: Status, as_json: bool) -> list[Approval]:
    try:
        async with connection.open() as kernel:
            if session_id is None:
                return await approvals_of(kernel, status)
            approvals, sessions = [], [kernel.session(session_id)]
            while sessions:
                session = sessions.pop()
                approvals += await approvals_of(session, status)
                sessions += await children_of(session)
            return sorted(approvals, key=lambda approval: approval["created_at"])
    except KernelError as error:
        _print_failure(error, as_json)
        raise


async def _decide(connection: Connection, approval_id: str, approve: bool, reason: str, as_json: bool) -> Decided:
    try:
        async with connection.open() as kernel:
            return await kernel.approval_decide(approval_id=approval_id, approve=approve, reason=reason)
    except KernelError as error:
        _print_failure(error, as_json)
        if error.code == "not_found":
            raise KernelError(
                error.code, f"There is no approval {approval_id!r}; `agentkernel approvals list` shows the ids."
            ) from error
        raise


def _print_failure(error: KernelError, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"status": "failed", "code": error.code, "error": error.message}), flush=True)


def _report(decided: Decided, wanted: tuple[str, ...], as_json: bool) -> None:
    outcome = f"The call of {exact(decided['tool_name'])} {'is' if decided['accepted'] else 'was already'} "
    outcome += decided["status"]
    if as_json:
        print(json.dumps(decided))
    if decided["status"] not in wanted:
        sys.exit(f"agentkernel: {outcome}, and that cannot be changed.")
    if not as_json:
        print(encodable(f"{outcome}."))


def _described(approval: Approval) -> str:
    head = "{approval_id}  {tool_name}  {status}  session {session_id}  {created_at}".format_map(approval)
    reason = [f"  Reason given: {exact(approval['reason'])}"] if approval["reason"] else []
    return "\n".join([exact(head), *reason, *(f"    {line}" for line in input_lines(approval["input"]))])
