"""`agentkernel doctor`."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from agentkernel_cli.admin.doctor_checks import ProviderChecks
from agentkernel_cli.terminal import printable
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.settings import load_settings


def doctor(
    *,
    data_dir: Path | None = None,
    profile: str | None = None,
    protocol: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    model: str | None = None,
    timeout: float = 120,
) -> None:
    """Test each configured model provider, and report any problem.

    Reads the same settings as `serve`. Tries a tool call, a forced tool, thinking on and off, structured output and an
    image, in seven small model calls to each provider. Exits 1 if any check fails.

    Parameters
    ----------
    data_dir
        The folder that holds config.toml.
    profile
        Test only this profile.
    protocol
        The default provider's API: openai, openai_responses, claude or ollama.
    base_url
        The default provider's URL.
    api_key
        The default provider's API key.
    model
        The default provider's model.
    timeout
        The time limit for each check, in seconds.
    """
    if not timeout > 0:
        raise SetupError(f"--timeout is {timeout}; give a number of seconds above 0.")
    flags = {"data_dir": data_dir, "protocol": protocol, "base_url": base_url, "api_key": api_key, "model": model}
    settings = load_settings(flags, os.environ)
    catalog = Catalog(settings.default_provider(), settings.profiles, os.environ)
    names = [profile] if profile else catalog.in_use()
    if not names:
        raise SetupError(
            "No model provider is configured, and doctor does not try the embedded model; "
            "set OPENAI_API_KEY or ANTHROPIC_API_KEY, or give --base-url and --model."
        )
    try:
        catalog.check_exists(names[0])
    except KernelError:
        known = ", ".join(listed["name"] for listed in catalog.listing(tenant="", privileged=True))
        raise SetupError(f"There is no profile '{profile}'; choose from {known}.") from None
    if not asyncio.run(_check_all(catalog, names, model if profile else None, timeout)):
        raise SystemExit(1)


async def _check_all(catalog: Catalog, names: list[str], model: str | None, timeout: float) -> bool:
    providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=2 * timeout)
    all_passed = True
    try:
        for name in names:
            # A fallback would hide this provider's failure.
            config = replace(catalog.profile(name), fallbacks=())
            config = replace(config, model=model or config.model)
            print(f"{name}: {config.model or 'no model'} at {config.origin or 'no address'} ({config.protocol})")
            async for check, (verdict, sentence) in ProviderChecks(providers, config, timeout).run():
                print(f"  {verdict:6}  {check:17}  {printable(sentence)}", flush=True)
                all_passed &= verdict != "FAILED"
    finally:
        await providers.aclose()
    return all_passed
