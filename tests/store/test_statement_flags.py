from agentkernel_server.store.postgres.database import _round_trips
from agentkernel_server.store.rows import SessionRow
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.util.ids import new_session_key


def new_transaction(tenant):
    return SessionTransaction(SessionRow(new_session_key(), tenant, "s"))


def test_postgres_locks_shared_rows_last_and_in_order_of_tenant():
    transactions = [new_transaction("b"), new_transaction("a")]
    for transaction in transactions:
        transaction.put_run(f"run_{transaction.tenant}", {}, finished=True)
        transaction.put_call(f"call_{transaction.tenant}", {}, open_as=None)
        transaction.put_snapshot(0, {"a": "z", "b": "y"}[transaction.tenant], b"", is_secret=False)

    trips = [(sql.split()[2], [values[0] for values in rows]) for sql, rows in _round_trips(transactions)]

    assert trips == [
        ("calls", ["call_a", "call_b"]),
        ("snapshots", [0, 0]),
        ("tenants", ["a"]),
        ("runs", ["run_a"]),
        ("tenants", ["b"]),
        ("runs", ["run_b"]),
    ]
    assert [values[1] for values in list(_round_trips(transactions))[1][1]] == ["y", "z"]


def test_the_flag_decides_the_order_and_the_sql_text_does_not():
    transaction = new_transaction("a")
    transaction.add("flagged", flag="shared_rows")
    transaction.add("mentions tenants only")
    assert [sql for sql, _ in _round_trips([transaction])] == ["mentions tenants only", "flagged"]


def test_only_a_large_delete_defers_rows_and_only_those_of_the_bulk_tables():
    small, large = new_transaction("a"), new_transaction("a")
    large.row.events_bytes = 1 << 30
    small.erase()
    large.erase()
    assert (small.is_large, large.is_large) == (False, True)

    deferred = [sql.split()[2] for sql, _, _ in large.take_bulk()]

    assert deferred == ["messages", "events", "calls", "steps", "snapshots", "context_versions", "runs", "receipts"]
    assert len(large.statements) == len(small.statements) - len(deferred)
