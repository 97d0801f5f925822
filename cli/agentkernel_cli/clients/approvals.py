"""`agentkernel approvals`."""

import json
import sys
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from cyclopts import App, Parameter

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.clients.json_flags import parse_object
from agentkernel_cli.terminal import AsJson, encodable, exact, input_lines
from agentkernel_client import Client, KernelError, Session
from agentkernel_client.types import Approval, ApprovalQuery, Decided, Decision

app = App(name="approvals", help="List, approve and deny the tool calls that are waiting for approval.")

Status = Literal["pending", "committed", "approved", "denied", "redeemed", "cancelled", "all"]
_INPUT_EXAMPLE = """--input '{"amount": 50}'"""


@app.command(name="list")
def list_approvals(
    *,
    session: str | None = None,
    status: Status = "committed",
    follow: Annotated[bool, Parameter(negative=())] = False,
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
    follow
        Keep running, and print each further approval as it gets the status.
    as_json
        Print a JSON array, or with --follow one JSON object a line.
    """
    if follow:
        run_client(_follow(connection, session, status, as_json))
        return
    approvals = run_client(_gather(connection, session, status, as_json))
    if as_json:
        print(json.dumps(approvals))
    elif approvals:
        print(encodable("\n\n".join(map(_described, approvals))))
    else:
        print("Nothing waits for approval." if status == "committed" else "There is no such approval.", file=sys.stderr)


@app.command
def approve(
    approval_id: str,
    /,
    *,
    input_json: Annotated[str | None, Parameter(name="--input")] = None,
    reason: str = "",
    actor: str = "",
    as_json: AsJson = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Approve a tool call. Exits 1 if the call was already denied, cancelled, or approved with another input.

    Parameters
    ----------
    approval_id
        The id that `agentkernel approvals list` shows.
    input_json
        A JSON object that replaces the call's whole input. It must fit the tool's schema.
    reason
        A reason to store with the approval.
    actor
        Who decided, such as a user's id. It is stored with the approval, and not verified.
    as_json
        Print the approval, or the failure, as one JSON object.
    """
    decision: Decision = {"approval_id": approval_id, "approve": True, "reason": reason, "actor": actor}
    if input_json is not None:
        try:
            decision["input"] = parse_object("--input", input_json, _INPUT_EXAMPLE)
        except KernelError as error:
            _print_failure(error, as_json)
            sys.exit(f"agentkernel: {error}")
    _report(run_client(_decide(connection, decision, as_json)), decision, as_json)


@app.command
def deny(
    approval_id: str,
    /,
    *,
    reason: str = "",
    actor: str = "",
    as_json: AsJson = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Deny a tool call. Exits 1 if the call was already approved.

    Parameters
    ----------
    approval_id
        The id that `agentkernel approvals list` shows.
    reason
        A reason to send to the model.
    actor
        Who decided, such as a user's id. It is stored with the approval, and not verified.
    as_json
        Print the approval, or the failure, as one JSON object.
    """
    decision: Decision = {"approval_id": approval_id, "approve": False, "reason": reason, "actor": actor}
    _report(run_client(_decide(connection, decision, as_json)), decision, as_json)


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


async def _listing(kernel: Client, session_id: str | None, status: Status) -> list[Approval]:
    if session_id is None:
        return await approvals_of(kernel, status)
    approvals, sessions = [], [kernel.session(session_id)]
    while sessions:
        session = sessions.pop()
        approvals += await approvals_of(session, status)
        sessions += await children_of(session)
    return sorted(approvals, key=lambda approval: approval["created_at"])


async def _gather(connection: Connection, session_id: str | None, status: Status, as_json: bool) -> list[Approval]:
    try:
        async with connection.open() as kernel:
            return await _listing(kernel, session_id, status)
    except KernelError as error:
        _print_failure(error, as_json)
        raise


async def _follow(connection: Connection, session_id: str | None, status: Status, as_json: bool) -> None:
    try:
        async with connection.open() as kernel:
            async for approval in _new_approvals(kernel, session_id, status):
                print(json.dumps(approval) if as_json else encodable(f"{_described(approval)}\n"), flush=True)
    except KernelError as error:
        _print_failure(error, as_json)
        raise


async def _new_approvals(kernel: Client, session_id: str | None, status: Status) -> AsyncIterator[Approval]:
    """The feed has no input of a call, so an item only says when to list again."""
    listed: dict[tuple[str | None, str | None], Approval] = {}
    feed = None
    while True:
        # The cursor is taken before the listing, so that nothing between the two is missed.
        feed = feed or kernel.feed((await kernel.feed_pull(cursor="now"))["next_cursor"])
        before = listed
        listed = {(each["approval_id"], each["status"]): each for each in await _listing(kernel, session_id, status)}
        for key, approval in listed.items():
            if key not in before:
                yield approval
        try:
            async for item in feed:
                is_wanted = item["type"] == "approval.updated" and status in ("all", item.get("status"))
                if is_wanted and (item.get("approval_id"), item.get("status")) not in listed:
                    break
        except KernelError as error:
            if error.code != "conflict":
                raise
            feed = None  # The cursor has expired.


async def _decide(connection: Connection, decision: Decision, as_json: bool) -> Decided:
    approval_id = decision["approval_id"]
    try:
        async with connection.open() as kernel:
            return await kernel.approval_decide(**decision)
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


def _report(decided: Decided, decision: Decision, as_json: bool) -> None:
    wanted = ("approved", "redeemed") if decision["approve"] else ("denied", "cancelled")
    outcome = f"The call of {exact(decided['tool_name'])} {'is' if decided['accepted'] else 'was already'} "
    outcome += decided["status"]
    if as_json:
        print(json.dumps(decided))
    if decided["status"] not in wanted:
        sys.exit(f"agentkernel: {outcome}, and that cannot be changed.")
    if not decided["accepted"] and decision.get("input", decided["input"]) != decided["input"]:
        sys.exit(f"agentkernel: {outcome} with another input, and that cannot be changed.")
    if not as_json:
        print(encodable(f"{outcome}."))


def _described(approval: Approval) -> str:
    head = "{approval_id}  {tool_name}  {status}  session {session_id}  {created_at}".format_map(approval)
    lines = [exact(head)]
    if approval["decided_by"]:
        lines.append(f"  Decided by: {exact(approval['decided_by'])}")
    if approval["reason"]:
        lines.append(f"  Reason given: {exact(approval['reason'])}")
    lines += [f"    {line}" for line in input_lines(approval["input"])]
    if (requested := approval.get("requested_input")) is not None:
        lines += ["  The model had asked for:", *(f"    {line}" for line in input_lines(requested))]
    return "\n".join(lines)
