"""The schema, as numbered migrations. Never edit a released migration: append a new one."""

import sqlite3

from agentkernel_server.errors import SetupError

# JSON and user text are BLOBs, because Postgres's TEXT cannot hold NUL.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE sessions (
            session_key BIGINT PRIMARY KEY,
            tenant TEXT NOT NULL,
            session_id TEXT NOT NULL,
            epoch BIGINT NOT NULL,
            status TEXT NOT NULL,
            created_ms BIGINT NOT NULL,
            updated_ms BIGINT NOT NULL,
            last_seq BIGINT NOT NULL,
            message_count BIGINT NOT NULL,
            messages_bytes BIGINT NOT NULL,
            events_bytes BIGINT NOT NULL,
            figures BLOB NOT NULL,
            folded_name BLOB NOT NULL,
            files_dirty INTEGER NOT NULL,
            UNIQUE (tenant, session_id))""",
        "CREATE INDEX sessions_by_change ON sessions (tenant, updated_ms, session_key, status)",
        "CREATE INDEX sessions_with_dirty_files ON sessions (session_key) WHERE files_dirty = 1",
        """CREATE TABLE documents (
            session_key BIGINT NOT NULL,
            name TEXT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, name))""",
        """CREATE TABLE labels (
            session_key BIGINT NOT NULL,
            digest BLOB NOT NULL,
            PRIMARY KEY (session_key, digest))""",
        "CREATE INDEX labels_by_digest ON labels (digest)",
        """CREATE TABLE messages (
            session_key BIGINT NOT NULL,
            position BIGINT NOT NULL,
            group_start BIGINT NOT NULL,
            message_id TEXT NOT NULL,
            run_id TEXT NOT NULL,
            role TEXT NOT NULL,
            folded_text BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, position))""",
        "CREATE UNIQUE INDEX messages_by_id ON messages (session_key, message_id)",
        """CREATE TABLE events (
            session_key BIGINT NOT NULL,
            last_seq BIGINT NOT NULL,
            first_seq BIGINT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, last_seq))""",
        """CREATE TABLE runs (
            run_id TEXT PRIMARY KEY,
            session_key BIGINT NOT NULL,
            tenant TEXT NOT NULL,
            finish_order BIGINT,
            budget_run_id TEXT,
            body BLOB NOT NULL)""",
        "CREATE INDEX runs_by_session ON runs (session_key, finish_order)",
        "CREATE INDEX runs_by_budget ON runs (budget_run_id) WHERE budget_run_id IS NOT NULL",
        "CREATE INDEX runs_by_finish ON runs (finish_order, tenant)",
        """CREATE TABLE calls (
            call_id TEXT PRIMARY KEY,
            session_key BIGINT NOT NULL,
            body BLOB NOT NULL)""",
        "CREATE INDEX calls_by_session ON calls (session_key)",
        """CREATE TABLE approvals (
            approval_id TEXT PRIMARY KEY,
            session_key BIGINT NOT NULL,
            tenant TEXT NOT NULL,
            status TEXT NOT NULL,
            is_open INTEGER NOT NULL,
            body BLOB NOT NULL)""",
        "CREATE INDEX approvals_by_session ON approvals (session_key, is_open)",
        "CREATE INDEX approvals_by_status ON approvals (tenant, status, approval_id)",
        """CREATE TABLE children (
            session_key BIGINT PRIMARY KEY,
            parent_key BIGINT NOT NULL,
            root_key BIGINT NOT NULL)""",
        "CREATE INDEX children_by_parent ON children (parent_key)",
        "CREATE INDEX children_by_root ON children (root_key)",
        """CREATE TABLE tools (
            session_key BIGINT NOT NULL,
            name BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, name))""",
        """CREATE TABLE shared_tools (
            tenant TEXT NOT NULL,
            name BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (tenant, name))""",
        """CREATE TABLE receipts (
            session_key BIGINT NOT NULL,
            idempotency_key BLOB NOT NULL,
            fingerprint BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, idempotency_key))""",
        """CREATE TABLE tombstones (
            digest BLOB PRIMARY KEY,
            last_seq BIGINT NOT NULL,
            folder TEXT)""",
        "CREATE INDEX tombstones_to_finish ON tombstones (digest) WHERE folder IS NOT NULL",
        """CREATE TABLE tenants (
            tenant TEXT PRIMARY KEY,
            finished_runs BIGINT NOT NULL DEFAULT 0,
            system_prompt BLOB)""",
        """CREATE TABLE tokens (
            token_id TEXT PRIMARY KEY,
            digest BLOB NOT NULL UNIQUE,
            tenant TEXT NOT NULL,
            role TEXT NOT NULL,
            label BLOB NOT NULL,
            created_ms BIGINT NOT NULL,
            revoked_ms BIGINT)""",
        # Durable jobs. See `jobs`.
        "CREATE TABLE chores (name TEXT PRIMARY KEY)",
        "INSERT INTO chores VALUES ('import_session_folders')",
    ),
    (
        # The first byte tells a plain key from an encrypted one.
        "CREATE INDEX documents_with_keys ON documents (substr(body, 1, 1)) "
        "WHERE name = 'provider_key' AND length(body) > 2",
    ),
    # See `secret_migration`. The new format number also stops the first release, which cannot read moved secrets.
    ("INSERT INTO chores VALUES ('move_provider_secrets')",),
    (
        # Separate from shared_tools, because an approval policy stays when its tool expires.
        """CREATE TABLE shared_gates (
            tenant TEXT NOT NULL,
            name BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (tenant, name))""",
    ),
    (
        # These are filled in for calls that are already open when their runs are recovered.
        "ALTER TABLE calls ADD COLUMN tenant TEXT",
        "ALTER TABLE calls ADD COLUMN open_state TEXT",
        "ALTER TABLE calls ADD COLUMN open_order BIGINT",
        "CREATE INDEX open_calls ON calls (tenant, open_order, call_id) WHERE open_state IS NOT NULL",
    ),
    (
        # A deleted agent keeps its rows, so that runs in progress finish and no version number is used again.
        """CREATE TABLE agents (
            tenant TEXT NOT NULL,
            name TEXT NOT NULL,
            version BIGINT NOT NULL,
            is_deleted INTEGER NOT NULL,
            created_ms BIGINT NOT NULL,
            description BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (tenant, name, version))""",
        "CREATE INDEX deleted_agents ON agents (tenant, name, version) WHERE is_deleted = 1",
        """CREATE TABLE steps (
            session_key BIGINT NOT NULL,
            run_id TEXT NOT NULL,
            step BIGINT NOT NULL,
            attempt BIGINT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, run_id, step, attempt))""",
        """CREATE TABLE snapshots (
            session_key BIGINT NOT NULL,
            digest TEXT NOT NULL,
            is_secret INTEGER NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, digest))""",
        "CREATE INDEX secret_snapshots ON snapshots (substr(body, 1, 1)) WHERE is_secret = 1",
        """CREATE TABLE context_versions (
            session_key BIGINT NOT NULL,
            version BIGINT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, version))""",
        "CREATE TABLE temporary_forks (session_key BIGINT PRIMARY KEY, source_key BIGINT NOT NULL)",
        "CREATE INDEX temporary_forks_by_source ON temporary_forks (source_key)",
    ),
    (
        # A record outlives its session, and has only the session's key. `cost` is in nanodollars, or NULL if unknown.
        """CREATE TABLE usage_records (
            tenant TEXT NOT NULL,
            record_id BIGINT NOT NULL,
            time_ms BIGINT NOT NULL,
            month BIGINT NOT NULL,
            session_key BIGINT NOT NULL,
            run_id TEXT NOT NULL,
            account TEXT NOT NULL,
            agent TEXT NOT NULL,
            profile TEXT NOT NULL,
            model TEXT NOT NULL,
            purpose TEXT NOT NULL,
            outcome TEXT NOT NULL,
            input_tokens BIGINT NOT NULL,
            output_tokens BIGINT NOT NULL,
            cache_read_tokens BIGINT NOT NULL,
            cache_creation_tokens BIGINT NOT NULL,
            reasoning_tokens BIGINT NOT NULL,
            estimated INTEGER NOT NULL,
            cost BIGINT,
            PRIMARY KEY (tenant, record_id)) WITHOUT ROWID""",
        "CREATE INDEX usage_by_account ON usage_records (tenant, account, record_id)",
        "CREATE INDEX usage_by_time ON usage_records (tenant, time_ms)",
        # See `usage/totals.py`.
        """CREATE TABLE usage_totals (
            tenant TEXT NOT NULL,
            whole_tenant INTEGER NOT NULL,
            span TEXT NOT NULL,
            account TEXT NOT NULL,
            number BIGINT NOT NULL,
            agent TEXT NOT NULL,
            model TEXT NOT NULL,
            input_tokens BIGINT NOT NULL,
            output_tokens BIGINT NOT NULL,
            cache_read_tokens BIGINT NOT NULL,
            cache_creation_tokens BIGINT NOT NULL,
            reasoning_tokens BIGINT NOT NULL,
            estimated BIGINT NOT NULL,
            cost BIGINT NOT NULL,
            unpriced BIGINT NOT NULL,
            requests BIGINT NOT NULL,
            PRIMARY KEY (tenant, whole_tenant, span, account, number, agent, model)) WITHOUT ROWID""",
        "ALTER TABLE tenants ADD COLUMN last_totalled_record BIGINT NOT NULL DEFAULT 0",
        """CREATE TABLE budgets (
            tenant TEXT NOT NULL,
            whole_tenant INTEGER NOT NULL,
            account TEXT NOT NULL,
            max_cost BIGINT,
            max_tokens BIGINT,
            period TEXT NOT NULL,
            PRIMARY KEY (tenant, whole_tenant, account))""",
        """CREATE TABLE reservations (
            session_key BIGINT NOT NULL,
            call_id TEXT NOT NULL,
            tenant TEXT NOT NULL,
            account TEXT NOT NULL,
            tokens BIGINT NOT NULL,
            cost BIGINT NOT NULL,
            PRIMARY KEY (session_key, call_id))""",
        "CREATE INDEX reservations_by_account ON reservations (tenant, account)",
        "INSERT INTO chores SELECT 'delete_orphaned_summary_forks' WHERE EXISTS (SELECT 1 FROM sessions)",
    ),
    (
        "ALTER TABLE tenants ADD COLUMN has_hooks INTEGER NOT NULL DEFAULT 0",
        # See `retention.py`.
        "ALTER TABLE agents ADD COLUMN retention_ms BIGINT",
        "CREATE INDEX agents_with_retention ON agents (tenant, name, version) WHERE retention_ms IS NOT NULL",
        """CREATE TABLE retention (
            session_key BIGINT PRIMARY KEY,
            tenant TEXT NOT NULL,
            agent TEXT NOT NULL,
            agent_version BIGINT NOT NULL,
            own_ms BIGINT,
            active_ms BIGINT NOT NULL)""",
        "CREATE INDEX retention_by_agent ON retention (tenant, agent, agent_version, active_ms) WHERE own_ms IS NULL",
        "CREATE INDEX retention_by_expiry ON retention ((active_ms + own_ms)) WHERE own_ms IS NOT NULL",
        # `try_ms` is `due_ms`, or later after a refusal. Both are NULL if no time is left.
        """CREATE TABLE schedules (
            tenant TEXT NOT NULL,
            name TEXT NOT NULL,
            session_id TEXT,
            account TEXT,
            timing TEXT NOT NULL,
            created_ms BIGINT NOT NULL,
            due_ms BIGINT,
            try_ms BIGINT,
            fired_ms BIGINT,
            last_run_id TEXT,
            last_error BLOB,
            labels BLOB NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (tenant, name))""",
        "CREATE INDEX schedules_by_time ON schedules (try_ms, tenant) WHERE try_ms IS NOT NULL",
        "CREATE INDEX schedules_by_tenant_and_time ON schedules (tenant, try_ms, name) WHERE try_ms IS NOT NULL",
        "CREATE INDEX schedules_by_session ON schedules (tenant, session_id) WHERE session_id IS NOT NULL",
        # Like a usage record, an item outlives its session and has only the session's key.
        """CREATE TABLE feed (
            tenant TEXT NOT NULL,
            position BIGINT NOT NULL,
            time_ms BIGINT NOT NULL,
            session_key BIGINT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (tenant, position)) WITHOUT ROWID""",
    ),
    (
        "ALTER TABLE tokens ADD COLUMN expires_ms BIGINT",
        # Separate from tokens, so that a node of an earlier release never accepts one.
        """CREATE TABLE user_tokens (
            digest BLOB PRIMARY KEY,
            tenant TEXT NOT NULL,
            issuer_id TEXT NOT NULL,
            expires_ms BIGINT NOT NULL,
            body BLOB NOT NULL)""",
        "CREATE INDEX user_tokens_by_expiry ON user_tokens (expires_ms)",
    ),
    (
        # `body` is JSON text, stored as a provider key is.
        """CREATE TABLE session_values (
            session_key BIGINT NOT NULL,
            name TEXT NOT NULL,
            version TEXT NOT NULL,
            size BIGINT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (session_key, name))""",
        "CREATE INDEX session_values_by_encryption ON session_values (substr(body, 1, 1))",
        "INSERT INTO chores SELECT 'find_a2a_seeds' WHERE EXISTS (SELECT 1 FROM sessions)",
    ),
)


def migrate(connection: sqlite3.Connection) -> None:
    if _version(connection) == len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[_version(connection) :]:
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    check_format(version)
    return version


def check_format(version: int) -> None:
    if version > len(MIGRATIONS):
        raise SetupError(
            f"The database has format {version}, and this AgentKernel reads up to {len(MIGRATIONS)}; "
            "upgrade AgentKernel, or restore a backup."
        )
