"""Edits of what the model sees: its rules and its seeds."""

from collections.abc import Callable

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.payloads.context import SeedKind
from agentkernel_server.context.seeds import Seed
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError


def check_version(state: SessionState, expected: int | None) -> None:
    if expected is not None and expected != state.context_version:
        message = (
            f"The context is at version {state.context_version}, not {expected}; read context.preview and try again."
        )
        raise KernelError("conflict", message)


def set_visible(change: Change, visible: VisibleHistory, action: str) -> None:
    change.state.visible = visible
    new_version(change)
    change.emit(events.CONTEXT_UPDATED({"action": action, "context": change.state.active_context()}))


def new_version(change: Change) -> None:
    if not change.env.has_format_1_nodes:  # Such a node would not erase the copy with its session.
        change.transaction.keep_context(change.state.context_version)
    change.state.context_version += 1
    change.save_context()


def add_seed(change: Change, seed: Seed) -> None:
    change.state.seeds += (seed,)
    change.emit(events.CONTEXT_SEED_ADDED({"seed": change.state.seed_wire(seed)}))


def set_seed(change: Change, seed: Seed) -> None:
    remove_seeds(change, lambda other: other.kind == seed.kind or other.seed_id == seed.seed_id)
    change.state.seeds += (seed,)
    change.emit(events.CONTEXT_SEED_UPDATED({"seed": change.state.seed_wire(seed)}))


def remove_seeds(change: Change, is_removed: Callable[[Seed], bool]) -> list[Seed]:
    seeds = change.state.seeds
    change.state.seeds = tuple(seed for seed in seeds if not is_removed(seed))
    return [seed for seed in seeds if is_removed(seed)]


def replace_seeds(change: Change, seeds: tuple[Seed, ...]) -> None:
    before, change.state.seeds = change.state.seeds, seeds
    removed, added = set(before) - set(seeds), set(seeds) - set(before)
    for seed in filter(removed.__contains__, before):
        change.emit(events.CONTEXT_SEED_DELETED({"seed_id": seed.seed_id}))
    for seed in filter(added.__contains__, seeds):
        change.emit(events.CONTEXT_SEED_ADDED({"seed": change.state.seed_wire(seed)}))


def delete_seed(change: Change, seed_id: str) -> Seed:
    [removed] = remove_seeds(change, lambda seed: seed.seed_id == seed_id)
    change.emit(events.CONTEXT_SEED_DELETED({"seed_id": seed_id}))
    return removed


def clear_seeds(change: Change, kind: SeedKind | None) -> list[Seed]:
    removed = remove_seeds(change, lambda seed: kind in (None, seed.kind))
    change.emit(events.CONTEXT_SEED_CLEARED({"kind": kind, "removed_count": len(removed)}))
    return removed
