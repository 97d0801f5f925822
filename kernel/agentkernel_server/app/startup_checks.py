"""Start-up checks of network exposure, allowed origins and TLS files."""

import asyncio
import os
import re
import ssl
from typing import NoReturn

import structlog

from agentkernel_server.errors import SetupError
from agentkernel_server.providers.config.urls import normalise
from agentkernel_server.settings import Settings, split_addr
from agentkernel_server.store import tokens
from agentkernel_server.store.open import opened_store
from agentkernel_server.store.sqlite.database import DATABASE_NAME
from agentkernel_server.util.net import is_loopback

log = structlog.get_logger()

_MIN_TOKEN_LENGTH = 16


def check_exposure(settings: Settings) -> None:
    """Refuses to serve a network without authentication by accident, and warns of risky settings."""
    _check_origins(settings)
    is_local = is_loopback(split_addr(settings.addr)[0])
    if is_local and not settings.no_auth:
        return
    if settings.token or asyncio.run(_has_tokens(settings)):
        if settings.no_auth:
            log.warning("--no-auth has no effect, since a token exists: every client needs one")
        if settings.token and len(settings.token) < _MIN_TOKEN_LENGTH:
            log.warning("AGENTKERNEL_TOKEN is short enough to guess; use 32 random characters or more")
        if not is_local and not settings.tls_cert:
            log.warning("tokens and conversations cross the network in the clear; give --tls-cert, or use a TLS proxy")
    elif settings.no_auth:
        log.warning("--no-auth: whoever reaches this port can read every session and spend the provider's key")
    else:
        raise SetupError(
            f"{settings.addr} is not a loopback address, and with no token the kernel would admit anyone; run "
            "`agentkernel token create` or set AGENTKERNEL_TOKEN first, or pass --no-auth."
        )


def _check_origins(settings: Settings) -> None:
    """A misspelt origin would match nothing, and its clients would be refused with no explanation."""
    for origin in settings.allow_origin:
        if not re.fullmatch(r"[A-Za-z][\w+.-]*://[\w.:\[\]-]+/?", origin, re.ASCII):
            raise SetupError(
                f"--allow-origin {origin!r} is not an origin; give a scheme and a host, such as "
                "https://app.example.com, with no path and no wildcard."
            )
    for url in settings.allow_base_url:
        try:
            normalise(url)
        except ValueError as error:
            raise SetupError(f"Each --allow-base-url {error}.") from None


async def _has_tokens(settings: Settings) -> bool:
    if not settings.database_url and not os.path.exists(settings.data_dir / DATABASE_NAME):  # noqa: ASYNC240
        return False
    async with opened_store(settings.data_dir, settings.database_url, session_files=False) as database:
        return await tokens.any_made(database)


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    cert, key = settings.tls_cert, settings.tls_key
    if cert is None:
        if key is not None:
            raise SetupError("--tls-key was given without its certificate; add --tls-cert.")
        return None
    for flag, path in (("--tls-cert", cert), ("--tls-key", key or cert)):
        try:
            path.open("rb").close()
        except OSError as error:
            raise SetupError(f"Cannot read {path} ({error.strerror}); give {flag} a PEM file.") from None

    def no_password() -> NoReturn:
        raise SetupError(f"{key or cert} is protected by a password; give --tls-key a copy that has none.")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(cert)
    except ssl.SSLError:
        raise SetupError(f"{cert} holds no certificate; give --tls-cert a certificate chain in PEM format.") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(cert, key, no_password)
    except ssl.SSLError as error:
        if "TOO_SMALL" in (error.reason or "") or "TOO_WEAK" in (error.reason or ""):
            raise SetupError(f"The certificate in {cert} is too weak for today's TLS; get a new one.") from None
        raise SetupError(
            f"{key or cert} does not hold the private key of {cert}; give --tls-key that key in PEM format."
        ) from None
    return context
