"""What a forked kernel runs: `agentkernel serve`, after any fault that a test wants. The product has no test hook."""

import itertools
import os
import resource
import signal
import sqlite3
import time

import agentkernel_server.cluster.node
import agentkernel_server.providers.http.pool  # noqa: F401 (or each kernel would import it at its first model call)
from agentkernel_cli.admin import serve as command
from agentkernel_protocol.commands import COMMANDS
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.runtime.background import scheduler
from agentkernel_server.runtime.model_calls import model_call
from agentkernel_server.runtime.sessions import session
from agentkernel_server.settings import Settings
from agentkernel_server.store.queries import Queries, events, messages, sessions
from agentkernel_server.store.sqlite import database, maintenance
from agentkernel_server.store.transaction import SessionTransaction

# Validators are built at first use, which would otherwise be in each kernel.
for _model in (Settings, ProfileSettings, *(each.params for each in COMMANDS.values())):
    _model.model_rebuild()


def together(*faults):
    for fault in faults:
        fault()


def serve(settings, fault):
    if fault is not None:
        fault()
    command.serve(**settings)


def die_at_commit(countdown, *, committed):
    """Each change of a session takes one from the shared `countdown`, and the one that brings it to 0 is fatal.

    The kernel dies just before that commit, or just after it: nothing of it has then been sent, or written to files.
    """
    apply = database.apply

    def fatal_apply(connection, transactions):
        for position, transaction in enumerate(transactions):
            if _is_last(countdown, transaction):
                apply(connection, transactions[: position + committed])
                os.kill(os.getpid(), signal.SIGKILL)
        apply(connection, transactions)

    database.apply = fatal_apply


def fail_at_commit(countdown):
    """The change that brings the `countdown` to 0 finds the disk full."""
    apply, doomed = database.apply, []
    model_call.STORAGE_RETRY_SECONDS = session.STORAGE_RETRY_SECONDS = 0.01

    def failing_apply(connection, transactions):
        for transaction in transactions:
            if _is_last(countdown, transaction):
                doomed.append(transaction)
        # After a batch has failed, each of its changes is tried alone.
        if any(transaction in doomed for transaction in transactions):
            raise sqlite3.OperationalError("database or disk is full")
        apply(connection, transactions)

    database.apply = failing_apply


def hold_at_commit(countdown, is_held):
    """The change that brings the `countdown` to 0 sets `is_held`, and is committed once the test has cleared that."""
    apply = database.apply

    def held_apply(connection, transactions):
        for transaction in transactions:
            if _is_last(countdown, transaction):
                is_held.value = True
        while is_held.value:
            time.sleep(0.002)
        apply(connection, transactions)

    database.apply = held_apply


def _is_last(countdown, transaction):
    if not (countdown.value and isinstance(transaction, SessionTransaction)):
        return False
    countdown.value -= 1
    return countdown.value == 0


def start_on_a_full_disk(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def read_only_while(marker):
    """SQLite refuses to write, as on a disk that has been mounted read-only, for as long as that file exists."""
    apply = database.apply

    def guarded_apply(connection, transactions):
        connection.execute(f"PRAGMA query_only = {marker.exists()}")
        apply(connection, transactions)

    database.apply = guarded_apply


def look_for_schedules_often():
    scheduler._POLL_SECONDS = 0.02


def keep_up_often():
    maintenance._ROUND_SECONDS = 0.1


def fail_the_first_load():
    load, numbers = Queries.session, itertools.count()

    async def unreliable_load(self, address):
        if next(numbers) == 0:
            raise database.storage_error(sqlite3.OperationalError("disk I/O error"))
        return await load(self, address)

    Queries.session = unreliable_load


def fail_every_other_read_of_events():
    fetch, numbers = database.SqliteStore.fetch, itertools.count()
    events.BATCH_ROWS = messages.BATCH_ROWS = sessions.BATCH_ROWS = 3

    async def unreliable_fetch(self, sql, *values, **options):
        if sql.startswith("SELECT last_seq") and next(numbers) % 2:
            raise database.storage_error(sqlite3.OperationalError("disk I/O error"))
        return await fetch(self, sql, *values, **options)

    database.SqliteStore.fetch = unreliable_fetch
