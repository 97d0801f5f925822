"""`agentkernel secret-key change` on Postgres."""

from tests.cli.secret_key import (
    NEW,
    OLD,
    change,
    check_refusals_and_a_kill_change_nothing,
    check_secrets_are_used,
    encrypted_values,
    store_secrets,
    with_key,
)
from tests.gateway.access.guard import only_sentence
from tests.harness import agentkernel
from tests.harness.services import query


async def test_every_secret_opens_with_the_new_key_once_all_nodes_have_stopped(new_cluster, connect, model):
    cluster = await new_cluster(size=1, env=with_key(OLD)).start()
    call = await store_secrets(await connect(cluster), model)
    assert "stop every node" in only_sentence(await change(cluster))
    await cluster.kill()
    assert "stop every node" in only_sentence(await change(cluster))
    query(cluster.database_url, "UPDATE nodes SET expires = now()")
    await check_refusals_and_a_kill_change_nothing(cluster)

    old_values = encrypted_values(cluster)
    done = await change(cluster)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"Encrypted {len(old_values)} values")
    assert set(encrypted_values(cluster)).isdisjoint(old_values)
    # An overdue node that was only frozen could otherwise renew its leases, and go on with the old key.
    assert query(cluster.database_url, "SELECT node_id FROM nodes") == []
    assert (await change(cluster)).stdout.startswith("No stored value needed a change")

    serve = ("serve", "--addr", "127.0.0.1:0", *cluster.nodes[0].flags)
    assert "does not open them" in only_sentence(await agentkernel(*serve, env=with_key(OLD)))
    changed = await new_cluster(size=1, database_url=cluster.database_url, env=with_key(NEW)).start()
    await check_secrets_are_used(await connect(changed), model, call)
