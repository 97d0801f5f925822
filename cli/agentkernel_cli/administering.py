"""What the commands that work on a data folder share."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Any

from cyclopts import Parameter

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.logs import configure_logs
from agentkernel_server.settings import Settings, load_settings
from agentkernel_server.store.folders import TENANT_NAME
from agentkernel_server.store.sqlite import DATABASE_NAME, Database

AsJson = Annotated[bool, Parameter(name="--json", negative=())]


def settings_of(flags: dict[str, Any], *, may_be_new: bool = False) -> Settings:
    settings = load_settings(flags, os.environ)
    if not may_be_new and not os.path.exists(settings.data_dir / DATABASE_NAME):
        raise SetupError(f"There is no database in {settings.data_dir}; give the kernel's own --data-dir.")
    return settings


@contextlib.asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Database]:
    configure_logs("warning", "text")
    database = Database(settings.data_dir, session_files=settings.session_files)
    try:
        await database.open()
        yield database
    except KernelError as error:
        raise SetupError(error.message) from None
    finally:
        await database.close()


def check_tenant(tenant: str | None) -> None:
    if tenant is not None and not TENANT_NAME.fullmatch(tenant):
        raise SetupError("--tenant is wrong: it should be up to 64 of the characters a-z, 0-9, _ and -.")


def check_session_ids(session_ids: Iterable[str]) -> None:
    if any("\ud800" <= character <= "\udfff" for session_id in session_ids for character in session_id):
        raise SetupError("A session id is not UTF-8; set the terminal to UTF-8.")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Stored text must not steer the terminal, nor fail in its encoding."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    return plain.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def print_table(head: list[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [head, *([printable("-" if value in (None, "") else str(value)) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
