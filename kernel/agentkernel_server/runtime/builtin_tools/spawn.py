"""The tools that give work to child agents.

The child commits first, under an id or a key derived from the call's id. So if the kernel stops before the call's
result is stored, running the call again finds its effect there and repeats nothing.
"""

import asyncio
from dataclasses import replace

from agentkernel_server.core import admission, inbox
from agentkernel_server.core.builtin_specs import TOOLSETS
from agentkernel_server.core.change import Change
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.budget import Budget
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.view import context_limits
from agentkernel_server.runtime.builtin_tools.agents import named_child, note_status
from agentkernel_server.runtime.builtin_tools.invocation import Invocation, builtin, refusal
from agentkernel_server.runtime.sessions import child_agents
from agentkernel_server.runtime.sessions.session import Session

MAX_DEPTH = 3
MAX_CHILDREN = 20
MAX_TREE = 50
_TITLE_LENGTH = 80


@builtin("agent_spawn")
async def spawn(invocation: Invocation) -> None:
    parent, given = invocation.session, invocation.call.input
    own = invocation.run.definition
    invocation.refuse_unknown_fields(*["agent"] * bool(own and own.handoffs))
    child_id = child_agents.spawned_id(parent, invocation.call.call_id)
    agent = parent.state.settings.agent
    root_key = agent["root_key"] if agent else parent.state.row.session_key
    # One spawn at a time in a tree, so that two parents cannot both take its last place.
    async with parent.services.spawn_locks.setdefault(root_key, asyncio.Lock()):
        if child_id not in (siblings := await child_agents.child_ids(parent)):
            role = await invocation.named_agent() if "agent" in given else None
            settings = _child_settings(invocation, role)
            await _check_limits(parent, len(siblings), settings)
            input_hooks = hooks.to_keep(parent.state, invocation.run, role).get("input", [])
            task = invocation.screened_for_child(given["task"], input_hooks)
            settings.title = task[:_TITLE_LENGTH]
            if "system_prompt" in given:
                settings.system_prompt = invocation.screened_for_child(given["system_prompt"], input_hooks)
            budget = await _shared_budget(invocation)
            child = child_agents.child_of(parent, child_id)
            async with child.lock():
                await _create(invocation, child, settings, role or own, budget, task)
    async with invocation.answering({"agent_id": child_id}) as change:
        note_status(change, child_id, "running")


def _child_settings(invocation: Invocation, role: AgentDefinition | None) -> SessionSettings:
    """With no `role`, the child has its parent's agent, in the version that the parent's run has."""
    parent, given = invocation.session, invocation.call.input
    own, offered = parent.state.settings, parent.model_input.tools
    if not given["task"].strip():
        raise refusal("The task is empty.")
    if role and "system_prompt" in given:
        raise refusal("That agent has its own prompt; leave out system_prompt, and say what you need in the task.")
    if not role and (unknown := sorted({*given.get("tools", ()), *given.get("ask_first", ())} - offered.keys())):
        raise refusal(f"You have no tool named {unknown[0]!r}, so a child cannot be given it.")
    depth, root_key, ask_first = 1, parent.state.row.session_key, set(given.get("ask_first", ()))
    if own.agent is not None:
        depth, root_key = own.agent["depth"] + 1, own.agent["root_key"]
        ask_first.update(own.agent["ask_first"])
    names = set(given.get("tools", offered))
    if (handoff := offered.get("agent_handoff")) and handoff.builtin:
        names.discard("agent_handoff")
    if depth == MAX_DEPTH:
        names -= {name for name in TOOLSETS["agents"] if name in offered and offered[name].builtin}
    settings = own.copy_for("child")
    settings.account = invocation.run.account
    # For what a client sends to the child itself. Its runs get their hooks from the parent's run.
    settings.hooks = (invocation.run.definition.hooks if role and invocation.run.definition else {}) | own.hooks
    if agent := role or invocation.run.definition:
        settings.agent_name, settings.agent_version = agent.name, agent.version
        # The session's and the run's choice win over the agent's, as they do in the parent.
        settings.shared_tools = own.shared_tools if invocation.run.shared_tools is None else invocation.run.shared_tools
    elif invocation.run.shared_tools is not None:
        settings.shared_tools = invocation.run.shared_tools
    if role:
        settings.system_prompt = None
    settings.agent = {
        "parent_session_id": parent.address.session_id,
        "root_key": root_key,
        "depth": depth,
        "tools": None if role and "tools" not in given else sorted(names),
        "ask_first": sorted(ask_first),
    }
    return settings


