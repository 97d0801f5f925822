import json

import pytest

from agentkernel_server.testing import Call, Failure, Reply
from tests.cli.replay.recording import ORDER, calling, record
from tests.gateway.access.guard import only_sentence
from tests.harness import APIS, agentkernel

SCHEMA = {"type": "object", "required": ["n"]}


async def converse(session):
    """Returns each run's ending, and the model's messages without their ids."""
    await session.register("shop.look", schema=ORDER)
    runs = [await session.begin("Look")]
    await session.answer()
    await session.answer()
    await session.end_of(runs[0])
    for message, options in (("Fail", {}), ("Count", {"output_schema": SCHEMA}), ("Long", {}), ("Bad", {})):
        runs.append(await session.begin(message, **options))
        await session.end_of(runs[-1])
    endings = [await session.end_of(run_id) for run_id in runs]
    blocks = [block for message in await session.messages(role="assistant") for block in message["content"]]
    return (
        [
            [ending.get(name) for name in ("status", "content", "stop_reason", "refusal", "output")]
            for ending in endings
        ],
        [[block.get(name) for name in ("text", "thinking", "name", "input")] for block in blocks],
    )


@pytest.mark.parametrize("api", APIS)
async def test_the_same_user_turns_get_the_same_calls_and_answers(session, kernel, client, model, tmp_path, api):
    def look_twice(request):
        calls = [Call(request.tools[0], {"order": order}) for order in (17, "18")]
        model.script("{{last}} 你好\u2028x", Failure(401), "No JSON", '{"n": 1}')
        model.script(Reply("Cut", stop_reason="max_tokens"), Reply(refusal="No."))
        return Reply("Looking.", thinking="Hm.", calls=calls)

    model.respond_with(look_twice)
    recorded = await converse(await session.use(model, api))
    done = await agentkernel("export", "--script", tmp_path / "new/script.jsonl", "ticket", *kernel.where)
    assert (done.returncode, done.stderr) == (0, "")
    model.load_script(tmp_path / "new/script.jsonl")
    assert await converse(await client.session().use(model, api)) == recorded


async def test_withdrawn_and_inserted_messages_are_left_out(session, kernel, model, tmp_path):
    await session.register("look", schema=ORDER)
    await session.insert("assistant", "Welcome.")
    await record(session, model, "Hello", "Poor.")
    model.script("Better.", calling("look"))
    await session.call("session.retry", from_message_id=(await session.messages())[-1]["message_id"])
    await session.begin("Look")
    await session.next_call()
    await session.call("run.cancel")
    await record(session, model, "Bye", "Goodbye.")
    await agentkernel("export", "--script", tmp_path / "script.jsonl", "ticket", *kernel.where)
    assert list(map(json.loads, (tmp_path / "script.jsonl").read_text().splitlines())) == [
        {"text": "Better."},
        {"calls": [{"name": "look", "input": {"order": 17}}]},
        {"failure": {"status": 400, "message": "The recorded run ended here, with no answer."}},
        {"text": "Goodbye."},
    ]


async def test_a_bad_export_says_why_and_writes_nothing(session, client, kernel, model, tmp_path):
    await record(session, model, "Hello", "Hi.")
    await client.session("silent").insert("user", "Hello")
    (tmp_path / "taken").write_text("Mine")
    for name, session_ids, words in [
        ("new", [], "one session"),
        ("new", ["ticket", "silent"], "one session"),
        ("new", ["absent"], "no session 'absent'"),
        ("new", ["silent"], "no reply"),
        ("taken", ["ticket"], "exists already"),
    ]:
        done = await agentkernel("export", "--script", tmp_path / name, *session_ids, *kernel.where)
        assert words in only_sentence(done)
    assert ((tmp_path / "new").exists(), (tmp_path / "taken").read_text()) == (False, "Mine")


async def test_a_call_whose_arguments_could_not_be_read_does_not_run_from_the_script(session, kernel, model, tmp_path):
    await session.register("refund")
    model.script(Reply(calls=[Call("refund", "{bad")]), "Sorry.")
    await session.send("Refund")
    await agentkernel("export", "--script", tmp_path / "script.jsonl", "ticket", *kernel.where)
    model.load_script(tmp_path / "script.jsonl")
    assert ((await session.send("Refund"))["content"], session.events("tool.call.request")) == ("Sorry.", [])
