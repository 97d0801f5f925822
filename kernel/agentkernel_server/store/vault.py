"""Encrypts provider keys. A `provider_key` document is text (see `provider_secrets`), or an object if encrypted."""

import base64
import os
from typing import TYPE_CHECKING

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError, SetupError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM, with a key that scrypt derives from the secret. With no secret, keys are stored as plain text."""

    def __init__(self, secret: str | None = None) -> None:
        self._secret = secret
        self._salt = os.urandom(16).hex()
        self._ciphers: dict[str, AESGCM] = {}

    @classmethod
    def of(cls, sealed: bytes | None, secret: str | None) -> "Vault":
        """Blocks while scrypt runs. Raises `SetupError` if the secret cannot decrypt `sealed`, a stored key."""
        vault = cls(secret)
        if sealed is not None:
            document = orjson.loads(sealed)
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


class LockedVault(Vault):
    """A vault with no secret, for a CLI command that calls no provider."""

    def seal(self, key: str) -> str:
        if key:
            raise SetupError(
                "A session has a provider key or secret to encrypt; set AGENTKERNEL_SECRET_KEY as the kernel has it."
            )
        return key

    def unseal(self, document: str | Json) -> str:
        return ""


def _locked(state: str) -> KernelError:
    return KernelError(
        "storage_error",
        f"Stored provider keys or private values are encrypted, and AGENTKERNEL_SECRET_KEY {state}; "
        "set it to the secret that they were stored with.",
        source="storage",
    )