async def _check_limits(parent: Session, children: int, settings: SessionSettings) -> None:
    assert settings.agent is not None
    # The deepest agents are offered this tool only if it takes the place of a client's tool of the same name.
    if settings.agent["depth"] > MAX_DEPTH:
        raise refusal(f"Agents go only {MAX_DEPTH} deep; do this task yourself.")
    if children >= MAX_CHILDREN:
        raise refusal(f"You have {MAX_CHILDREN} children already; give one the task with agent_send.")
    if await parent.services.queries.tree_size(settings.agent["root_key"]) >= MAX_TREE:
        raise refusal(f"This tree has {MAX_TREE} agents already; do this task yourself, or use agent_send.")


async def _shared_budget(invocation: Invocation) -> Budget:
    parent, run = invocation.session, invocation.run
    budget = await parent.services.budgets.get(run.budget_run_id or run.run_id)
    if not run.budget_run_id:
        async with parent.change() as change:
            run.budget_run_id = run.run_id
            change.state.budgets[run.run_id] = budget
            change.save_run(run)
    return budget


async def _create(
    invocation: Invocation,
    child: Session,
    settings: SessionSettings,
    agent: AgentDefinition | None,
    budget: Budget,
    task: str,
) -> None:
    parent, state = invocation.session.state, child.state
    assert settings.agent is not None
    state.settings, state.provider_key, state.linked_agent = settings, parent.provider_key, agent
    context_limits.inherit_pausing(state, parent.settings)
    if invocation.run.provider:  # The child works for this run, so it uses the run's model and key.
        settings.provider = invocation.session.model_input.own_provider_override
        state.provider_key = settings.provider.pop("api_key", "")
    state.tools = {
        name: replace(tool, owner=tool.owner or parent.session_id)
        for name, tool in parent.tools.items()
        if settings.agent["tools"] is None or name in settings.agent["tools"]
    }
    if (named := settings.agent["tools"]) is not None:
        # A fork or an import of the child gets these tools, so leave out those that its agent does not offer.
        offered = child.model_input.tools
        settings.agent["tools"] = [name for name in named if name in offered]
    state.seeds = child_agents.inherited_seeds(parent.seeds)
    with child.admit(steer=False) as run:
        async with child.change() as change:
            change.save_copied_parts()
            change.transaction.put_parent(parent.row.session_key, settings.agent["root_key"])
            _enqueue(change, run, invocation, budget)
            inbox.send(change, run, [{"type": "text", "text": task}])


@builtin("agent_send")
async def send(invocation: Invocation) -> None:
    parent, call = invocation.session, invocation.call
    child_id = await named_child(invocation)
    if not call.input["message"].strip():
        raise refusal("The message is empty.")
    budget = await _shared_budget(invocation)
    child = child_agents.child_of(parent, child_id)
    async with child.lock():
        if not child.state.exists:
            raise refusal("That agent has been deleted.")
        if await child.services.queries.receipt(child.state.row.session_key, call.call_id) is None:
            text = invocation.screened_for_child(call.input["message"], hooks.of_session("input", child.state))
            await child_agents.update_inherited_seeds(child, parent.state.seeds)
            steer = bool(child.state.runs)
            with child.admit(steer=steer) as run:
                async with child.change() as change:
                    if not steer:
                        _enqueue(change, run, invocation, budget)
                    message_id = inbox.send(change, run, [{"type": "text", "text": text}])
                    change.transaction.put_receipt(call.call_id, b"", {"message_id": message_id})
    async with invocation.answering("Sent. agent_wait gives the answer.") as change:
        note_status(change, child_id, "running")


def _enqueue(change: Change, run: Run, invocation: Invocation, budget: Budget) -> None:
    """The child's run joins the parent's trace, account, budget and hooks."""
    parent_run = invocation.run
    run.trace_id, run.trace_flags = parent_run.trace_id, parent_run.trace_flags
    run.parent_span_id = change.env.observer.parent_span_id(parent_run, parent_run.run_id)
    run.parent_run_id = parent_run.run_id
    run.share_budget_of(parent_run)
    agent = change.state.linked_agent
    has_own_agent = agent is not None and agent.name != parent_run.agent
    run.kept_hooks = hooks.to_keep(invocation.session.state, parent_run, agent if has_own_agent else None)
    run.metadata, run.priority, run.max_repeats = parent_run.metadata, parent_run.priority, parent_run.max_repeats
    change.state.budgets[run.budget_run_id] = budget
    admission.enqueue(change, run)
