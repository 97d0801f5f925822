"""A large fork or delete works on a connection of its own, so the node's other commits do not wait for it."""

import contextlib

import asyncpg
import pytest

from tests.harness import eventually
from tests.harness.services import query

MESSAGES = 8
COMMANDS = {
    "fork": ("session.fork", None, {"source_session_id": "s", "new_session_id": "fork"}),
    "delete": ("session.delete", "s", {"permanent": True}),
}
_WAIT_AT_FIFTH_MESSAGE = """
    CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF coalesce(NEW.position, OLD.position) = 5 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
        RETURN coalesce(NEW, OLD);
    END $$;
    CREATE TRIGGER wait_for_test BEFORE INSERT OR DELETE ON messages FOR EACH ROW EXECUTE FUNCTION wait_for_test();
    SELECT pg_advisory_lock(1)"""
_WAITING = "SELECT FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"


@contextlib.asynccontextmanager
async def half_done(cluster, client, kind):
    """Starts the command on a large session, and holds it in the middle of its rows. Yields the request's id."""
    await client.session("s").register("keeps_it_there")
    for number in range(MESSAGES):
        await client.session("s").insert("user", f"{number} {'large ' * 50_000}")
    holder = await asyncpg.connect(cluster.database_url)
    try:
        await holder.execute(_WAIT_AT_FIFTH_MESSAGE)
        command, session_id, payload = COMMANDS[kind]
        request = await client.start(command, session_id, **payload)
        await eventually(lambda: query(cluster.database_url, _WAITING))
        yield request
    finally:
        await holder.close()


def message_counts(cluster):
    sql = "SELECT session_id, count(*) FROM messages LEFT JOIN sessions USING (session_key) GROUP BY session_id"
    return dict(query(cluster.database_url, sql))


@pytest.mark.parametrize(("kind", "after"), [("fork", {"s": MESSAGES, "fork": MESSAGES}), ("delete", {})])
async def test_the_node_commits_for_other_sessions_meanwhile(cluster, a, connect, on, kind, after):
    client = await connect(a)
    async with half_done(cluster, client, kind) as request:
        await (await on(a, "other")).insert("user", "Hi")
        assert cluster.host_of("other") is cluster.host_of("s")
        assert message_counts(cluster) == {"s": MESSAGES, "other": 1}

    await client.result(request)
    assert message_counts(cluster) == after | {"other": 1}


@pytest.mark.parametrize("kind", COMMANDS)
@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "evicted"])
async def test_a_node_that_is_lost_meanwhile_changes_nothing(cluster, a, connect, on, b, kind, is_killed):
    client = await connect(a)
    async with half_done(cluster, client, kind):
        if is_killed:
            await a.kill()
        cluster.expire(a)

    await client.closed()
    await (await on(b)).insert("user", "Still here")
    assert message_counts(cluster) == {"s": MESSAGES + 1}
