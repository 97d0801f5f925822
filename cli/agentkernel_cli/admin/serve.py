"""`agentkernel serve`."""

import contextlib
import os
from typing import Any

import structlog

from agentkernel_cli.admin.database import settings_from_flags
from agentkernel_cli.admin.local_model import local_model
from agentkernel_cli.extras import has_extra
from agentkernel_cli.flags import ALL_SETTINGS, with_settings
from agentkernel_server.app import main
from agentkernel_server.app.gc_tuning import pace_collections
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.settings import Settings
from agentkernel_server.telemetry.logging import configure_logs


@with_settings(ALL_SETTINGS)
def serve(**flags: Any) -> None:
    """Run the kernel.

    You can also set each flag as the environment variable AGENTKERNEL_<NAME>, or in config.toml in the data folder.
    """
    pace_collections()
    settings = settings_from_flags(flags, may_be_new=True)
    catalog = Catalog(settings.default_provider(), settings.profiles, os.environ)
    configure_logs(settings.log_level, settings.log_format)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(main.claimed(settings))
        if settings.local_model or (not catalog.configured and settings.embedded_model and has_extra("local")):
            catalog.set_default(_start_local_model(settings, stack))
        elif not catalog.configured:
            structlog.get_logger().warning(catalog.resolve({}).configuration_error())
        main.run(settings, catalog, listener)


def _start_local_model(settings: Settings, stack: contextlib.ExitStack) -> ProfileSettings:
    model = stack.enter_context(
        local_model(settings.local_model, context_tokens=settings.local_context_tokens, threads=settings.local_threads)
    )
    return ProfileSettings(
        protocol="openai",
        base_url=model.base_url,
        api_key=model.api_key,
        model=model.name,
        context_window_tokens=model.context_tokens,
        supports_image=False,
    )
