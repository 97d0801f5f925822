"""Checks that each row of the command table agrees with its models, its handler and the cluster."""

import pytest

from agentkernel_protocol.commands import COMMANDS
from agentkernel_server.cluster.edge import multi_session
from agentkernel_server.store.rows import SessionRef
from tests.gateway.access.test_command_table import SESSION, create_examples, payload_of, reply

WRITES = [name for name, command in COMMANDS.items() if command.role != "observer"]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_columns_of_a_row_agree(name):
    command = COMMANDS[name]
    assert (command.repeat == "keyed") == ("idempotency_key" in command.params.model_fields)
    assert (command.scope == "tenant" and command.cluster == "owner") == (name in multi_session.HANDLERS)
    if command.role == "observer":
        assert command.repeat == "safe"
    if command.cluster == "local":
        assert command.scope == "tenant"
    # With no session, such a command changes state that every node keeps in memory, and has nowhere to put a receipt.
    serves_a_hook = name in ("hook.register", "hook.unregister")
    changes_the_tenant = serves_a_hook or (command.scope == "optional" and command.role != "observer")
    assert (command.cluster == "broadcast") == changes_the_tenant
    assert command.repeat == "safe" or not changes_the_tenant


async def pause_a_run(client):
    session = client.session("paused")
    await session.call("provider.update", context_window_tokens=1000)
    await session.call("context.configure", pause_at=1)
    run_id = await session.begin("Many words. " * 20)
    await session.event("run.paused")
    return run_id


@pytest.mark.edits_history
@pytest.mark.parametrize("name", WRITES)
async def test_a_command_stores_a_receipt_if_its_row_says_so_and_a_retry_gets_that_response(join, model, name):
    model.respond_with(reply)
    command, client = COMMANDS[name], join()
    values, session_id = await create_examples(client), SESSION
    if name == "run.resume":
        values["run_id"], session_id = await pause_a_run(client), "paused"
    if name == "session.message.redact":
        await client.call("run.cancel", SESSION)
    payload, caller = payload_of(command, values), client.socket

    caller.receipt_key = "key"
    first = await client.call(name, session_id, **payload)

    queries = caller.registry.services.queries
    row = await queries.session_row(SessionRef("default", payload.get("new_session_id", session_id)))
    receipt = await queries.receipt(row.session_key, "key")
    assert (receipt is None) == (command.repeat == "safe")
    if command.repeat in ("receipt", "never"):
        assert receipt[1] == first
        # The owner node looks up a fork's receipt itself; `tests/cluster/faults/test_cut_off.py` covers that.
        if command.scope != "tenant":
            caller.is_repeat = True
            assert await client.call(name, session_id, **payload) == first
