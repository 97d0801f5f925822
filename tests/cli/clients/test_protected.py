import json
import os
import shutil
import sys

import pytest

from agentkernel_cli.clients.tools.workspace import protected
from agentkernel_cli.clients.tools.workspace.shell import Shell
from agentkernel_server.settings import DEFAULT_DATA_DIR, Settings
from agentkernel_server.store.sqlite.data_dir import try_to_lock
from agentkernel_server.store.sqlite.database import DATABASE_NAME
from tests.cli.clients.driving import write_servers
from tests.cli.clients.test_files import fill
from tests.harness.kernel import Kernel, agentkernel, eventually, killed_at_the_end

SETTINGS = 'api_key = "sk-classified"\n'
SERVERS = json.dumps({"mcpServers": {"a": {"command": "a", "env": {"KEY": "classified"}}}})
SKILL = "---\ndescription: Brewing.\n---\nBoil water."
NEEDS_APPROVAL = "only an approved shell command"


def data_folder(path):
    fill(path, {"kernel.db": "classified", "config.toml": SETTINGS, "sessions/private-id/messages.jsonl": "classified"})


async def assert_is_refused(agent, path):
    assert NEEDS_APPROVAL in await agent.fails("read", path=path)
    assert NEEDS_APPROVAL in await agent.fails("grep", path=path, pattern="class")
    assert NEEDS_APPROVAL in await agent.fails("write", path=path, content="changed")
    assert NEEDS_APPROVAL in await agent.fails("edit", path=path, old_text="classified", new_text="changed")
    assert "ask_approval" in await agent.fails("shell", command=f"cat {path}")


async def assert_no_search_finds_a_secret(agent):
    assert await agent.use("grep", pattern="classified") == "Nothing matches."
    assert (await agent.fails("shell", command="grep -rl classified")).startswith("[Exit code 1.]\n[Skipped")
    assert "private-id" not in await agent.use("glob", pattern="*")
    assert "private-id" not in (await agent.use("shell", command="ls -Ra")).split("[Skipped")[0]


async def test_a_real_kernels_data_and_its_copies_are_protected_though_made_after_the_start(
    agent, with_tools, folder, connect, model
):
    await with_tools(workspace=folder)
    async with killed_at_the_end() as kernels:
        flags = ("--base-url", model.url, "--model", "scripted", "--comm-log-dir", folder / "logs")
        kernels.append(other := Kernel(folder / "other", *flags))
        fill(other.data_dir, {"config.toml": SETTINGS})
        await other.start()
        await (await connect(other)).session("private-id").send("classified")
        for command in ("backup", "export"):
            assert (await agentkernel(command, folder / command, *other.where)).returncode == 0
        await eventually(lambda: "classified" in (folder / "logs/frames.jsonl").read_text())
        other.log_path = other.log_path.rename(folder.parent / "other.log")

        messages = "sessions/private-id/messages.jsonl"
        for path in (f"other/data/{messages}", "backup/config.toml", f"export/{messages}", "logs/frames.jsonl"):
            assert "classified" in (folder / path).read_text()
            await assert_is_refused(agent, path)
        await assert_no_search_finds_a_secret(agent)


async def test_a_data_folder_is_neither_listed_nor_reached_by_a_link(agent, with_tools, folder):
    data_folder(folder / "state")
    fill(folder, {".aicore/notes": "classified"})
    (folder / "link").symlink_to("state/sessions")
    await with_tools(workspace=folder)
    assert "kernel.db" not in "".join(await agent.seeds("world_state"))
    for path in (".aicore/notes", "link/private-id/messages.jsonl", "./state//kernel.db", "state/missing"):
        await assert_is_refused(agent, path)
    for path in (".aicore", "state", "state/sessions", "state/missing"):
        assert "is a kernel's data folder" in await agent.fails("glob", path=path, pattern="*")
        assert "is a kernel's data folder" in await agent.fails("shell", command=f"ls {path}")
        assert "is a kernel's data folder" in await agent.fails("shell", command=f"grep -r -A 1 class {path}")
    await assert_no_search_finds_a_secret(agent)


