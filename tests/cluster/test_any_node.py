"""Any node serves any command."""

import asyncio

from agentkernel_server.testing import Call, Gate, Reply
from tests.harness import eventually
from tests.system.durability.checks import calls_then_answers, check_stream, follow, numbers, types, until_executors


async def test_an_executor_on_one_node_serves_a_sender_on_the_other(cluster, a, b, on, model):
    calls_then_answers(model, "look")
    executor, sender = await on(a), await on(b)
    await executor.register("look")
    # These commands are sent back to back, to a node that does not own the session.
    commands = [await sender.start("session.message.insert", role="user", content=str(n)) for n in range(5)]
    request = await sender.start("session.send", message="Go")
    await executor.answer("seen")

    assert (await sender.client.result(request))["content"] == "done"
    assert [frame["request_id"] for frame in sender.client.frames if frame["type"] == "response"] == [
        *commands,
        request,
    ]
    assert [text for _, text in await sender.transcript()] == [*"01234", "Go", "", "seen", "done"]
    assert cluster.host_of("s") is a
    assert types(executor.events()) == ["tool.call.request"]
    check_stream(sender.events(), [event for event in await sender.log() if event["run_id"]])


async def test_an_idle_session_moves_to_its_sender_and_its_readers_miss_nothing(cluster, a, b, on):
    first, second, readers = await on(a), await on(b), [await on(a), await on(b)]
    for reader in readers:
        await follow(reader, observe=True)
    for sender, node in [(second, b), (first, a)] * 2:
        await sender.send("Hi")
        assert cluster.host_of("s") is node
    await first.call("session.archive")

    log = await second.log()
    assert numbers(log) == list(range(1, len(log) + 1))
    for reader in readers:
        await reader.event("session.archived")
        check_stream(reader.events(), log)


async def test_a_shared_tool_is_offered_on_every_node_once_it_is_registered(cluster, a, b, on, model):
    calls_then_answers(model, "look", "look")
    old, new, sender = await on(a, None), await on(b, None), await on(b)
    await old.register("look", description="old", ack=True)
    await new.register("look", description="new", ack=True)
    assert [(each["description"], each["executors"]) for each in (await old.call("tool.list"))["tools"]] == [("new", 2)]

    request = await sender.start("session.send", message="Go")
    await old.answer()
    await new.answer()
    assert (await sender.client.result(request))["content"] == "done"

    await old.call("tool.unregister", tool_name="look")
    assert (await sender.call("tool.list"))["tools"][0]["executors"] == 1
    # A node that starts later learns of the executors that are there.
    await a.stop()
    await cluster.start()
    await until_executors(await on(a), 1)
    await new.client.drop()
    await until_executors(await on(a), 0)


async def test_the_tenants_prompt_holds_on_every_node_once_it_is_set(a, b, on, model):
    await (await on(a, None)).call("system_prompt.set", system_prompt="Be brief.")
    await (await on(b)).send("Hi")
    assert model.requests[0].system == "Be brief."


async def test_one_subscription_spans_both_nodes_and_its_response_comes_between_replay_and_live(a, b, on, model):
    gate = Gate()
    model.respond_with(lambda request: Reply(["Once ", gate, "upon ", "a time"]))
    here, there, reader = await on(a, "here"), await on(b, "there"), (await on(a)).client
    runs = [await each.begin("Tell") for each in (here, there)]
    for each in (here, there):
        await each.event("model.delta")

    answer = await reader.call("events.subscribe", cursors={"here": 0, "there": 0})
    assert len(reader.frames) == sum(answer["replayed"].values()) + 1
    gate.open()
    for each, run_id in zip((here, there), runs, strict=True):
        await each.end_of(run_id)
        await reader.event("run.completed", each.id)
        check_stream(reader.events(session_id=each.id), await each.log())


