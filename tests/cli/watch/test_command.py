import asyncio
import re
import shutil
import signal

import pytest

from agentkernel_cli.clients.tools.workspace.folder import Folder
from agentkernel_cli.clients.watch.state import State
from agentkernel_cli.clients.watch.timing import Timing
from agentkernel_cli.clients.watch.tracker import Tracker
from agentkernel_cli.clients.watch.tree import Tree
from agentkernel_cli.clients.watch.watcher import Watcher
from agentkernel_client import connect as connect_sdk
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.cli.watch.files import fill
from tests.harness import agentkernel, eventually


async def listed(model, number):
    """The changes in the last message of the model's nth request."""
    message = (await model.wait_for_requests(number)).turns[-1].text
    return re.findall(r"^(?:added|modified|deleted): .*|^\[And.*", message, re.MULTILINE)


def session_of(client, watcher):
    return client.session(re.search(r"session '(.*)'", watcher.notes)[1])


def move_in(folder, name, files):
    """Makes all the files appear at one moment."""
    fill(folder.parent / name, files)
    (folder.parent / name).rename(folder / name)


async def test_a_burst_is_one_message_and_a_failed_run_does_not_end_watching(watch, folder, model, client):
    fill(folder, {".gitignore": "*.log", "saved": "1", "gone": "1"})
    model.script(Reply(["Fine.", gate := Gate()]), Failure(400, "Bad luck"), "Seen.")
    watcher = await watch("--message", "Review.", "--workspace", folder.parent)
    move_in(folder, "new", {"a": "", "a.log": ""})
    await gate.reached()
    assert model.requests[0].turns[-1].text == (
        f"Review.\n\nFiles changed. Paths are relative to {folder.parent}.\nadded: work/new/a"
    )
    fill(folder, {"saved~": "2", "new/b\n\udcff": ""})
    (folder / "saved~").replace(folder / "saved")
    (folder / "gone").unlink()
    gate.open()
    assert await listed(model, 2) == ["deleted: work/gone", r"added: work/new/b\n\udcff", "modified: work/saved"]
    await watcher.says("The run failed, and watching goes on")
    fill(folder, {"new/marker": ""})
    await eventually(lambda: watcher.answers.read_text() == "Fine.\nSeen.\n")
    assert model.requests[2].turns[-1].text.endswith(f"{folder.parent}.\nadded: work/new/marker")
    context = (await session_of(client, watcher).call("session.info"))["settings"]["context"]
    assert (context["on_pause"]["value"], context["pause_at"]["value"]) == ("summarize", 75)
    shutil.rmtree(folder)
    assert (await watcher.ended(), f"{folder} was deleted or moved" in watcher.notes) == (1, True)


async def test_only_a_persons_changes_during_a_run_wake_the_agent_again(watch, folder, model, client):
    writes = [Call("write", {"path": path, "content": "agent"}) for path in ("own", "shared")]
    gate = Gate()
    lead = [
        Reply(calls=writes),
        Reply(calls=[Call("edit", {"path": "own", "old_text": "agent", "new_text": "edited"})]),
        Reply(calls=[Call("agent_spawn", {"task": "child"}), Call("agent_wait")]),
        Reply([gate, "Done."]),
    ]
    child = [Reply(calls=[Call("shell", {"command": "mkdir made; echo x > made/file; rm start"})]), "Made."]
    model.respond_with(lambda request: (child if request.turns[0].text == "child" else lead or ["Seen."]).pop(0))
    watcher = await watch("--workspace", folder)
    fill(folder, {"start": ""})
    await watcher.says("approvals approve")
    fill(folder, {"shared": "person"})
    await client.call("approval.decide", approval_id=re.search(r"approve (\S+)`", watcher.notes)[1], approve=True)
    await gate.reached()
    fill(folder, {"marker": ""})
    gate.open()
    assert await listed(model, 7) == ["added: marker", "modified: shared"]
    assert [(folder / name).read_text() for name in ("own", "made/file")] == ["edited", "x\n"]
    assert await watcher.stop(signal.SIGINT) == 0


async def test_the_ceiling_and_the_held_changes_outlast_the_process(watch, folder, model):
    model.script("First.", "Second.")
    first = await watch("--max-runs-per-hour", "1")
    fill(folder, {"start": ""})
    await eventually(first.answers.read_text)
    move_in(folder, "many", {f"{n:03}\udcff": "" for n in range(150)})
    await first.says("changes are held until")
    await first.stop(signal.SIGKILL)
    second = await watch("--max-runs-per-hour", "1")
    await second.says("changes are held until")
    fill(folder, {"a": ""})
    assert (await second.stop(), len(model.requests)) == (0, 1)
    await watch("--max-runs-per-hour", "2")
    assert await listed(model, 2) == ["added: a", *(rf"added: many/{n:03}\udcff" for n in range(99)), "[And 51 more.]"]


async def test_a_restart_during_a_run_joins_it_and_a_deleted_agent_ends_watching(watch, folder, model, client, agent):
    model.script(Reply([gate := Gate(), "Once."]))
    first = await watch()
    fill(folder, {"start": ""})
    await gate.reached()
    await first.stop(signal.SIGKILL)
    second = await watch()
    gate.open()
    await eventually(lambda: second.answers.read_text() == "Once.\n")
    await client.call("agent.delete", name=agent)
    fill(folder, {"a": ""})
    assert (await second.ended(), len(model.requests)) == (1, 1)
    assert re.search(f"Watching has stopped: .*{agent}", second.notes), second.notes