async def test_mcp_files_and_a_kernels_settings_are_protected_under_any_name(agent, with_tools, folder):
    files = {
        "other/servers.conf": SERVERS,
        "commented.json": f"// My servers\n/* {{ */ {SERVERS}",
        "unquoted.json": "{mcpServers: {a: {command: 'classified'}}}",
        "gemini.json": '{"servers": {"a": {"httpUrl": "http://127.0.0.1/classified"}}}',
        "half-edited.json": SERVERS[:-1],
        "vscode.json": '{"servers": {"a": {"url": "http://127.0.0.1/classified"}}}'.encode("utf-16"),
        "node/config.toml": 'database_url = "postgresql://u:classified@h/d"\nmisspelt = 1',
        "kernel.conf": '[profiles.main]\napi_key = "classified"',
    }
    fill(folder, files)
    await with_tools(workspace=folder, mcp=write_servers(folder / "mcp.json"))
    # Replaced as an editor does, by text that nothing but its path marks as the MCP file.
    fill(folder, {"draft": "classified"})
    (folder / "draft").replace(folder / "mcp.json")
    os.link(folder / "mcp.json", folder / "hard")
    for path in (*files, "mcp.json", "hard"):
        await assert_is_refused(agent, path)
    await assert_no_search_finds_a_secret(agent)


async def test_a_projects_own_files_with_similar_names_stay_usable(agent, with_tools, folder):
    await with_tools(workspace=folder)
    files = {
        "config.toml": 'base_url = "/"\ntitle = "Blog"\ntheme = "dark"',
        "rustfmt.toml": "max_width = 100",
        "blog/config.toml": 'base_url = "https://blog.example"\ntitle = "Blog"',
        "training/config.toml": 'model = "resnet"\nmax_epochs = 3\nlog_level = "debug"',
        "openapi.json": '{"servers": [{"url": "/"}]}',
        "README.md": f"Write this:\n{SERVERS}",
        "sessions/a/session.json": "{}",
    }
    for path, content in files.items():
        await agent.use("write", path=path, content=content)
        assert await agent.use("read", path=path) == await agent.use("shell", command=f"cat {path}") == content


async def test_a_protected_file_cannot_be_created(agent, with_tools, folder, monkeypatch):
    monkeypatch.setenv("AGENTKERNEL_DATA_DIR", str(folder / "later"))
    await with_tools(workspace=folder)
    files = {"kernel.db": "", "later/x": "", "node/config.toml": "no_auth = true", ".mcp.json": SERVERS}
    for path, content in files.items():
        assert NEEDS_APPROVAL in await agent.fails("write", path=path, content=content)
    assert os.listdir(folder) == []


@pytest.mark.parametrize("sandbox", [False, True])
async def test_recursive_commands_cover_the_rest_of_the_project_and_say_what_they_skip(
    agent, with_tools, folder, sandbox
):
    if sandbox and (not shutil.which("bwrap") or sys.platform != "linux"):
        pytest.skip("needs bubblewrap")
    data_folder(folder / "var/data")
    fill(folder, {"a.txt": "class A", "src/data/b.py": "class B", "var/-c": "class C"})
    (folder / "var/link").symlink_to("data")
    await with_tools(workspace=folder, sandbox=sandbox)
    note = "[Skipped, as reading it needs approval: {} is a kernel's data folder (it holds kernel.db).]"
    expected = {
        "grep -r class": "a.txt:class A\nsrc/data/b.py:class B\nvar/-c:class C\n" + note.format("var/data"),
        "grep -rn --include='*.py' class .": "./src/data/b.py:1:class B\n" + note.format("./var/data"),
        "grep -r class var": "var/-c:class C\n" + note.format("var/data"),
        "grep class -rh var/": "class C\n" + note.format("var/data"),
        "grep -r --exclude-dir=var class src var": "src/data/b.py:class B\n",
        "grep -rh --exclude-dir=data class var": "class C\n",
        "ls -R src var": "src:\ndata\n\nsrc/data:\nb.py\n\nvar:\n-c\ndata\nlink\n" + note.format("var/data"),
    }
    assert {command: await agent.use("shell", command=command) for command in expected} == expected
    assert "use the grep tool" in await agent.fails("shell", command="grep -r --exclude='.*' class .")
    assert "ask_approval" in await agent.fails("shell", command="cat var/data/config.toml")
    assert (await agent.session.call("approval.list"))["approvals"] == []

    result = await agent.approved("shell", command="grep -rh api_key", ask_approval=True)
    assert result["content"] == SETTINGS


