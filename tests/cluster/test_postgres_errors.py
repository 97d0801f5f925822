import asyncpg
import pytest

from agentkernel_server.store.postgres import connections


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (asyncpg.DiskFullError("no room"), "disk space"),
        (asyncpg.TooManyConnectionsError("too many"), "limit on connections"),
        (asyncpg.StatementTooComplexError("too deep"), "send less"),
        (asyncpg.UniqueViolationError("twice"), "report it"),
        (ConnectionRefusedError(), "is up"),
    ],
)
def test_only_a_full_disk_is_reported_as_one_by_postgres(error, words):
    message = connections.storage_error(error).message
    assert (words in message, "space" in message) == (True, words == "disk space")
