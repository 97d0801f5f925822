"""Sessions' provider keys at rest. A `provider_key` document is the key itself, or an object if it is encrypted."""

import base64
import os
import sqlite3
from typing import TYPE_CHECKING

import orjson
import structlog

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError, SetupError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

log = structlog.get_logger()

# Worded as the index `documents_with_keys` is, so that a start reads no other session.
_KEYS = "SELECT session_key, body FROM documents WHERE name = 'provider_key' AND length(body) > 2"
_PLAIN = f"{_KEYS} AND substr(body, 1, 1) = x'22'"
_SEALED = f"{_KEYS} AND substr(body, 1, 1) = x'7b'"
_SCRUB = "scrub_plain_keys"
_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM, under a key that scrypt makes from the secret. With no secret, keys are stored as they are."""

    def __init__(self, secret: str | None = None) -> None:
        self._secret = secret
        self._salt = os.urandom(16).hex()
        self._ciphers: dict[str, AESGCM] = {}

    @classmethod
    def of(cls, connection: sqlite3.Connection, secret: str | None) -> "Vault":
        """Blocks for a moment. Refuses a secret that does not open the database's keys."""
        vault = cls(secret)
        if row := connection.execute(f"{_SEALED} LIMIT 1").fetchone():
            document = orjson.loads(row[1])
            try:
                vault.unseal(document)
            except KernelError as error:
                raise SetupError(error.message) from None
            vault._salt = document["salt"]
        elif secret:
            vault._cipher(vault._salt)
        return vault

    def seal(self, key: str) -> str | Json:
        if not self._secret or not key:
            return key
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher(self._salt).encrypt(nonce, key.encode(), None)
        return {"salt": self._salt, "aes_gcm": base64.b64encode(sealed).decode()}

    def unseal(self, document: str | Json) -> str:
        if isinstance(document, str):
            return document
        if not self._secret:
            raise _locked("is not set")
        from cryptography.exceptions import InvalidTag

        sealed = base64.b64decode(document["aes_gcm"])
        try:
            return self._cipher(document["salt"]).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None).decode()
        except InvalidTag:
            raise _locked("does not open them") from None

    def _cipher(self, salt: str) -> "AESGCM":
        if salt not in self._ciphers:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
            from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

            assert self._secret
            derived = Scrypt(bytes.fromhex(salt), length=32, n=1 << 15, r=8, p=1).derive(self._secret.encode())
            self._ciphers[salt] = AESGCM(derived)
        return self._ciphers[salt]


class Unopened(Vault):
    """For a command that calls no provider, and so can do without the secret."""

    def seal(self, key: str) -> str:
        if key:
            raise SetupError(
                "A session has a provider key to encrypt; set AGENTKERNEL_SECRET_KEY as the kernel has it."
            )
        return key

    def unseal(self, document: str | Json) -> str:
        return ""


def _locked(state: str) -> KernelError:
    return KernelError(
        "storage_error",
        f"Stored provider keys are encrypted, and AGENTKERNEL_SECRET_KEY {state}; "
        "set it to the secret that they were stored with.",
        source="storage",
    )


def protect(connection: sqlite3.Connection, secret: str | None) -> Vault:
    """For a kernel that is starting. With a secret, it leaves no plain key in the database's files."""
    try:
        vault = Vault.of(connection, secret)
        if secret:
            _seal_plain_keys(connection, vault)
    except sqlite3.Error as error:
        raise SetupError(
            f"Cannot encrypt or read the stored provider keys ({error}); check the data folder's disk, and start again."
        ) from None
    if secret:
        _scrub(connection)
    return vault


def _seal_plain_keys(connection: sqlite3.Connection, vault: Vault) -> None:
    if not (rows := connection.execute(_PLAIN).fetchall()):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.executemany(
            "UPDATE documents SET body = ? WHERE session_key = ? AND name = 'provider_key'",
            [(orjson.dumps(vault.seal(orjson.loads(body))), session_key) for session_key, body in rows],
        )
        connection.execute("INSERT INTO chores VALUES (?) ON CONFLICT DO NOTHING", (_SCRUB,))
    log.info("encrypted the stored provider keys; rewriting the database", count=len(rows))


def _scrub(connection: sqlite3.Connection) -> None:
    """`secure_delete` misses the copies that a row leaves behind when it moves between pages, so all is rewritten."""
    try:
        is_due = connection.execute("SELECT 1 FROM chores WHERE name = ?", (_SCRUB,)).fetchall()
        if is_due:
            connection.execute("VACUUM")
        # Also when none is due: after a crash the WAL may hold a plain key that has since been removed.
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] and is_due:
            raise sqlite3.OperationalError("another process is reading the database")
        if is_due:
            connection.execute("DELETE FROM chores WHERE name = ?", (_SCRUB,))
    except sqlite3.Error as error:
        log.warning("traces of plain keys may stay in the database until the next start", error=str(error))
