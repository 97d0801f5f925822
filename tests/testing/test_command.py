import asyncio
import codecs
import contextlib
import json
import re
import signal
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

from agentkernel_cli.admin.fake_model import fake_model
from agentkernel_server.errors import SetupError
from tests.testing.wire import PATHS, ask, body, calls, client, result, said, user

MANUAL = Path(__file__).parents[2] / "docs" / "testing.md"
COMMAND = "import cyclopts; from agentkernel_cli.admin.fake_model import fake_model; cyclopts.run(fake_model)"


@contextlib.asynccontextmanager
async def running(*flags):
    arguments = ["-W", "error", "-c", COMMAND, "--addr", "127.0.0.1:0", *map(str, flags)]
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=PIPE, stderr=PIPE)
    try:
        first = (await process.stdout.readline()).decode()
        url = re.fullmatch(r"Fake model on (\S+) .* --base-url \1 .*\n", first)
        assert url, first or await process.stderr.read()
        async with client(url[1]) as http:
            yield process, http
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


def example(language, heading=""):
    return re.search(rf"{heading}.*?```{language}\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]


async def test_the_manuals_test_passes():
    defined = {}
    exec(example("python", "## From Python"), defined)
    [test] = [value for name, value in defined.items() if name.startswith("test_")]
    await test()


async def test_the_manuals_script_runs_in_order_then_by_rule_then_as_the_demo(tmp_path):
    script = tmp_path / "script.jsonl"
    more = '\n  \n{"when": {"model": "odd"}, "raw": {"body": ["a\u2028", "b"]}, "wait": 0.001}'
    script.write_bytes(codecs.BOM_UTF8 + (example("jsonl") + more).replace("\n", "\r\n").encode())
    async with running("--script", script, "--context-window", 100) as (_, http):
        assert (await ask(http, "claude"))[0] == 529
        assert (await said(http, user("weather")))["content"] == "Hello again."
        for answer in await asyncio.gather(*(said(http, user("The weather?")) for _ in range(3))):
            assert answer["tool_calls"][0]["function"]["arguments"] == {"city": "Oslo"}
        for name, expected in [("weather", "The forecast is rain."), ("other", "rain")]:
            answer = await said(http, user("hi"), *calls("ollama", "a", name=name), result("ollama", "a"))
            assert answer["content"] == expected
        async with http.post(PATHS["ollama"], json=body("ollama", user("stall"))) as stalled:
            assert json.loads(await stalled.content.readline())["message"]["content"] == "One "
        assert (await said(http, user("install")))["content"] == "install"
        assert await ask(http, "openai", model="odd") == (200, "a\u2028b")
        assert "prompt is too long" in (await ask(http, "claude", user("x" * 500)))[1]


async def test_a_script_holds_searches_commentary_and_refusals(tmp_path):
    script = tmp_path / "script.jsonl"
    search = {"query": "Oslo", "url": "https://example.com/"}
    lines = [{"text": "Rain.", "commentary": "Let me see.", "searches": [search]}, {"refusal": "No."}]
    script.write_text("\n".join(map(json.dumps, lines)))
    async with running("--script", script) as (process, http):
        answered, refused = [json.loads((await ask(http, "openai_responses", stream=False))[1]) for _ in lines]
        commentary, searched, answer = answered["output"]
        assert (commentary["content"][0]["text"], searched["action"]["query"]) == ("Let me see.", "Oslo")
        assert answer["content"][0]["annotations"][0]["url"] == search["url"]
        assert refused["output"][0]["content"] == [{"type": "refusal", "refusal": "No."}]
        await ask(http, "claude", model="claude-sonnet-5-6", temperature=0)
        assert b"was refused by its model: `temperature` is deprecated" in await process.stderr.readline()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_it_cleanly_in_mid_stream_and_refusals_are_on_stderr(stop):
    async with running("--delay", 600) as (process, http):
        await ask(http, "ollama", user(""))
        async with http.post(PATHS["ollama"], json=body("ollama", user("first second"))) as response:
            assert b"second" not in await response.content.readany()
            process.send_signal(stop)
            assert await process.wait() == 0
        refusal = b"A request (ollama) was refused: messages.0: Content must be non-empty.\n"
        assert await process.stderr.read() == refusal


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"text": "a"', "not JSON"),
        (b"[1]", "a string or an object"),
        (b'{"txt": "a"}', "txt: there is no such field; use when, "),
        (b'{"when": {"role": "robot"}, "text": "a"}', "when.role: "),
        (b'{"when": {"matches": "("}, "text": "a"}', "when.matches: not a regular expression"),
        (b'{"text": null}', "text: Input should be"),
        (b'{"when": {}}', "holds no reply"),
        (b'{"text": "a", "delay": -1}', "delay: "),
        (b'{"text": "a", "failure": {"status": 500}}', "failure and text cannot share a line"),
        (b'{"failure": {"status": 500, "headers": {"a": "b\\nc"}}}', "failure.headers.a: "),
        (b'{"input_tokens": 1, "cache_read_tokens": 2}', "whole input"),
        (b'"caf\xe9"', "not UTF-8"),
    ],
)
def test_a_bad_script_names_its_file_and_line(tmp_path, line, words):
    script = tmp_path / "script.jsonl"
    script.write_bytes(codecs.BOM_UTF8 + b'"fine"\r\n\r\n' + line)
    with pytest.raises(SetupError) as raised:
        fake_model(addr="127.0.0.1:0", script=script)
    assert re.fullmatch(rf"{re.escape(str(script))}, line 3: .*{re.escape(words)}.*(?<!\.)\.", str(raised.value))


def test_a_missing_or_empty_script_is_named(tmp_path):
    script = tmp_path / "script.jsonl"
    with pytest.raises(SetupError, match=r"Cannot read the script .*script\.jsonl"):
        fake_model(addr="127.0.0.1:0", script=script)
    script.write_text("\n")
    with pytest.raises(SetupError, match=r"script\.jsonl is empty"):
        fake_model(addr="127.0.0.1:0", script=script)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"addr": "9992"}, "HOST:PORT"),
        ({"addr": "127.0.0.1:70000"}, "HOST:PORT"),
        ({"addr": "127.0.0.1:0", "context_window": 0}, "--context-window"),
        ({"addr": "127.0.0.1:0", "delay": float("nan")}, "--delay"),
    ],
)
def test_a_bad_flag_is_named(flags, words):
    with pytest.raises(SetupError, match=words):
        fake_model(**flags)
