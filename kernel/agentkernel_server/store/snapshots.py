"""Snapshots: JSON values that are stored once, under their digest, however many steps refer to them."""

from base64 import urlsafe_b64encode
from hashlib import blake2b

import orjson

from agentkernel_server.store.vault import Vault


def digest_of(encoded: bytes) -> str:
    return urlsafe_b64encode(blake2b(encoded, digest_size=15).digest()).decode()


def sealed(encoded: bytes, vault: Vault) -> bytes:
    """Returns the stored form of a snapshot that may hold a secret."""
    return orjson.dumps(vault.seal(encoded.decode()))
