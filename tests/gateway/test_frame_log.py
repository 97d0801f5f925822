import json
import shutil

import pytest

from agentkernel_protocol.payloads.providers import KEY_MASK
from agentkernel_server.gateway.frame_log.redaction import Masker
from agentkernel_server.gateway.frame_log.writer import FrameLog
from agentkernel_server.testing import Failure
from tests.gateway.access.guard import bearer, only_sentence
from tests.harness import agentkernel
from tests.harness.monitoring import json_lines


@pytest.mark.single_node
async def test_frames_are_logged_in_order_and_rolled_with_keys_masked(new_kernel, connect, model, tmp_path):
    folder = tmp_path / "frames"
    flags = ("--comm-log-dir", folder, "--comm-log-max-bytes", 4000, "--comm-log-keep-files", 50)
    env = {"AGENTKERNEL_TOKEN": "PRIVATE-1", "GROQ_API_KEY": "PRIVATE-2"}
    kernel = await new_kernel(*flags, env=env)
    client = await connect(kernel, **bearer("PRIVATE-1"))
    session = await client.session().use(model, api_key="PRIVATE-3")
    model.script("Hello there", Failure(401, "PRIVATE-3 is wrong"))
    await session.send("Hi")
    await session.refused("session.send", message="Is it PRIVATE-1, PRIVATE-2 or PRIVATE-3?")
    await client.raw('{"api_key": "PRIVATE-4"')
    await client.response("parse_error")
    assert await kernel.stop() == 0

    count = len(list(folder.iterdir()))
    files = [folder / f"frames.{age}.jsonl" for age in range(count - 1, 0, -1)] + [folder / "frames.jsonl"]
    assert count > 2 and all(file.stat().st_size <= 4000 and file.stat().st_mode & 0o777 == 0o600 for file in files)
    text = "".join(file.read_text() for file in files)
    assert "PRIVATE" not in text
    lines = json_lines(text)
    assert {line["connection"] for line in lines} == {client.hello["connection_id"]}
    update, greeting, question, broken = (line["frame"] for line in lines if line["direction"] == "in")
    assert (update["payload"]["api_key"], greeting["payload"], broken) == (KEY_MASK, {"message": "Hi"}, None)
    assert question["payload"]["message"] == f"Is it {KEY_MASK}, {KEY_MASK} or {KEY_MASK}?"
    hello, *sent = (line["frame"] for line in lines if line["direction"] == "out")
    assert hello["payload"] == client.hello
    received = json.dumps(client.frames, ensure_ascii=False)
    for number in "123":
        received = received.replace(f"PRIVATE-{number}", KEY_MASK)
    assert sent == json.loads(received)


@pytest.mark.parametrize(("keep", "kept"), [(0, [9]), (2, [7, 8, 9])])
def test_only_the_newest_files_are_kept_and_a_removed_folder_comes_back(tmp_path, keep, kept):
    folder = tmp_path / "frames"
    log = FrameLog(folder, 1, keep, [])
    shutil.rmtree(folder)
    log.record("c", "out", [b'{"number": %d}' % number for number in range(10)])
    log.close()
    assert [json.loads(file.read_text())["frame"]["number"] for file in sorted(folder.iterdir(), key=age)] == kept


def age(file):
    return -int(file.suffixes[0][1:]) if len(file.suffixes) > 1 else 0


async def test_a_folder_that_cannot_be_created_is_reported_in_one_sentence(tmp_path):
    (tmp_path / "file").touch()
    flags = ("--addr", "127.0.0.1:0", "--data-dir", tmp_path / "data", "--comm-log-dir", tmp_path / "file/frames")
    done = await agentkernel("serve", *flags, "--base-url", "http://model.test", "--model", "unused")
    assert "give --comm-log-dir a folder" in only_sentence(done)


@pytest.mark.parametrize(
    "payload",
    [
        '{"api\\u005fkey": "PRIVATE"}',
        '{"api_key": "PRIVATE", "api_key": ""}',
        '{"api_key": ["PRIVATE"]}',
        '{"apikee": "PRIVATE"}',
        '{"extra_body": {"anything": "PRIVATE"}}',
        '{"base_url": "https://me:PRIVATE@model.test/v1"}',
        '{"base_url": "https://model.test/v1?key=PRIVATE123"}',
        '{"model": "sk-PRIVATE0123456789abcdef"}',
        '{"model": "' + " " * 65_526 + 'sk-PRIVATE0123456789abcdef"}',
        '"PRIVATE"',
    ],
    ids=lambda payload: payload[:40],
)
def test_a_key_is_masked_wherever_a_client_may_put_it_by_mistake(payload):
    masked = Masker([]).incoming(f'{{"command": "provider.update", "payload": {payload}}}'.encode())
    assert masked["command"] == "provider.update"
    assert "PRIVATE" not in json.dumps(masked)
