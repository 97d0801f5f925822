import pytest

from tests.cli.clients.driving import npm_server, write_servers
from tests.harness.kernel import eventually
from tests.system.real_model.conftest import llama_cpp  # noqa: F401

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]


@pytest.fixture
async def session(client, llama_cpp):  # noqa: F811
    session = client.session()
    await session.call("provider.update", **llama_cpp.provider("openai"))
    yield session
    await session.call("session.close")


async def keep_only(session, *names):
    """Each tool's description costs the model seconds."""
    for tool in (await session.call("tool.list"))["tools"]:
        if tool["name"] not in names:
            await session.call("tool.unregister", tool_name=tool["name"])


async def until_it_ends_or(session, *others):
    """A slow machine may take minutes over the tools' descriptions."""
    wanted = {"run.completed", "run.failed", *others}
    return await eventually(lambda: next((e for e in session.events() if e["event_type"] in wanted), None), 500)


async def test_the_model_reads_a_file_through_mcp(session, with_tools, folder, tmp_path):
    (folder / "code.txt").write_text("The door code is 7391.")
    await with_tools(mcp=write_servers(tmp_path / "mcp.json", files=npm_server("mcp-server-filesystem", folder)))
    await keep_only(session, "files__read_text_file", "files__list_directory")
    run_id = await session.begin("Read the file code.txt and tell me the door code.", limits={"max_steps": 3})
    await until_it_ends_or(session)
    assert "7391" in (await session.end_of(run_id))["content"], await session.transcript()


async def test_the_models_command_waits_for_approval(session, with_tools, folder):
    await with_tools(workspace=folder)
    await keep_only(session, "shell")
    run_id = await session.begin("Run this shell command: mkdir reports", limits={"max_steps": 3})
    approval = (await until_it_ends_or(session, "approval.updated"))["payload"]
    assert (approval.get("tool_name"), approval.get("status")) == ("shell", "committed"), await session.transcript()
    # A real model's command is approved only if it is the harmless one that was asked for.
    assert approval["input"]["command"] in ("mkdir reports", "mkdir -p reports")
    assert not (folder / "reports").exists()
    await session.client.call("approval.decide", approval_id=approval["approval_id"], approve=True)
    await until_it_ends_or(session)
    assert (await session.end_of(run_id))["status"] == "completed"
    assert (folder / "reports").is_dir()
