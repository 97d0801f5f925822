"""Turns a Postgres URL, as libpq and hosted providers write it, into what asyncpg accepts.

asyncpg sends each parameter that it does not know to the server as a setting, and the server refuses those that are
meant for a client library. No error here quotes a value, since a value may be a secret.
"""

import os
import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from agentkernel_server.errors import SetupError

_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?P<user>[^@/?#]*@)?(?P<hosts>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#.*)?"
)
_DEFAULT_CONNECT_SECONDS = 5
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_TLS_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
_CHOICES: dict[str, Collection[str]] = {
    "sslmode": (*_SSL_MODES, "no-verify"),
    "ssl": (*_SSL_MODES, "true", "false", "1", "0"),
    "sslaccept": ("strict", "accept_invalid_certs"),
    "sslnegotiation": ("postgres", "direct"),
    "ssl_min_protocol_version": _TLS_VERSIONS,
    "ssl_max_protocol_version": _TLS_VERSIONS,
    "channel_binding": ("disable", "prefer", "require"),
    "target_session_attrs": ("any", "read-write", "primary", "read-only", "standby", "prefer-standby"),
}
_SSL_MODE_ALIASES = {
    "true": "verify-full",
    "1": "verify-full",
    "false": "disable",
    "0": "disable",
    "no-verify": "require",
}
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_TLS_LIMITS = ("ssl_min_protocol_version", "ssl_max_protocol_version")
_FROM_ENVIRONMENT = ("channel_binding", "sslmode", *_FILES, *_TLS_LIMITS, "target_session_attrs")
"""Each has a variable in libpq: `channel_binding` has PGCHANNELBINDING, and so on."""
# These tune another library's pool or sockets, or set what the kernel must set itself. None concerns security.
_IGNORED = (
    *("application_name", "fallback_application_name", "client_encoding", "load_balance_hosts", "sslcompression"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "prepared_statement_cache_size"),
    *("pool_max_conns", "pool_min_conns", "supa", "uselibpqcompat"),
)
# asyncpg cannot do what these ask for, except with the values given here.
_UNSUPPORTED: dict[str, Collection[str]] = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "requiressl": ("0",),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "sslidentity", "hostaddr", "replication"), ()),
}
_POOLER_FLAGS = {"pgbouncer": ("false", "0"), "pool_mode": ("session",)}


@dataclass(frozen=True, slots=True, repr=False)
class DatabaseUrl:
    dsns: list[str]
    """One for each host. asyncpg has one timeout for all hosts, which an unresponsive first host would use up."""
    connect_seconds: int
    target_session_attrs: str
    tls: ssl.SSLContext | None
    """Set only to trust the system's certificate authorities, which an asyncpg URL cannot express."""
    requires_channel_binding: bool


def parse(url: str) -> DatabaseUrl:
    """Raises `SetupError` for a parameter that cannot be used, and `ValueError` for a malformed URL."""
    if (parts := _URL.fullmatch(url.strip())) is None:
        raise ValueError
    given = dict(parse_qsl("&".join(filter(None, (parts["query"] or "").split("&"))), strict_parsing=True))
    if "ssl" in given:
        _check_choices(given)
        given.setdefault("sslmode", _SSL_MODE_ALIASES.get(given["ssl"], given["ssl"]))
    # A service file overrides the environment, and only asyncpg reads that file.
    names = ["channel_binding"] if "service" in given else _FROM_ENVIRONMENT
    query = {name: value for name in names if (value := os.getenv("PG" + name.replace("_", "").upper()))} | given
    _check_choices(query)
    _remove_client_parameters(query)
    if "schema" in query:
        query.setdefault("search_path", '"{}"'.format(query.pop("schema").replace('"', '""')))
    if not (seconds := query.pop("connect_timeout", "0")).isdecimal():
        raise parameter_error("connect_timeout", "is not a whole number", "give it in seconds")
    target = query.pop("target_session_attrs", "any")
    requires_channel_binding = query.get("channel_binding") == "require"
    tls = _set_up_tls(query)
    dsns = [
        f"postgresql://{parts['user'] or ''}{host}{parts['path']}?{urlencode(query | address)}"
        for host, address in _hosts(parts["hosts"], query)
    ]
    return DatabaseUrl(dsns, int(seconds) or _DEFAULT_CONNECT_SECONDS, target, tls, requires_channel_binding)


