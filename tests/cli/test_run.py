import asyncio
import json
import os
import pty
import signal
import socket
from asyncio.subprocess import DEVNULL, PIPE

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import agentkernel, clean_environment
from tests.harness.kernel import COMMAND
from tests.sdk.replies import THINKING_THEN_ANSWER, citing, claude_refusing, refusing, warn_of_temperature


@pytest.fixture
async def start(kernel, session):
    processes = []

    async def start(*arguments, stdin=DEVNULL, stdout=PIPE):
        command = [*COMMAND, "run", "--session", session.id, *arguments]
        environment = clean_environment(AGENTKERNEL_URL=kernel.url)
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, stdin=stdin, stdout=stdout, stderr=PIPE
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def test_a_pipe_gets_each_finished_step_and_no_text_of_a_failed_attempt(start, model):
    looking = Reply("Looking.", thinking="Hm.", calls=[Call("absent", {})])
    model.script(looking, Failure(500), Reply([gate := Gate(), "Half"], cut=True), "你好")
    process = await start("Hello")
    assert await process.stdout.readexactly(8) == b"Looking."
    gate.open()
    output, notes = await process.communicate()
    assert (output.decode(), process.returncode) == ("\n你好\n", 0)
    assert b"Trying again" in notes


async def test_a_terminal_gets_each_delta_and_is_told_which_text_was_thinking(start, session, model):
    await session.call("provider.update", protocol="openai")
    model.script(Reply(["X", gate := Gate(), ".\n</think>\n\nOslo."]))
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown:
        process = await start("Hello", stdout=terminal)
        os.close(terminal)
        assert await asyncio.to_thread(shown.read, 1) == b"X"
        gate.open()
        _, notes = await process.communicate()
    assert notes == b"agentkernel: That text included the model's thinking. The answer alone follows.\n"


@pytest.mark.parametrize("prompt, encoding", [(["Review"], "utf-8-sig"), ([], "utf-16"), ([], "cp1252")])
async def test_piped_input_follows_the_prompt_and_json_gives_the_result(start, session, model, prompt, encoding):
    model.script("Fine.")
    process = await start(*prompt, "--json", stdin=PIPE)
    result = json.loads((await process.communicate("naïve text".encode(encoding)))[0])
    assert (result["status"], result["content"], result["session_id"]) == ("completed", "Fine.", session.id)
    assert model.requests[0].turns[-1].text == "\n\n".join([*prompt, "naïve text"])


async def test_the_input_that_waits_for_approval_is_shown_with_nothing_hidden(start, session, model):
    await session.register("shell", approval="blocking")
    model.script(Reply(calls=[Call("shell", {"command": "ls é\u202e\u200b\x7f"})]))
    process = await start("Hello")
    note = await process.stderr.readline()
    assert note.decode().endswith(r'{"command": "ls é\u202e\u200b\x7f"}' + "\n")


async def test_a_reader_that_goes_away_cancels_the_run(kernel, session, model):
    model.script(Reply("Once", calls=[Call("wait")]))
    await session.register("wait")
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "run", "Hello", "--session", session.id, "--url", kernel.url]
    process = await asyncio.create_subprocess_exec(
        *command, env=clean_environment(), stdin=DEVNULL, stdout=writer, stderr=PIPE
    )
    os.close(writer)
    _, notes = await process.communicate()
    assert (process.returncode, notes) == (141, b"")
    assert "run.cancelled" in [event["event_type"] for event in await session.log()]


async def test_a_failed_run_exits_1_with_its_code(start, model):
    model.script(Failure(401))
    process = await start("Hello", "--json")
    output, notes = await process.communicate()
    assert (json.loads(output)["code"], process.returncode, notes.count(b"\n")) == ("provider_auth", 1, 1)


@pytest.mark.parametrize("piped, status, words", [(b" \n", 2, b"no message"), (b"\x89PNG\0\0", 1, b"not text")])
async def test_input_that_cannot_be_sent_gets_one_sentence(start, model, piped, status, words):
    process = await start(stdin=PIPE)
    _, notes = await process.communicate(piped)
    assert (process.returncode, words in notes, notes.count(b"\n"), model.requests) == (status, True, 1, [])


