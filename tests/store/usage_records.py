"""Stores usage records directly, with times, names and costs that a test chooses."""

from typing import NamedTuple

from agentkernel_server.model.usage import COUNTS
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.usage import periods


class Record(NamedTuple):
    time_ms: int = 0
    account: str = ""
    agent: str = ""
    model: str = "m"
    input_tokens: int = 10
    output_tokens: int = 1
    cache_read_tokens: int = 0
    cache_creation_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: int = 0
    cost: int | None = 0


_INSERT = f"""INSERT INTO usage_records (tenant, record_id, month, session_key, run_id, profile, purpose, outcome,
    time_ms, account, agent, model, {", ".join(COUNTS)}, estimated, cost)
    VALUES (?, ?, ?, -1, '', '', 'step', 'completed'{", ?" * len(Record._fields)})"""


async def store_records(database, tenant, records):
    """The tenant must have no records yet."""
    transaction = Transaction(tenant)
    for record_id, record in enumerate(records, 1):
        transaction.add(_INSERT, tenant, record_id, periods.number_of("month", record.time_ms), *record)
    await database.commit(transaction)