def parameter_error(name: str, problem: str, fix: str) -> SetupError:
    return SetupError(f"Cannot use the database ({name} in --database-url {problem}); {fix}.")


def _check_choices(query: dict[str, str]) -> None:
    for name, choices in _CHOICES.items():
        if name in query and query[name] not in choices:
            raise parameter_error(name, "has an unknown value", f"use one of {', '.join(choices)}")


def _remove_client_parameters(query: dict[str, str]) -> None:
    for name in _IGNORED:
        query.pop(name, None)
    for name, harmless in _UNSUPPORTED.items():
        if name in query and query.pop(name) not in harmless:
            fix = "remove it, and use sslmode=verify-full to be sure of the server"
            raise parameter_error(name, "asks for what the kernel's driver, asyncpg, cannot do", fix)
    for name, harmless in _POOLER_FLAGS.items():
        if name in query and query.pop(name) not in harmless:
            fix = "use the direct URL, or that of a pooler in session mode, without this parameter"
            raise parameter_error(name, "marks a pooler in transaction mode, which loses the kernel's settings", fix)


def _set_up_tls(query: dict[str, str]) -> ssl.SSLContext | None:
    """Leaves in `query` the TLS parameters that asyncpg knows, with a mode no weaker than any that was asked for."""
    query.pop("ssl", None)
    if "sslmode" in query:
        query["sslmode"] = _SSL_MODE_ALIASES.get(query["sslmode"], query["sslmode"])
    needs_verification = {
        # asyncpg has no channel binding. A verified certificate also rules out a man in the middle.
        "channel_binding": query.pop("channel_binding", None) == "require",
        "sslaccept": query.pop("sslaccept", None) == "strict",
        "sslrootcert": query.get("sslrootcert") == "system",
    }
    for name in filter(needs_verification.get, needs_verification):
        if query.get("sslmode") == "disable":
            raise parameter_error(name, "needs TLS, which sslmode=disable turns off", "remove one of the two")
        query["sslmode"] = "verify-full"
    mode = query.get("sslmode", "prefer")
    if mode in ("disable", "allow", "prefer"):
        return None
    if needs_verification["sslrootcert"]:
        del query["sslrootcert"]
    for name in _FILES:
        if name in query and not os.access(query[name], os.R_OK):
            raise parameter_error(name, "names a file that cannot be read", "check its path and its permissions")
    has_roots = (
        "sslrootcert" in query or "service" in query or os.path.exists(os.path.expanduser("~/.postgresql/root.crt"))
    )
    if needs_verification["sslrootcert"] or (mode == "verify-full" and not has_roots):
        return _system_context(query)
    if mode == "verify-ca" and not has_roots:
        raise parameter_error("sslmode", "is verify-ca", "add sslrootcert=FILE, or use verify-full")
    return None


def _system_context(query: dict[str, str]) -> ssl.SSLContext:
    """asyncpg ignores the URL's TLS parameters when it is given a context, so they are applied here."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if "sslcert" in query:
        context.load_cert_chain(query["sslcert"], query.get("sslkey"), lambda: query.get("sslpassword", ""))
    if "sslcrl" in query:
        context.load_verify_locations(query["sslcrl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if version := query.get("ssl_min_protocol_version"):
        context.minimum_version = ssl.TLSVersion[version.replace(".", "_")]
    if version := query.get("ssl_max_protocol_version"):
        context.maximum_version = ssl.TLSVersion[version.replace(".", "_")]
    return context


def _hosts(authority: str, query: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Returns each host as a URL authority and as query parameters. One of the two is always empty."""
    if authority or "host" not in query:
        return [(host, {}) for host in authority.split(",")]
    hosts, ports = query["host"].split(","), query.get("port", "").split(",")
    if len(ports) not in (1, len(hosts)):
        raise parameter_error("port", "does not match host", "give one port, or one for each host")
    return [("", {"host": host, "port": ports[index % len(ports)]}) for index, host in enumerate(hosts)]
