"""`agentkernel doctor`."""

import asyncio
import os
import secrets
import time
from dataclasses import replace
from pathlib import Path

from agentkernel_protocol.typed_parts import Block
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.model.messages import Message, ToolSpec, Usage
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
    """Test each configured model provider with a streamed tool call, and report any problem.

    Reads the same settings as `serve`, and makes two small model calls to each provider. Exits 1 if any test fails.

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
        The time limit for each provider, in seconds.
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


class _StreamProbe:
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

    async def correcting(self, model: str) -> None:
        pass


async def _check_all(catalog: Catalog, names: list[str], model: str | None, timeout: float) -> bool:
    providers = Providers(catalog, max_retries=0, retry_base_ms=0, stall_seconds=2 * timeout)
    all_passed = True
    try:
        for name in names:
            # A fallback would hide this provider's failure.
            config = replace(catalog.profile(name), fallbacks=())
            config = replace(config, model=model or config.model)
            print(f"{name}: {config.model or 'no model'} at {config.origin or 'no address'} ({config.protocol})")
            try:
                async with asyncio.timeout(timeout):
                    findings = await _check_provider(providers, await providers.prepare(config))
            except TimeoutError:
                findings = [
                    ("FAILED", f"The test did not finish in {timeout:g} s; check the server, or raise --timeout.")
                ]
            for verdict, sentence in findings:
                print(f"  {verdict:6}  {''.join(filter(str.isprintable, sentence))}", flush=True)
                all_passed &= verdict != "FAILED"
    finally:
        await providers.aclose()
    return all_passed


async def _check_provider(providers: Providers, config: ProviderConfig) -> list[tuple[str, str]]:
    started, probe, code = time.monotonic(), _StreamProbe(), str(1000 + secrets.randbelow(9000))
    messages = [Message("user", [{"type": "text", "text": _QUESTION}])]
    try:
        reply = await providers.call(config, ModelRequest("", messages, [_TOOL]), probe)
        if problem := _tool_call_problem(reply, config):
            return [("FAILED", problem)]
        calls = Message("assistant", reply.content, replay=reply.replay)
        results: list[Block] = [
            {"type": "tool_result", "tool_use_id": call_id, "content": f"The door code is {code}.", "is_error": False}
            for call_id in calls.call_ids
        ]
        probe.deltas = 0
        messages += [calls, Message("user", results)]
        reply = await providers.call(config, ModelRequest("", messages, [_TOOL]), probe)
    except ProviderError as error:
        return [("FAILED", error.message), *await _advice_on_model(providers, config, error)]
    if code not in Message("assistant", reply.content).text:
        hint = "check the server's chat template, or choose a larger model"
        return [("FAILED", f"The model called the tool but did not use its result; {hint}.")]
    findings = [("ok", f"The model called the tool and used the result, in {time.monotonic() - started:.1f} s.")]
    if probe.deltas < 2:
        findings.append(("note", "The answer came in one piece; if long answers do too, turn off proxy buffering."))
    if not probe.reports_usage:
        findings.append(
            ("note", "The provider reports no token usage, so token limits and costs use estimates or zeros.")
        )
    if not (config.configured.window or config.discovered.window):
        window = config.context_window_tokens
        findings.append(
            ("note", f"The context window is not known, so {window:,} tokens is used; set context_window_tokens.")
        )
    return findings


def _tool_call_problem(reply: ModelReply, config: ProviderConfig) -> str:
    calls = [block for block in reply.content if block["type"] == "tool_use"]
    if any(call["name"] == _TOOL.name and call["id"] not in reply.broken_calls for call in calls):
        return ""
    if reply.stop_reason == "max_tokens":
        return "The output limit cut the reply before the model had called the tool; raise max_tokens."
    if config.tools_mode == "text_match":
        return "The model did not write its tool call in the requested format; choose a larger model."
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
    return [("note", f"The provider lists these models: {', '.join(served[:_MAX_NAMES_SHOWN])}{more}.")]
