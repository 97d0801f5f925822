"""Adding, replacing and removing seeds."""

from collections.abc import Callable
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads import context as wire
from agentkernel_server.commands import idempotency
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.request import Request
from agentkernel_server.context.seeds import SUMMARY, Seed, has_summary, known_kind
from agentkernel_server.core.change import Change
from agentkernel_server.core.view import context_edits
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions import child_agents
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.util.ids import new_id


def _seed(request: Request, params: wire.SeedAdd | wire.SeedSet, seed_id: str | None = None) -> Seed:
    context_edits.check_version(request.session.state, params.expected_version)
    if not params.content.strip():
        raise KernelError("invalid_request", "content is empty; give some text, or use context.seed.clear.")
    kind = known_kind(params.kind)
    return Seed(seed_id or new_id("seed"), kind, params.content, params.enabled, params.priority, params.position)


async def _replace_or_remove(
    request: Request, is_removed: Callable[[Seed], bool], edit: Callable[[Change], Json], *, adds_summary: bool = False
) -> Json:
    """If the summary is removed, the messages that it replaced come back. The model must have one or the other."""
    state, visible = request.session.state, None
    keeps_summary = adds_summary or has_summary(seed for seed in state.seeds if not is_removed(seed))
    if state.rules.compaction is not None and not keeps_summary:
        visible = await History(request.session).visible(replace(state.rules, compaction=None))
    async with request.session.change() as change:
        answer = request.save_response(change, {"session_id": request.session_id} | edit(change))
        if visible is None:
            context_edits.new_version(change)
        else:
            context_edits.set_visible(change, visible, "include")
    await pass_to_children(request)
    return answer


async def pass_to_children(request: Request) -> None:
    try:
        await child_agents.pass_seeds_down(request.session)
    except KernelError as error:
        # The session's own edit is committed, so the command has not failed.
        warning = f"A child agent keeps its old seeds until the next seed edit or agent_send. {error.message}"
        request.warnings.append(warning)


def _check_kind_is_not_misspelt(request: Request, params: wire.SeedSet | wire.SeedClear) -> None:
    """Without `kind`, these commands remove other seeds than the client meant."""
    if params.model_extra and "kind" not in params.model_fields_set:
        name = min(params.model_extra)[:80]
        raise KernelError("invalid_request", f"{request.command_name} has no field {name!r}; did you mean kind?")


@handles("context.seed.add")
async def add_seed(request: Request, params: wire.SeedAdd) -> Json:
    receipt = await idempotency.look_up(request, params, params.idempotency_key)
    if receipt.earlier_answer is not None:
        await pass_to_children(request)
        return receipt.earlier_answer
    seed = _seed(request, params)
    if seed.kind != params.kind:
        request.warnings.append(f"There is no seed kind {params.kind[:80]!r}, so the seed is a {seed.kind}.")
    async with request.session.change() as change:
        context_edits.add_seed(change, seed)
        context_edits.new_version(change)
        answer = {"session_id": request.session_id, "seed": change.state.seed_wire(seed)}
        receipt.save(change, answer)
    await pass_to_children(request)
    return answer


@handles("context.seed.set")
async def set_seed(request: Request, params: wire.SeedSet) -> Json:
    _check_kind_is_not_misspelt(request, params)
    seed = _seed(request, params, params.seed_id)

    def edit(change: Change) -> Json:
        context_edits.set_seed(change, seed)
        return {"seed": change.state.seed_wire(seed)}

    is_summary = seed.kind == SUMMARY
    return await _replace_or_remove(request, lambda other: other.seed_id == seed.seed_id, edit, adds_summary=is_summary)


@handles("context.seed.delete")
async def delete_seed(request: Request, params: wire.SeedDelete) -> Json:
    state = request.session.state
    context_edits.check_version(state, params.expected_version)
    if all(seed.seed_id != params.seed_id for seed in state.seeds):
        raise KernelError("not_found", f"This session has no seed {params.seed_id[:80]!r}; context.preview lists them.")

    def edit(change: Change) -> Json:
        removed = context_edits.delete_seed(change, params.seed_id)
        return {"seed_id": params.seed_id, "removed": state.seed_wire(removed)}

    return await _replace_or_remove(request, lambda seed: seed.seed_id == params.seed_id, edit)


@handles("context.seed.clear")
async def clear_seeds(request: Request, params: wire.SeedClear) -> Json:
    _check_kind_is_not_misspelt(request, params)
    context_edits.check_version(request.session.state, params.expected_version)

    def edit(change: Change) -> Json:
        removed = context_edits.clear_seeds(change, params.kind)
        return {"kind": params.kind, "removed": list(map(change.state.seed_wire, removed))}

    return await _replace_or_remove(request, lambda seed: params.kind in (None, seed.kind), edit)