@pytest.mark.parametrize("below", ["", "sessions"])
async def test_in_a_workspace_within_a_data_folder_only_approved_commands_work(agent, with_tools, folder, notes, below):
    data_folder(folder)
    await with_tools(workspace=folder / below)
    assert "a kernel's data folder" in notes[0]
    assert "private-id" not in "".join(await agent.seeds("world_state"))
    await assert_is_refused(agent, "private-id/messages.jsonl")
    assert NEEDS_APPROVAL in await agent.fails("glob", pattern="*")
    for command in ("ls", "grep -r class"):
        assert "a kernel's data folder" in await agent.fails("shell", command=command)
    assert "private-id" in (await agent.approved("shell", command="find ."))["content"]


async def test_output_is_withheld_if_a_data_folder_appears_while_the_command_runs(
    agent, with_tools, folder, monkeypatch
):
    await with_tools(workspace=folder)
    run = Shell._run

    async def lose_the_race(*arguments, **options):
        data_folder(folder / "new")
        return await run(*arguments, **options)

    monkeypatch.setattr(Shell, "_run", lose_the_race)
    for command in ("grep -r classified", "cat new/config.toml"):
        assert "withheld" in await agent.fails("shell", command=command)
        shutil.rmtree(folder / "new")


@pytest.mark.edits_history
async def test_a_skill_gives_no_way_into_what_is_protected(agent, with_tools, folder, notes):
    data_folder(folder / "state")
    fill(folder, {"SKILL.md": SKILL, "state/SKILL.md": SKILL})
    (folder / "linked").mkdir()
    (folder / "linked/SKILL.md").symlink_to("../state/SKILL.md")
    await with_tools(skills=folder, mcp=write_servers(folder / "mcp.json"))
    for file in ("state/config.toml", "mcp.json"):
        assert NEEDS_APPROVAL in await agent.fails("load_skill", name="work", file=file)
    for name in ("state", "linked"):
        assert "no skill named" in await agent.fails("load_skill", name=name, file="config.toml")
    assert sum("a kernel's data folder" in note for note in notes) == 2


def test_the_names_that_mark_a_kernels_files_are_the_kernels_own(tmp_path):
    lock = try_to_lock(tmp_path)
    assert set(protected.DATA_FILES) == {DATABASE_NAME, *os.listdir(tmp_path)}
    lock.release()
    assert str(DEFAULT_DATA_DIR) == protected.DEFAULT_DATA_DIR
    assert [name for name in Settings.model_fields if not protected.SETTING.fullmatch(name)] == []
    assert {name for name, field in Settings.model_fields.items() if not field.repr} <= set(protected.SECRET_SETTINGS)


async def test_dotenv_files_and_private_keys_are_protected_and_their_templates_are_not(agent, with_tools, folder):
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\nclassified\n"
    secret = {".env": "KEY=classified", "web/.env.local": "KEY=classified", "deploy": key}
    public = {".env.example": "KEY=", "site.pem": "-----BEGIN CERTIFICATE-----", "a.py": "print(1)"}
    fill(folder, secret | public)
    await with_tools(workspace=folder)
    for path in secret:
        await assert_is_refused(agent, path)
    await assert_no_search_finds_a_secret(agent)
    assert {path: await agent.use("read", path=path) for path in public} == public


async def test_an_env_file_is_protected_once_the_mcp_file_names_it(agent, with_tools, folder):
    def name(*paths):
        servers = {path[-1]: {"command": "x", "disabled": True, "envFile": path} for path in paths}
        write_servers(folder / "mcp.json", **servers)

    fill(folder, {"first": "KEY=classified", "second": "KEY=classified"})
    name("first")
    await with_tools(workspace=folder, mcp=folder / "mcp.json")
    await assert_is_refused(agent, "first")
    name("first", "${workspaceFolder}/second")
    await assert_is_refused(agent, "second")
