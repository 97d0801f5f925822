"""`agentkernel secret-key`."""

import asyncio
import os
from typing import Any

from cyclopts import App
from pydantic import TypeAdapter, ValidationError

from agentkernel_cli.admin.database import DATABASE_SETTINGS, settings_from_flags
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import counted
from agentkernel_server.errors import SetupError
from agentkernel_server.settings import Secret
from agentkernel_server.store.encryption import key_change
from agentkernel_server.store.vault import Vault

app = App(name="secret-key", help="Change the key that encrypts stored provider keys and private values.")


@app.command
@with_settings(DATABASE_SETTINGS)
def change(**flags: Any) -> None:
    """Encrypt the stored provider keys and secrets with a new secret key. Stop the kernel, or every node, first.

    The old key is read from AGENTKERNEL_SECRET_KEY, and the new key from AGENTKERNEL_NEW_SECRET_KEY.
    """
    new_secret = _new_secret()
    settings = settings_from_flags(flags)
    if new_secret == settings.secret_key:
        raise SetupError("AGENTKERNEL_NEW_SECRET_KEY is the same as AGENTKERNEL_SECRET_KEY; set it to a new secret.")
    old, new = Vault(settings.secret_key), Vault(new_secret)
    if settings.database_url:
        count = asyncio.run(key_change.change_in_postgres(settings.database_url, old, new))
    else:
        count = key_change.change_in_sqlite(settings.data_dir, old, new)
    done = f"Encrypted {counted(count, 'value')} with the new key" if count else "No stored value needed a change"
    print(f"{done}. From now on, set AGENTKERNEL_SECRET_KEY to the new key.")


def _new_secret() -> str:
    """Trims and checks the secret as the kernel will, so that both derive the same key from it."""
    if not (secret := os.environ.get("AGENTKERNEL_NEW_SECRET_KEY")):
        raise SetupError("AGENTKERNEL_NEW_SECRET_KEY is not set; set it to a long random string.")
    try:
        return TypeAdapter[str](Secret).validate_python(secret)
    except ValidationError:
        raise SetupError("AGENTKERNEL_NEW_SECRET_KEY is wrong: it should be printable ASCII, and not empty.") from None
