"""Spawns wait for each other only within one tree of agents."""

import asyncio
from unittest.mock import Mock

import pytest

from agentkernel_protocol.payloads.runs import Send
from agentkernel_server.app.node import running_kernel
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.runtime.hooks.screening import Screening
from agentkernel_server.runtime.observer import NullObserver
from agentkernel_server.runtime.sessions import send
from agentkernel_server.settings import load_settings
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.testing import Reply
from tests.runtime.agents.test_child_agents import cast, spawn

pytestmark = [pytest.mark.edits_history, pytest.mark.single_node]


async def start_lead(registry, session_id):
    """Returns an event that is set when the run has finished."""
    session, finished = registry.session(SessionRef("default", session_id)), asyncio.Event()
    async with session.lock():
        session.state.settings.toolsets = ["agents"]
        await send.accept(
            session,
            Send(message="lead"),
            dict,
            lambda _, run, __: session.when_finished(run.run_id, Mock(), lambda _: finished.set()),
            Screening(),
        )
    return finished


async def test_a_slow_spawn_does_not_hold_up_another_tree(model, tmp_path, monkeypatch):
    """In this process, because no client can stop a spawn halfway."""
    cast(model, lead=[Reply(calls=[spawn("child")]), "done"], child=["ok"])
    settings = load_settings({"data_dir": tmp_path, "base_url": model.url, "model": "scripted"}, {})
    async with running_kernel(settings, Catalog(settings.default_provider(), {}, {}), NullObserver()) as registry:
        queries, stalled, go_on = registry.services.queries, asyncio.Event(), asyncio.Event()
        tree_size = queries.tree_size

        async def stall_once(root_key):
            if not stalled.is_set():
                stalled.set()
                await go_on.wait()
            return await tree_size(root_key)

        monkeypatch.setattr(queries, "tree_size", stall_once)
        slow = await start_lead(registry, "slow")
        await stalled.wait()
        try:
            await asyncio.wait_for((await start_lead(registry, "other")).wait(), 20)
        finally:
            go_on.set()
        await slow.wait()
        assert not registry.services.spawn_locks
