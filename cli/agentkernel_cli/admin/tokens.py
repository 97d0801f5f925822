"""`agentkernel token`. It works on the database, whether or not a kernel is running on it."""

import json
import sys
from typing import Any

from cyclopts import App

from agentkernel_cli.admin.database import WHERE, check_tenant, opened, settings_of
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import AsJson, print_table, printable
from agentkernel_protocol.base import Role
from agentkernel_server.errors import SetupError
from agentkernel_server.store import tokens
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.sqlite.database import DATABASE_NAME
from agentkernel_server.util.clock import timestamp

app = App(name="token", help="Create, list and revoke access tokens.")


@app.command
@with_settings(WHERE)
async def create(*, tenant: str = DEFAULT_TENANT, role: Role = "client", label: str = "", **flags: Any) -> None:
    """Print a new token, which is shown only now. From the first one on, every client needs a token.

    Parameters
    ----------
    tenant
        Whose sessions it reaches. A new name makes a new tenant.
    role
        An observer reads, a client also writes, and an admin may do all in its tenant.
    label
        A note for the listing.
    """
    check_tenant(tenant)
    settings = settings_of(flags, may_be_new=True)
    if not settings.database_url and not (settings.data_dir / DATABASE_NAME).exists():
        made = f"Made a new database in {settings.data_dir.absolute()}"
        print(printable(f"{made}. If your kernel has another --data-dir, this token is not its."), file=sys.stderr)
    async with opened(settings) as database:
        token_id, token = await tokens.create(database, tenant, role, label)
    print(token)
    print(f"Created {token_id}: role {role}, tenant {tenant}. The token is not shown again.", file=sys.stderr)


@app.command(name="list")
@with_settings(WHERE)
async def list_tokens(*, as_json: AsJson = False, **flags: Any) -> None:
    """List the tokens, without their secrets.

    Parameters
    ----------
    as_json
        Print a JSON array.
    """
    async with opened(settings_of(flags)) as database:
        records = [_record(row) for row in await tokens.listing(database)]
    if as_json:
        print(json.dumps(records, indent=2))
        return
    print_table(["ID", "TENANT", "ROLE", "CREATED", "REVOKED", "LABEL"], [record.values() for record in records])


def _record(row: tokens.TokenRow) -> dict[str, str | None]:
    return {
        "token_id": row.token_id,
        "tenant": row.tenant,
        "role": row.role,
        "created_at": timestamp(row.created_ms),
        "revoked_at": None if row.revoked_ms is None else timestamp(row.revoked_ms),
        "label": row.label,
    }


@app.command
@with_settings(WHERE)
async def revoke(token_id: str, /, **flags: Any) -> None:
    """Revoke a token, and close its connections. Tokens stay on even if it was the last.

    Parameters
    ----------
    token_id
        Its id in the listing, or the token itself.
    """
    async with opened(settings_of(flags)) as database:
        revoked = await tokens.revoke(database, token_id)
    if revoked is None:
        raise SetupError("There is no such token; `agentkernel token list` shows their ids.")
    print(f"Revoked {revoked}.")
