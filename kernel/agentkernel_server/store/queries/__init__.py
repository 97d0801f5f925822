"""The SQL that reads sessions and everything in them. It runs on both SQLite and Postgres."""

from agentkernel_server.store.queries.events import EventQueries
from agentkernel_server.store.queries.messages import MessageQueries
from agentkernel_server.store.queries.sessions import SessionQueries
from agentkernel_server.store.queries.tenants import TenantQueries


class Queries(SessionQueries, MessageQueries, EventQueries, TenantQueries):
    """All the reads that a session needs. The other modules of this package are functions of a store."""