async def test_a_fork_takes_its_target_from_the_node_where_someone_is_watching_for_it(a, b, on):
    source, watcher = await on(a), await on(b, "copy")
    await source.insert("user", "Hello")
    await follow(watcher)
    await watcher.client.call("session.fork", source_session_id="s", new_session_id="copy")

    assert (await watcher.event("session.created"))["payload"]["forked_from"] == "s"
    assert await watcher.transcript() == [("user", "Hello")]
    await watcher.send("Mine now")
    again = await source.client.refused("session.fork", source_session_id="s", new_session_id="copy")
    assert again["code"] == "conflict"


async def test_an_agent_tree_has_one_lease_and_its_children_are_reached_from_any_node(cluster, a, b, on, model):
    gate = Gate()
    parts = {"Go": [Reply(calls=[Call("agent_spawn", {"task": "Work"})]), "Started"], "Work": [Reply([gate, "Done"])]}
    model.respond_with(lambda request: parts[request.turns[0].text][len(request.turns) // 2])
    parent = await on(a)
    await parent.call("session.update", toolsets=["agents"])
    await parent.send("Go")
    child = await on(b, (await parent.event("agent.updated"))["payload"]["agent_id"])
    await gate.reached()

    # The parent is idle, but its tree is not.
    model.script("Again")
    await (await on(b)).send("More")
    assert cluster.host_of("s") is cluster.host_of(child.id) is a
    assert (await child.call("run.cancel"))["cancelled"]


async def test_a_large_result_crosses_between_nodes(a, b, on, model):
    calls_then_answers(model, "read")
    sender, executor = await on(a), await on(b, None)
    await executor.register("read")
    await sender.call("provider.update", context_window_tokens=10**8)
    await follow(reader := await on(b), observe=True)
    request = await sender.start("session.send", message="Go")
    await executor.answer("x" * 20_000_000)
    await sender.client.result(request)
    assert len((await reader.event("tool.call.result"))["payload"]["result"]) == 20_000_000


async def test_commands_that_were_read_before_a_client_left_take_effect_on_the_other_node(a, b, on):
    here, leaver = await on(a), await on(b)
    await here.insert("user", "first")
    for number in range(20):
        await leaver.start("session.message.insert", role="user", content=str(number))
    await leaver.client.close()

    async def all_there():
        return len(await here.messages()) == 21

    await eventually(all_there)


async def test_an_id_with_nul_is_unknown_and_no_failure_of_storage(a, on):
    assert (await (await on(a)).refused("run.get", run_id="run_\0"))["code"] == "not_found"


async def limited(new_cluster, model, limit):
    cluster = new_cluster("--profile", "limited")
    for node in cluster.nodes:
        node.data_dir.mkdir(parents=True)
        profile = f'[profiles.limited]\nprotocol = "openai"\nbase_url = "{model.url}"\nmodel = "scripted"\n{limit}\n'
        (node.data_dir / "config.toml").write_text(profile)
    return await cluster.start()


async def test_a_profiles_concurrency_is_shared_by_the_nodes(new_cluster, on, model):
    cluster = await limited(new_cluster, model, "max_concurrency = 2")
    in_progress, peaks = set(), []

    async def reply(request):
        in_progress.add(request.text)
        peaks.append(len(in_progress))
        await asyncio.sleep(0.1)
        in_progress.discard(request.text)
        return "ok"

    model.respond_with(reply)
    sessions = [await on(cluster, f"s{number}") for number in range(8)]
    await asyncio.gather(*(each.send(each.id) for each in sessions))
    assert (len(peaks), max(peaks)) == (8, 2)


async def test_a_profiles_requests_a_minute_are_shared_by_the_nodes(new_cluster, on, model):
    cluster = await limited(new_cluster, model, "requests_per_minute = 2")
    for name in ("one", "two"):
        await (await on(cluster.nodes[0], name)).send("Hi")
    third = await on(cluster.nodes[1], "three")
    refusal = await third.refused("session.send", message="Hi", limits={"max_duration_ms": 1500})
    assert (refusal["code"], len(model.requests)) == ("budget_exceeded", 2)
