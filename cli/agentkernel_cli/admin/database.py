"""Helpers for the commands that open a kernel's database directly."""

import os
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_server.errors import SetupError
from agentkernel_server.settings import Settings, load_settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.open import opened_store
from agentkernel_server.store.session_files.paths import TENANT_NAME
from agentkernel_server.store.sqlite.database import DATABASE_NAME
from agentkernel_server.telemetry.logging import configure_logs

DATABASE_SETTINGS = ["data_dir", "database_url"]
"""The settings that say where the database is."""


def settings_from_flags(flags: dict[str, Any], *, may_be_new: bool = False) -> Settings:
    settings = load_settings(flags, os.environ)
    if settings.database_url and not has_extra("cluster"):
        raise SetupError(f"{needs_extra('--database-url', 'cluster')}.")
    if not (may_be_new or settings.database_url):
        check_has_database(settings.data_dir)
    return settings


def check_has_database(data_dir: Path) -> None:
    if not os.path.exists(data_dir / DATABASE_NAME):
        raise SetupError(f"There is no database in {data_dir}; set --data-dir to the kernel's data folder.")


def sqlite_data_dir(flags: dict[str, Any], postgres_hint: str) -> Path:
    settings = settings_from_flags(flags)
    if settings.database_url:
        raise SetupError(f"This command is for SQLite, and database_url is set; for Postgres, {postgres_hint}.")
    return settings.data_dir


def open_database(settings: Settings) -> AbstractAsyncContextManager[Store]:
    configure_logs("warning", "text")
    return opened_store(settings.data_dir, settings.database_url, session_files=settings.session_files)


def check_tenant(tenant: str | None) -> None:
    if tenant is not None and not TENANT_NAME.fullmatch(tenant):
        raise SetupError("--tenant is wrong: it should be up to 64 of the characters a-z, 0-9, _ and -.")


def check_session_ids(session_ids: Iterable[str]) -> None:
    if any("\ud800" <= character <= "\udfff" for session_id in session_ids for character in session_id):
        raise SetupError("A session id is not UTF-8; set the terminal to UTF-8.")
