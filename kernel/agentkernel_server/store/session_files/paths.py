"""The path of a session's folder, relative to the data folder."""

import hashlib
import re

from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef

TENANT_NAME = re.compile(r"[a-z0-9_-]{1,64}")
_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,199}(?<!\.)")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


def folder_name(session_id: str) -> str:
    if _PLAIN.fullmatch(session_id) and not _WINDOWS_DEVICE.fullmatch(session_id):
        return session_id
    # No plain id has a tilde. The digest separates ids that a case-insensitive file system would confuse.
    hint = re.sub(r"[^a-z0-9]+", "-", session_id.lower())[:40].strip("-")
    return f"{hint or 'id'}~{hashlib.sha256(session_id.encode()).hexdigest()[:32]}"


def folder_of(address: SessionRef) -> str:
    parent = "sessions" if address.tenant == DEFAULT_TENANT else f"tenants/{address.tenant}/sessions"
    return f"{parent}/{folder_name(address.session_id)}"
