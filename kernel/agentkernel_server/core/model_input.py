"""What a session's model would be given now, and how much of its window that takes."""

from functools import partial
from typing import NamedTuple, TypedDict

from agentkernel_protocol.base import Json
from agentkernel_server.context.seeds import seed_text
from agentkernel_server.context.tokens import anchored, estimate_tool
from agentkernel_server.context.view import View
from agentkernel_server.core.builtin_specs import AGENT_HANDOFF, BUILTIN_TOOLS, RESULT_READ, TOOLSETS, with_schemas
from agentkernel_server.core.environment import Environment
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.model.tool_globs import chooser
from agentkernel_server.providers.config.catalog import DEFAULT
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.util.text_tokens import estimate_text


class ContextUsage(TypedDict):
    estimated_tokens: int
    window_tokens: int
    usage_percent: int


class InputSize(NamedTuple):
    plain_estimate: int
    tokens: int
    """The estimate, corrected by the provider's last count."""
    window: int

    @property
    def percent(self) -> int:
        return self.tokens * 100 // self.window

    def usage(self) -> ContextUsage:
        return {"estimated_tokens": self.tokens, "window_tokens": self.window, "usage_percent": self.percent}


class ModelInput:
    __slots__ = ("_env", "_state")

    def __init__(self, state: SessionState, env: Environment) -> None:
        self._state = state
        self._env = env

    @property
    def provider(self) -> ProviderConfig:
        return self._env.catalog.resolve(self.provider_override)

    @property
    def provider_override(self) -> Json:
        of_agent, own, of_run = self._state.provider_layers
        stack = self._env.catalog.stack
        return stack(stack(of_agent, own), of_run) if own or of_run else of_agent

    @property
    def own_provider_override(self) -> Json:
        """The session's and the run's part of `provider_override`, for a fork or a child to put over its agent's."""
        of_agent, own, of_run = self._state.provider_layers
        if "profile" in own or "profile" in of_run:  # A profile replaces all of the agent's settings.
            return {"profile": DEFAULT} | self.provider_override
        return {
            name: value
            for name, value in self.provider_override.items()
            if name not in of_agent or value in (own.get(name), of_run.get(name))
        }

    @property
    def system_prompt(self) -> str:
        chosen = self._state.effective.system_prompt
        return self._env.default_prompt(self._state.row.tenant) if chosen is None else chosen

    @property
    def tools(self) -> dict[str, Tool]:
        """The tools that the model is offered, sorted by name so that the order of registration does not matter."""
        state = self._state
        settings = state.effective
        sources = (
            state.tools,
            self._env.shared_tools_of(state.row.tenant),
            settings.shared_tools,
            settings.toolsets,
            self._handoff_tools,
            bool(state.approvals) and self._has_deferred_approval,
            state.row.stats.offers_result_read,
            (state.active and state.active.tools) or None,
        )
        return state.cached("tools", sources, self._offered_tools)

    def _offered_tools(self) -> dict[str, Tool]:
        """All that this reads must be among the sources in `tools`."""
        state = self._state
        shared, patterns = self._env.shared_tools_of(state.row.tenant), state.effective.shared_tools
        is_chosen = None if patterns is None else chooser(patterns)
        wanted = {name: tool for name, tool in shared.items() if is_chosen is None or is_chosen(name)}
        builtins = {name: tool for each in state.effective.toolsets for name, tool in TOOLSETS[each].items()}
        for name, tool in (self._handoff_tools or {}).items():
            if name in builtins or name == AGENT_HANDOFF.tool_name:
                builtins[name] = tool
        own = {name: tool for name, tool in state.tools.items() if not (tool.overridable and name in wanted)}
        tools = builtins | wanted | own
        if (link := state.settings.agent) and link["tools"] is not None:
            tools = {name: tools[name] for name in link["tools"] if name in tools} | own
        if self._has_deferred_approval or any(tool.policy.mode == "deferred" for tool in tools.values()):
            tools = TOOLSETS["approvals"] | tools
        if state.row.stats.offers_result_read or any(tool.max_result_tokens for tool in tools.values()):
            tools = {RESULT_READ.tool_name: RESULT_READ} | tools
        for tool in map(Tool.restore, state.active.tools if state.active else ()):
            name = tool.tool_name
            if not any(name in taken for taken in (tools, shared, BUILTIN_TOOLS, state.kept_policies, patterns or ())):
                tool.spec.is_of_run, tools[name] = True, tool
        return dict(sorted(tools.items()))

    @property
    def _has_deferred_approval(self) -> bool:
        return any(approval.mode == "deferred" for approval in self._state.approvals.values())

    @property
    def _handoff_tools(self) -> dict[str, Tool] | None:
        """A fork at a step keeps that step's, for as long as it has that step's agent."""
        agent, step = self._state.agent, self._state.settings.forked_step
        if step and step["agent"] == ([agent.name, agent.version] if agent else ["", None]):
            return self._state.cached("handoff_tools", (step,), partial(with_schemas, step["handoff_schemas"]))
        return agent.handoff_tools if agent else None

    def token_parts(self) -> dict[str, int]:
        """Returns estimates that are not yet corrected by the provider's last count."""
        prompt, tools, seeds = self.system_prompt, self.tools, self._state.seeds

        def before_messages() -> dict[str, int]:
            return {
                "system_prompt": estimate_text(prompt),
                "tools": sum(estimate_tool(tool.spec) for tool in tools.values()),
                "seeds": estimate_text(seed_text(seeds, "start") + seed_text(seeds, "end")),
            }

        parts = self._state.cached("token_parts", (prompt, tools, seeds), before_messages)
        return parts | {"messages": self._state.visible.tokens}

    @property
    def plain_estimate(self) -> int:
        return sum(self.token_parts().values())

    def size(self) -> InputSize:
        stats, provider, plain = self._state.row.stats, self.provider, self.plain_estimate
        is_same_model = stats.anchor_source in ("", provider.source)
        tokens = anchored(plain, stats.anchor if is_same_model else None)
        return InputSize(plain, tokens, provider.context_window_tokens)

    def stats(self) -> Json:
        return {"message_count": self._state.row.message_count, **self.size().usage()}

    def view(self) -> View:
        return self._state.visible.view(self.system_prompt, self._state.seeds)

    def request(self, view: View, size: InputSize) -> ModelRequest:
        run = self._state.active
        tools = self.tools
        choice, forced = (run.tool_choice, run.forced_tool) if run else ("auto", None)
        if choice == "required" and (not tools or (run and run.step)):
            choice = "auto"
        return ModelRequest(
            system=view.system,
            messages=view.messages,
            tools=self._state.cached("specs", (tools,), lambda: [tool.spec for tool in tools.values()]),
            tail=view.tail,
            tails_removed_through=self._state.row.stats.tails_removed_through,
            tool_choice=choice,
            forced_tool=forced if choice == "required" and forced in tools else None,
            output_schema=run.output_schema if run else None,
            estimated_tokens=size.tokens,
            render_cache=view.render_cache,
            tenant=self._state.row.tenant,
            priority=run.priority if run else 0,
        )
