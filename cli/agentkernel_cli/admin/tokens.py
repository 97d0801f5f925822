"""`agentkernel token`. It works on the database, whether or not a kernel is running on it."""

import contextlib
import json
import sys
from datetime import UTC, date, datetime, time
from typing import Any

from cyclopts import App

from agentkernel_cli.admin.database import DATABASE_SETTINGS, check_tenant, open_database, settings_from_flags
from agentkernel_cli.durations import DURATION_FORM, duration_ms
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import AsJson, print_table, printable
from agentkernel_protocol.base import Role
from agentkernel_server.errors import SetupError
from agentkernel_server.store import tokens
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.sqlite.database import DATABASE_NAME
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.timestamps import timestamp

app = App(name="token", help="Create, list and revoke access tokens.")

_LATEST_EXPIRY = datetime(9000, 1, 1, tzinfo=UTC)


@app.command
@with_settings(DATABASE_SETTINGS)
async def create(
    *, tenant: str = DEFAULT_TENANT, role: Role = "client", label: str = "", expires: str | None = None, **flags: Any
) -> None:
    """Create a token and print it once. After the first token is created, every client needs a token.

    Parameters
    ----------
    tenant
        The tenant whose sessions the token can access. A new name creates a new tenant.
    role
        An observer can read, a client can also write, and an admin can do everything in its tenant.
    label
        A label to show in `agentkernel token list`.
    expires
        When the token ends: a duration such as 90d or 12h, a date (00:00 UTC), or a time with its zone. Default: never.
    """
    check_tenant(tenant)
    expires_ms = None if expires is None else _expiry_ms(expires)
    settings = settings_from_flags(flags, may_be_new=True)
    if not settings.database_url and not (settings.data_dir / DATABASE_NAME).exists():
        made = f"Made a new database in {settings.data_dir.absolute()}"
        print(printable(f"{made}. The token will not work for a kernel with another --data-dir."), file=sys.stderr)
    async with open_database(settings) as database:
        token_id, token = await tokens.create(database, tenant, role, label, expires_ms)
    print(token)
    ending = "" if expires_ms is None else f", expires at {timestamp(expires_ms)}"
    print(f"Created {token_id}: role {role}, tenant {tenant}{ending}. The token is not shown again.", file=sys.stderr)


def _expiry_ms(text: str) -> int:
    now, duration = now_ms(), duration_ms(text)
    expires_ms = round(_parse_time(text).timestamp() * 1000) if duration is None else now + duration
    if expires_ms <= now:
        raise SetupError("--expires is not in the future; give a later time.")
    if expires_ms > _LATEST_EXPIRY.timestamp() * 1000:
        raise SetupError("--expires is too far away; leave it out for a token that never expires.")
    return expires_ms


def _parse_time(text: str) -> datetime:
    with contextlib.suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time(), UTC)
    with contextlib.suppress(ValueError):
        if (at := datetime.fromisoformat(text.upper())).tzinfo:
            return at
    raise SetupError(
        f"--expires is wrong: it should be {DURATION_FORM}, or be written like 2030-03-01 or 2030-03-01T09:30:00+01:00."
    )


@app.command(name="list")
@with_settings(DATABASE_SETTINGS)
async def list_tokens(*, as_json: AsJson = False, **flags: Any) -> None:
    """List the tokens, without their secrets.

    Parameters
    ----------
    as_json
        Print a JSON array.
    """
    async with open_database(settings_from_flags(flags)) as database:
        records = [_record(row) for row in await tokens.listing(database)]
    if as_json:
        print(json.dumps(records, indent=2))
        return
    head = ["ID", "TENANT", "ROLE", "CREATED", "EXPIRES", "REVOKED", "LABEL"]
    print_table(head, [record.values() for record in records])


def _record(row: tokens.TokenRow) -> dict[str, str | None]:
    return {
        "token_id": row.token_id,
        "tenant": row.tenant,
        "role": row.role,
        "created_at": timestamp(row.created_ms),
        "expires_at": None if row.expires_ms is None else timestamp(row.expires_ms),
        "revoked_at": None if row.revoked_ms is None else timestamp(row.revoked_ms),
        "label": row.label,
    }


@app.command
@with_settings(DATABASE_SETTINGS)
async def revoke(token_id: str, /, **flags: Any) -> None:
    """Revoke a token and close its connections. Clients still need a token after the last one is revoked.

    Parameters
    ----------
    token_id
        The id that `agentkernel token list` shows, or the token itself.
    """
    async with open_database(settings_from_flags(flags)) as database:
        revoked = await tokens.revoke(database, token_id)
    if revoked is None:
        raise SetupError("There is no such token; `agentkernel token list` shows their ids.")
    print(f"Revoked {revoked}.")
