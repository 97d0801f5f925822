"""`agentkernel doctor`."""

import asyncio
import os
import secrets
import time
from dataclasses import replace
from pathlib import Path

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.model.messages import Block, Message, ToolSpec, Usage
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelReply, ModelRequest, ProviderError, RetryNotice
from agentkernel_server.settings import load_settings

_TOOL = ToolSpec("get_door_code", "Get today's door code.", {"type": "object", "properties": {}})
_QUESTION = "What is today's door code? Use the tool get_door_code."
_MAX_NAMES_SHOWN = 8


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
    """Try each configured provider with a streamed tool round trip, and say what is wrong.

    It reads the same settings as `serve`, and makes two small model calls to each provider. It exits 1 if any fails.

    Parameters
    ----------
    data_dir
        The folder that holds config.toml.
    profile
        Try only this profile.
    protocol
        The default provider's API: openai, openai_responses, claude or ollama.
    base_url
        The default provider's address.
    api_key
        The default provider's key.
    model
        The default provider's model.
    timeout
        Seconds to allow each provider.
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
    if not asyncio.run(_examine_all(catalog, names, model if profile else None, timeout)):
        raise SystemExit(1)


class _Watcher:
    def __init__(self) -> None:
        self.deltas = 0
        self.reports_usage = False

    def text(self, delta: str) -> None:
        self.deltas += 1

    def thinking(self, delta: str) -> None:
        self.deltas += 1

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None:
        pass

    def spent(self, model: str, usage: Usage) -> None:
        self.reports_usage = True

    async def retrying(self, retry: RetryNotice) -> None:
        pass


async def _examine_all(catalog: Catalog, names: list[str], model: str | None, timeout: float) -> bool:
    providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=2 * timeout)
    sound = True
    try:
        for name in names:
            # A fallback would hide the fault that is being looked for.
            config = replace(catalog.profile(name), fallbacks=())
            config = replace(config, model=model or config.model)
            print(f"{name}: {config.model or 'no model'} at {config.origin or 'no address'} ({config.protocol})")
            try:
                async with asyncio.timeout(timeout):
                    findings = await _examine(providers, await providers.prepare(config))
            except TimeoutError:
                findings = [("FAILED", f"It did not finish in {timeout:g} s; check the server, or raise --timeout.")]
            for verdict, sentence in findings:
                print(f"  {verdict:6}  {''.join(filter(str.isprintable, sentence))}", flush=True)
                sound &= verdict != "FAILED"
    finally:
        await providers.aclose()
    return sound


async def _examine(providers: Providers, config: ProviderConfig) -> list[tuple[str, str]]:
    started, watcher, code = time.monotonic(), _Watcher(), str(1000 + secrets.randbelow(9000))
    messages = [Message("user", [{"type": "text", "text": _QUESTION}])]
    try:
        reply = await providers.call(config, ModelRequest("", messages, [_TOOL]), watcher)
        if fault := _fault_in_call(reply, config):
            return [("FAILED", fault)]
        calls = Message("assistant", reply.content, replay=reply.replay)
        results: list[Block] = [
            {"type": "tool_result", "tool_use_id": call_id, "content": f"The door code is {code}.", "is_error": False}
            for call_id in calls.call_ids
        ]
        watcher.deltas = 0
        messages += [calls, Message("user", results)]
        reply = await providers.call(config, ModelRequest("", messages, [_TOOL]), watcher)
    except ProviderError as error:
        return [("FAILED", error.message), *await _advice_on_model(providers, config, error)]
    if code not in Message("assistant", reply.content).text:
        mend = "check the server's chat template, or choose a larger model"
        return [("FAILED", f"The model called the tool but did not use its result; {mend}.")]
    findings = [("ok", f"It called the tool and used the result, in {time.monotonic() - started:.1f} s.")]
    if watcher.deltas < 2:
        findings.append(("note", "The answer came in one piece; if long ones do too, turn off a proxy's buffering."))
    if not watcher.reports_usage:
        findings.append(
            ("note", "It reports no token usage, so limits on tokens and the bill go by estimates or zeros.")
        )
    if not (config.stated.window or config.learnt.window):
        window = config.context_window_tokens
        findings.append(("note", f"Its window is not known, so {window:,} tokens is used; set context_window_tokens."))
    return findings


def _fault_in_call(reply: ModelReply, config: ProviderConfig) -> str:
    calls = [block for block in reply.content if block["type"] == "tool_use"]
    if any(call["name"] == _TOOL.name and call["id"] not in reply.broken_calls for call in calls):
        return ""
    if reply.stop_reason == "max_tokens":
        return "The output limit cut the reply before the model had called the tool; raise max_tokens."
    if config.tools_mode == "text_match":
        return "The model did not write a call in the form that it was shown; choose a larger model."
    return "The model did not call the tool; turn on tool calling in the server, or set tools_mode to text_match."


async def _advice_on_model(providers: Providers, config: ProviderConfig, error: ProviderError) -> list[tuple[str, str]]:
    if error.retryable or error.code not in ("provider_error", "provider_not_configured"):
        return []
    try:
        served = [listed["id"] for listed in await providers.models(config)]
    except ProviderError:
        return []
    if not served or config.model in served:
        return []
    more = f", and {len(served) - _MAX_NAMES_SHOWN} more" if len(served) > _MAX_NAMES_SHOWN else ""
    return [("note", f"The models that it lists are {', '.join(served[:_MAX_NAMES_SHOWN])}{more}.")]
