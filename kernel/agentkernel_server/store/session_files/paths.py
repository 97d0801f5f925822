"""Where a session's files are."""

import hashlib
import re

from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef

TENANT_NAME = re.compile(r"[a-z0-9_-]{1,64}")
_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,199}(?<!\.)")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


def folder_name(session_id: str) -> str:
    if _PLAIN.fullmatch(session_id) and not _WINDOWS_DEVICE.fullmatch(session_id):
        return session_id
    # No plain id has a tilde, and the digest tells apart ids that a case-blind disk would not.
    hint = re.sub(r"[^a-z0-9]+", "-", session_id.lower())[:40].strip("-")
    return f"{hint or 'id'}~{hashlib.sha256(session_id.encode()).hexdigest()[:32]}"


def sessions_folder(tenant: str) -> str:
    """Relative to the data folder."""
    return "sessions" if tenant == DEFAULT_TENANT else f"tenants/{tenant}/sessions"


def folder_of(address: SessionRef) -> str:
    """Relative to the data folder."""
    return f"{sessions_folder(address.tenant)}/{folder_name(address.session_id)}"
