"""The seeds that describe the workspace and the skills to the model. Each seed is identified by its first words."""

from collections.abc import Callable
from typing import Literal

from agentkernel_client import KernelError, Session
from agentkernel_client.types import Seed

WORKSPACE_OPENING = "Your workspace is the folder "
SKILLS_OPENING = "Skills that load_skill can load. Load one before a task that it fits.\n"
_OPENING_FOR_TOOL = {"glob": WORKSPACE_OPENING, "load_skill": SKILLS_OPENING}


async def replace_seed(session: Session, kind: Literal["world_state", "pin"], opening: str, rest: str) -> None:
    """Replaces the seed that begins with `opening`. `context.seed.set` would also remove the application's seeds."""
    earlier = await _seeds(session, kind, opening)
    if [seed["content"] for seed in earlier] == [opening + rest]:
        return
    await session.context_seed_add(kind=kind, content=opening + rest)
    await _delete(session, earlier)


async def drop_stale_seeds(session: Session) -> None:
    """Deletes the seeds whose tools are gone. Another process may still be serving the other tools."""
    served = {tool["name"] for tool in (await session.tool_list())["tools"] if not tool["shared"]}
    openings = [opening for name, opening in _OPENING_FOR_TOOL.items() if name not in served]
    await _delete(session, await _seeds(session, "world_state", *openings))


async def drop_seeds(session: Session, kind: str, is_stale: Callable[[str], bool]) -> None:
    await _delete(session, [seed for seed in await _seeds(session, kind, "") if is_stale(seed["content"])])


async def _seeds(session: Session, kind: str, *openings: str) -> list[Seed]:
    seeds = (await session.context_preview(omit_media=True))["seeds"]
    return [seed for seed in seeds if seed["kind"] == kind and seed["content"].startswith(openings)]


async def _delete(session: Session, seeds: list[Seed]) -> None:
    for seed in seeds:
        try:
            await session.context_seed_delete(seed_id=seed["seed_id"])
        except KernelError as error:
            if error.code != "not_found":
                raise
