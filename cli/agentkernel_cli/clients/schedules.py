"""`agentkernel schedules`."""

import json
import sys
from typing import Annotated

from cyclopts import App, Parameter

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.clients.json_flags import parse_object
from agentkernel_cli.terminal import AsJson, encodable, exact, print_table
from agentkernel_client.types import Schedule, ScheduleDeleted, SchedulePut, ScheduleStored

app = App(name="schedules", help="List, set and delete the schedules that send messages at set times.")

_METADATA_EXAMPLE = """--metadata '{"customer": "acme"}'"""


@app.command(name="list")
def list_schedules(*, as_json: AsJson = False, connection: Connection = FROM_ENVIRONMENT) -> None:
    """List the tenant's schedules, with each one's next time and last error.

    Parameters
    ----------
    as_json
        Print a JSON array.
    """
    schedules = run_client(_list(connection))
    if as_json:
        print(json.dumps(schedules))
    elif schedules:
        print_table(["NAME", "WHEN", "TO", "NEXT", "LAST", "MESSAGE", "LAST ERROR"], map(_row, schedules))
    else:
        print("There are no schedules; add one with `agentkernel schedules put`.", file=sys.stderr)


@app.command
def put(
    name: str,
    /,
    *,
    message: str,
    session_id: Annotated[str | None, Parameter(alias="--session")] = None,
    agent: str | None = None,
    at: str | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    account: str | None = None,
    metadata: str = "{}",
    as_json: AsJson = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Add a schedule, or replace all of the schedule with this name.

    Parameters
    ----------
    name
        The schedule's name.
    message
        The message to send.
    session_id
        Queue each message in this session. Give this or --agent.
    agent
        Send each message to a new session of this agent.
    at
        One time, in RFC 3339. A time in the past fires at once. Give this or --cron.
    cron
        A cron expression of five fields, or of six if the first is the second.
    timezone
        An IANA name such as Europe/Paris, for --cron or for an --at with no offset. Default for --cron: UTC.
    account
        Who pays. Default: the session's account.
    metadata
        A JSON object: the metadata of each run, and of each new session.
    as_json
        Print the schedule as one JSON object.
    """
    schedule: SchedulePut = {
        "name": name,
        "message": message,
        "session_id": session_id,
        "agent": agent,
        "at": at,
        "cron": cron,
        "timezone": timezone,
        "account": account,
    }
    stored = run_client(_put(connection, schedule, metadata))
    if as_json:
        print(json.dumps(stored))
    else:
        next_time = f"Its next time is {stored['next_at']}." if stored["next_at"] else "It has no time left."
        print(encodable(f"Stored the schedule {exact(name)}. {next_time}"))


@app.command
def delete(name: str, /, *, as_json: AsJson = False, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Delete a schedule. Its runs and sessions stay. Exits 1 if there is no such schedule.

    Parameters
    ----------
    name
        The name that `agentkernel schedules list` shows.
    as_json
        Print the outcome as one JSON object.
    """
    outcome = run_client(_delete(connection, name))
    if as_json:
        print(json.dumps(outcome))
    if not outcome["deleted"]:
        sys.exit(f"agentkernel: There is no schedule {name!r}; `agentkernel schedules list` shows the names.")
    if not as_json:
        print(encodable(f"Deleted the schedule {exact(name)}."))


async def _list(connection: Connection) -> list[Schedule]:
    async with connection.open() as kernel:
        page = await kernel.schedule_list()
        schedules = page["schedules"]
        while page["has_more"]:
            page = await kernel.schedule_list(cursor=page["next_cursor"])
            schedules += page["schedules"]
        return schedules


async def _put(connection: Connection, schedule: SchedulePut, metadata: str) -> ScheduleStored:
    schedule["metadata"] = parse_object("--metadata", metadata, _METADATA_EXAMPLE)
    async with connection.open() as kernel:
        return await kernel.schedule_put(**schedule)


async def _delete(connection: Connection, name: str) -> ScheduleDeleted:
    async with connection.open() as kernel:
        return await kernel.schedule_delete(name=name)


def _row(schedule: Schedule) -> list[str | None]:
    error = schedule["last_error"]
    return [
        exact(schedule["name"]),
        " ".join(filter(None, (schedule["cron"], schedule["at"], schedule["timezone"]))),
        f"agent {schedule['agent']}" if schedule["agent"] else f"session {schedule['session_id']}",
        schedule["next_at"],
        schedule["last_fired_at"],
        schedule["message"][:40],
        f"{error['code']}: {error['error']}" if error else None,
    ]
