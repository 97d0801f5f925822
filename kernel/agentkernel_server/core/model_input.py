"""What a session's model would be given now, and how much of its window that takes."""

from collections.abc import Callable
from operator import is_not
from typing import Any, TypeVar

from agentkernel_protocol.base import Json
from agentkernel_server.context.seeds import seed_text
from agentkernel_server.context.tokens import anchored, estimate_text, estimate_tool
from agentkernel_server.context.view import View
from agentkernel_server.core.builtin_specs import TOOLSETS
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.runtime.services import Services
from agentkernel_server.util.globs import chooser

T = TypeVar("T")


class ModelInput:
    __slots__ = ("_services", "_state")

    def __init__(self, state: SessionState, services: Services) -> None:
        self._state = state
        self._services = services

    @property
    def provider(self) -> ProviderConfig:
        return self._services.catalog.resolve(self._state.provider_override)

    @property
    def system_prompt(self) -> str:
        own = self._state.settings.system_prompt
        return self._services.default_prompt(self._state.row.tenant) if own is None else own

    @property
    def tools(self) -> dict[str, Tool]:
        """By name, in an order that does not depend on when they were registered."""
        state = self._state
        shared, patterns = self._services.shared_tools.of(state.row.tenant), state.settings.shared_tools
        toolsets, agent = state.settings.toolsets, state.settings.agent
        deferring = any(approval.mode == "deferred" for approval in state.approvals.values())

        def offered() -> dict[str, Tool]:
            is_chosen = None if patterns is None else chooser(patterns)
            wanted = {name: tool for name, tool in shared.items() if is_chosen is None or is_chosen(name)}
            tools = {name: tool for each in toolsets for name, tool in TOOLSETS[each].items()} | wanted | state.tools
            if agent is not None:
                tools = {name: tools[name] for name in agent["tools"] if name in tools} | state.tools
            if deferring or any(tool.gate.mode == "deferred" for tool in tools.values()):
                tools = TOOLSETS["approvals"] | tools
            return dict(sorted(tools.items()))

        return self._derived("tools", (state.tools, shared, patterns, toolsets, deferring), offered)

    def token_parts(self) -> dict[str, int]:
        """Estimates, before the provider's figure corrects them."""
        prompt, tools, seeds = self.system_prompt, self.tools, self._state.seeds

        def before_messages() -> dict[str, int]:
            return {
                "system_prompt": estimate_text(prompt),
                "tools": sum(estimate_tool(tool.spec) for tool in tools.values()),
                "seeds": estimate_text(seed_text(seeds, "start") + seed_text(seeds, "end")),
            }

        parts = self._derived("token_parts", (prompt, tools, seeds), before_messages)
        return parts | {"messages": self._state.visible.tokens}

    @property
    def plain_estimate(self) -> int:
        return sum(self.token_parts().values())

    @property
    def estimated_tokens(self) -> int:
        return anchored(self.plain_estimate, self._state.row.figures.get("anchor"))

    def fullness(self) -> Json:
        tokens, window = self.estimated_tokens, self.provider.context_window_tokens
        return {"estimated_tokens": tokens, "window_tokens": window, "usage_percent": tokens * 100 // window}

    def stats(self) -> Json:
        return {"message_count": self._state.row.message_count} | self.fullness()

    def view(self) -> View:
        return self._state.visible.view(self.system_prompt, self._state.seeds)

    def request(self, view: View) -> ModelRequest:
        run = self._state.active
        tools = self.tools
        choice, forced = (run.tool_choice, run.forced_tool) if run else ("auto", None)
        if not tools or (run and run.step and choice == "required"):
            choice = "auto"
        return ModelRequest(
            system=view.system,
            messages=view.messages,
            tools=self._derived("specs", (tools,), lambda: [tool.spec for tool in tools.values()]),
            tail=view.tail,
            tool_choice=choice,
            forced_tool=forced if choice == "required" and forced in tools else None,
            output_schema=run.output_schema if run else None,
            estimated_tokens=self.estimated_tokens,
            tenant=self._state.row.tenant,
            priority=run.priority if run else 0,
        )

    def _derived(self, name: str, sources: tuple[Any, ...], work: Callable[[], T]) -> T:
        """Works a value out again only when one of its sources has been replaced."""
        kept: tuple[tuple[Any, ...], T] | None = self._state.derived.get(name)
        if kept is None or any(map(is_not, kept[0], sources)):
            kept = self._state.derived[name] = (sources, work())
        return kept[1]