@pytest.mark.parametrize(
    "ending, status", [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGHUP, 130), ("run.cancel", 1)]
)
async def test_an_interrupted_run_is_cancelled_and_is_no_success(start, session, model, ending, status):
    model.script(Reply("Once", calls=[Call("absent")]), Reply([gate := Gate()]))
    process = await start("Hello")
    await process.stdout.readexactly(4)
    await gate.reached()
    if ending == "run.cancel":
        await session.call(ending)
    else:
        process.send_signal(ending)
    _, notes = await process.communicate()
    await model.requests[1].disconnected()
    assert (process.returncode, b"Traceback" in notes) == (status, False)


async def test_with_the_kernel_down_it_says_how_to_start_one():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = await agentkernel("run", "Hello", "--url", f"ws://127.0.0.1:{unused.getsockname()[1]}/ws")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "agentkernel serve" in done.stderr


async def test_the_token_flag_admits_it(new_kernel, model):
    token = "a-token-that-is-long-enough-for-the-kernel"
    kernel = await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": token})
    model.script("Welcome.")
    done = await agentkernel("run", "Hello", "--url", kernel.url, "--token", token)
    assert (done.returncode, done.stdout, done.stderr) == (0, "Welcome.\n", "")


async def test_a_refusal_exits_1_and_its_reason_is_one_safe_line(start, session, model):
    await session.call("provider.update", protocol="openai")
    model.script(refusing("No\x1b[2J,\nnever."))
    process = await start("Hello", "--json")
    output, notes = await process.communicate()
    assert (process.returncode, notes) == (1, b"agentkernel: The model refused: No[2J, never.\n")
    assert json.loads(output)["refusal"] == "No\x1b[2J,\nnever."


async def test_a_refusal_with_no_text_is_no_empty_success(start, session, model):
    await session.call("provider.update", protocol="claude")
    model.script(claude_refusing())
    process = await start("Hello")
    output, notes = await process.communicate()
    assert (process.returncode, output) == (1, b"")
    assert notes == b"agentkernel: The model refused: The provider's safety checks stopped the reply.\n"


async def test_a_warning_and_each_source_go_to_stderr_once(start, session, model):
    await warn_of_temperature(session, model)
    sources = [("Oslo\x07\nfacts", "https://example.com/a"), ("Oslo facts", "https://example.com/a"), ("", "file:///b")]
    model.script(citing("Oslo.", *sources))
    process = await start("Hello")
    output, notes = await process.communicate()
    assert (process.returncode, output) == (0, b"Oslo.\n")
    assert notes.decode().splitlines()[1:] == [
        f"agentkernel: Warning: The model model-of-{session.id} does not take temperature = 0.5, so it was left out.",
        "agentkernel: Sources:",
        "  1. Oslo facts (https://example.com/a)",
        "  2. file:///b",
    ]


async def test_text_that_turns_out_to_be_thinking_stays_out_of_a_pipe(start, session, model):
    await session.call("provider.update", protocol="openai")
    model.script(THINKING_THEN_ANSWER)
    process = await start("Hello")
    output, notes = await process.communicate()
    assert (process.returncode, output, notes, len(model.requests)) == (0, b"Oslo.\n", b"", 1)


async def test_a_detached_call_is_announced_and_the_run_goes_on_after_its_answer(start, session, model):
    await session.register("ask", external=True)
    model.script(Reply(calls=[Call("ask", {"question": "Red?"})]), "Done.")
    process = await start("Hello")
    notes = await process.stderr.readuntil(b'{"question": "Red?"}\n')
    (call,) = (await session.call("tool.call.list"))["calls"]
    assert f"ask waits until a client sends the result of the call {call['call_id']}" in notes.decode()
    await session.client.call("tool.execute.result", call_id=call["call_id"], result="Yes")
    assert ((await process.communicate())[0], process.returncode) == (b"Done.\n", 0)