async def test_a_second_watcher_takes_over_and_a_stopped_runs_changes_are_sent_again(watch, folder, model, client):
    fill(folder, {".gitignore": "watch-*"})
    model.script(Reply([gate := Gate()]), "Seen.")
    first, second = await watch(), await watch()
    move_in(folder, "new", {"edited": "", "kept": "", "removed": ""})
    await gate.reached()
    assert (await first.ended(), "Another watcher has taken over" in first.notes) == (1, True)
    fill(folder, {"later": "", "new/edited": "2"})
    (folder / "new/removed").unlink()
    assert await second.stop() == 0
    assert re.search("The run was cancelled.\\n.*changes will be sent again", second.notes), second.notes
    endings = [each["event_type"] for each in await session_of(client, second).log() if "run." in each["event_type"]]
    assert endings == ["run.started", "run.cancelled"]
    await watch()
    # The cancelled message has no answer, so the model gets both messages in one turn.
    cancelled = ["added: new/edited", "added: new/kept", "added: new/removed"]
    assert await listed(model, 2) == [*cancelled, "added: later", "added: new/edited", "added: new/kept"]


async def test_a_run_that_completes_as_the_watcher_stops_is_not_repeated(kernel, session, folder, monkeypatch):
    completed = asyncio.Event()

    async def print_slowly(run, **_):
        await run.result()
        completed.set()
        await asyncio.Event().wait()

    monkeypatch.setattr("agentkernel_cli.clients.watch.watcher.print_answer", print_slowly)
    async with connect_sdk(kernel.url, token="") as sdk:
        watcher = Watcher(sdk.session(session.id), Tracker(Tree(Folder(folder))), Timing(0, 1), "", folder)
        await watcher.load()
        fill(folder, {"a": ""})
        running = asyncio.create_task(watcher.run())
        await completed.wait()
        running.cancel()
        await asyncio.wait([running])
        state = State(sdk.session(session.id), folder)
        assert (len(await state.load()), state.outgoing) == (0, None)


@pytest.mark.single_node
async def test_changes_outlast_the_kernel_and_a_revoked_token_ends_watching(
    watch, folder, model, new_kernel, connect, agent
):
    kernel = await new_kernel(model=model)
    await (await connect(kernel)).call("agent.put", name=agent)
    token = (await agentkernel("token", "create", *kernel.where, "--tenant", "default")).stdout.strip()
    watcher = await watch("--token", token, url=kernel.url)
    await kernel.kill()
    fill(folder, {"a": ""})
    await kernel.start()
    assert await listed(model, 1) == ["added: a"]
    await agentkernel("token", "revoke", token, *kernel.where)
    assert (await watcher.ended(), "token" in watcher.notes.splitlines()[-1]) == (1, True)


async def test_a_refused_message_is_sent_again(kernel, session, folder, model, monkeypatch, capsys):
    monkeypatch.setattr("agentkernel_cli.clients.watch.watcher._RETRY_SECONDS", 0.05)
    await session.call("session.update", hooks={"input": session.id})
    async with connect_sdk(kernel.url, token="") as sdk:
        watcher = Watcher(sdk.session(session.id), Tracker(Tree(Folder(folder))), Timing(0, 1), "", folder)
        await watcher.load()
        fill(folder, {"a": ""})
        running = asyncio.create_task(watcher.run())
        await eventually(lambda: "will be sent again" in capsys.readouterr().err)
        sdk.hook(name=session.id)(lambda text: None)
        assert await listed(model, 1) == ["added: a"]
        running.cancel()
        await asyncio.wait([running])


async def test_what_cannot_be_watched_is_an_error_at_the_start(kernel, folder, agent):
    fill(folder, {"data/kernel.db": ""})
    for arguments, error in [
        ([folder, "--agent", "nobody"], "There is no agent 'nobody'"),
        ([folder / "absent", "--agent", agent], "absent is not a folder"),
        ([folder / "data", "--agent", agent], "watch another folder"),
        ([folder, "--agent", agent, "--max-runs-per-hour", "0"], "give 1 to 1000"),
    ]:
        done = await agentkernel("watch", *arguments, "--url", kernel.url)
        assert (done.returncode, error in done.stderr) == (1, True), done.stderr


async def test_a_deleted_session_ends_watching(watch, folder, model, client):
    watcher = await watch("--workspace", folder)
    await session_of(client, watcher).call("session.delete", permanent=True)
    fill(folder, {"a": ""})
    assert (await watcher.ended(), model.requests) == (1, [])
    assert "Another client has deleted the session" in watcher.notes


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
async def test_changes_made_while_no_watcher_runs_are_sent_at_the_next_start(watch, folder, model, ending, monkeypatch):
    # The watcher's own record is inside the folder, as when a home folder is watched.
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / ".state"))
    fill(folder, {"edited": "1", "gone": "1", "same": "1", "ignored": "1"})
    await (await watch()).stop(ending)
    fill(folder, {"edited": "2", "new\udcff": "", "same": "1", "ignored": "2", ".gitignore": "ignored"})
    (folder / "gone").unlink()
    await watch()
    assert await listed(model, 1) == ["added: .gitignore", "modified: edited", "deleted: gone", r"added: new\udcff"]
