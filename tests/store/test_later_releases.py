"""During a rolling upgrade, a node writes rows again that a node of the next release wrote."""

import json

import pytest

from tests.store.folders import sql

pytestmark = pytest.mark.single_node

NEW = {"from_a_later_release": [1]}


def documents(kernel):
    return {name: json.loads(body) for name, body in sql(kernel.data_dir, "SELECT name, body FROM documents")}


async def test_unknown_fields_of_settings_context_rules_and_seeds_survive_edits(kernel, session, connect):
    await session.call("context.seed.add", content="first")
    await kernel.stop()
    stored = documents(kernel)
    for part in (stored["settings"], stored["context"], stored["context"]["rules"], stored["context"]["seeds"][0]):
        part |= NEW
    for name, body in stored.items():
        sql(kernel.data_dir, "UPDATE documents SET body = ? WHERE name = ?", json.dumps(body).encode(), name)

    await kernel.start()
    session = (await connect(kernel)).session(session.id)
    await session.call("session.update", title="changed")
    await session.call("context.seed.add", content="second")

    settings, context = documents(kernel)["settings"], documents(kernel)["context"]
    assert (settings["title"], len(context["seeds"])) == ("changed", 2)
    for part in (settings, context, context["rules"], context["seeds"][0]):
        assert part | NEW == part
