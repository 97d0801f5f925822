import os

import pytest

from agentkernel_cli.clients.tools.workspace.folder import Folder
from agentkernel_server.testing import Call, Reply
from tests.cli.clients.driving import Agent, write_servers

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def outside(tmp_path):
    # Its name begins with the workspace's.
    fill(tmp_path, {"work-secrets/key.txt": "classified"})
    return tmp_path / "work-secrets"


async def test_the_command_serves_six_tools_to_all_sessions_and_tells_them_the_folder(
    new_kernel, connect, model, start, folder
):
    kernel = await new_kernel(model=model)
    fill(folder, {"a.txt": "one", "skills/tea/SKILL.md": "---\ndescription: Brewing.\n---\nBoil water."})
    process = await start("workspace", folder, "--skills", folder / "skills", "--url", kernel.url)
    agent = Agent((await connect(kernel)).session(), model)
    assert await agent.tools() == {"read", "write", "edit", "glob", "grep", "shell", "load_skill"}
    assert await agent.use("read", path="a.txt") == "one"
    assert all(words.encode() in model.requests[0].raw for words in (str(folder), "a.txt", "- tea: Brewing."))
    assert await process.stop() == 0


async def test_the_session_is_seeded_with_the_path_and_two_levels_of_at_most_100_files(
    agent, with_tools, folder, model
):
    fill(folder, {"src/a.py": "", "src/deep/b.py": "", ".git/HEAD": "", ".gitignore": "*.log", "x.log": "", "z": ""})
    await agent.session.call("context.seed.add", kind="world_state", content="The application's own.")
    await with_tools(workspace=folder)
    await agent.session.send("Hello")
    own, seed = await agent.seeds("world_state")
    assert str(folder) in seed and seed in model.requests[0].system
    assert seed.splitlines()[1:] == [".gitignore", "src/", "src/a.py", "src/deep/", "z"]

    fill(folder, {f"many/{number}": "" for number in range(150)})
    await with_tools(workspace=folder)
    kept, seed = await agent.seeds("world_state")
    *names, more = seed.splitlines()[1:]
    assert (kept, len(names), names[-1], more) == (own, 100, "z", "[There are more; glob lists them.]")


async def test_files_are_written_edited_and_read(agent, with_tools, folder):
    await with_tools(workspace=folder)
    await agent.use("write", path="new/my 文件.txt", content="a\nb\na\n")
    assert "2 times" in await agent.fails("edit", path="new/my 文件.txt", old_text="a", new_text="c")
    assert "is not in" in await agent.fails("edit", path="new/my 文件.txt", old_text="z", new_text="c")
    await agent.use("edit", path="new/my 文件.txt", old_text="a", new_text="é", replace_all=True)
    assert await agent.use("read", path=str(folder / "new/my 文件.txt")) == "é\nb\né\n"
    page = await agent.use("read", path="new/my 文件.txt", offset=2, limit=1)
    assert page == "b\n[Lines 2 to 2 of 3; go on with offset 3.]"
    assert os.listdir(folder / "new") == ["my 文件.txt"]


async def test_edits_made_at_once_all_count_and_keep_the_rest_of_the_file(agent, with_tools, folder, model):
    fill(folder, {"run.sh": b"caf\xe9\r\n" + b"".join(b"old%d\r\n" % number for number in range(8))})
    (folder / "run.sh").chmod(0o750)
    await with_tools(workspace=folder)
    edits = [{"path": "run.sh", "old_text": f"old{number}\n", "new_text": f"new{number}\n"} for number in range(8)]
    model.script(Reply(calls=[Call("edit", each) for each in edits]))
    await agent.session.send("Edit")
    assert (folder / "run.sh").read_bytes() == b"caf\xe9\r\n" + b"".join(b"new%d\r\n" % number for number in range(8))
    assert (folder / "run.sh").stat().st_mode & 0o777 == 0o750


async def test_what_is_not_plain_text_is_read_as_it_can_be_or_refused(agent, with_tools, folder):
    fill(folder, {"a.png": PNG, "wide": "hé".encode("utf-16"), "binary": b"a\0b", "long": "x" * 99_999, "d/e": ""})
    os.mkfifo(folder / "pipe")
    await with_tools(workspace=folder)
    assert len((await agent.outcome(await agent.begin("read", path="a.png")))["images"]) == 1
    assert await agent.use("read", path="wide") == "hé"
    assert await agent.use("read", path="long") == "x" * 30_000 + "\n[The rest of this line is left out.]\n"
    for path, words in {"binary": "not text", "pipe": "ordinary", "d": "folder", "no": "No such", "\0": "null"}.items():
        assert words in await agent.fails("read", path=path)


async def test_glob_and_grep_skip_what_git_ignores_and_are_capped(agent, with_tools, folder):
    fill(
        folder, {".gitignore": "build/\n*.tmp", "src/.gitignore": "!keep.tmp", "build/c.js": "Needle", "b": b"\0Needle"}
    )
    fill(folder, {"a.js": "x\r\nNeedle\r\n", "src/b.ts": "needle", "src/keep.tmp": "", "src/x.tmp": ""})
    fill(folder, {"big": "hay\n" * 20_000, "slow": "a" * 60 + "!"})
    await with_tools(workspace=folder)
    assert await agent.use("glob", pattern="*.{js,ts,tmp}") == "a.js\nsrc/b.ts\nsrc/keep.tmp\n"
    assert await agent.use("glob", pattern="src/**/*.ts") == "src/b.ts\n"
    assert await agent.use("grep", pattern="Needle$") == "a.js:2:Needle\n"
    assert await agent.use("grep", pattern="NEEDLE", glob="*.ts", ignore_case=True) == "src/b.ts:1:needle\n"
    assert await agent.use("grep", pattern="Needle", path="build") == "build/c.js:1:Needle\n"
    assert "not a regular expression" in await agent.fails("grep", pattern="(")
    many = await agent.use("grep", pattern="hay")
    assert len(many) < 30_100 and many.endswith("narrow the search.]")
    assert "too long" in await agent.use("grep", pattern="^(a|aa)+$", path="slow")


async def test_no_file_tool_leaves_the_folder(agent, with_tools, folder, outside):
    fill(folder, {"real.txt": "mine"})
    links = {
        "file": outside / "key.txt",
        "dir": outside,
        "dangling": outside / "new",
        "inner": "real.txt",
        "loop": "loop",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    await with_tools(workspace=folder)
    for path in ("../work-secrets/key.txt", str(outside / "key.txt"), "file", "dir/key.txt", "dangling", "dir/a/b"):
        assert "outside" in await agent.fails("read", path=path)
        assert "outside" in await agent.fails("write", path=path, content="changed")
        assert "outside" in await agent.fails("edit", path=path, old_text="classified", new_text="changed")
        assert "outside" in await agent.fails("grep", path=path, pattern="c")
        assert "outside" in await agent.fails("glob", path=path, pattern="*")
    await agent.fails("read", path="loop/../file")
    for pattern in ("../*/*", "dir/*", "**/key.txt", f"{outside}/*"):
        assert await agent.use("glob", pattern=pattern) == "No file fits."
    assert await agent.use("grep", pattern="classified") == "Nothing matches."
    assert await agent.use("read", path="inner") == "mine"
    os.link(outside / "key.txt", folder / "hard")
    await agent.use("write", path="hard", content="changed")
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"key.txt": "classified"}


@pytest.mark.parametrize("swapped", ["sub", "sub/key.txt"])
@pytest.mark.parametrize(
    "tool, given", [("read", {}), ("write", {"content": "x"}), ("edit", {"old_text": "i", "new_text": "x"})]
)
async def test_a_link_swapped_in_after_the_check_is_not_followed(
    agent, with_tools, folder, outside, monkeypatch, swapped, tool, given
):
    fill(folder, {"sub/key.txt": "mine"})
    await with_tools(workspace=folder)
    locate = Folder.locate

    def locate_and_lose_the_race(self, path):
        parts = locate(self, path)
        (folder / swapped).rename(folder / "moved")
        (folder / swapped).symlink_to(outside / swapped.removeprefix("sub").lstrip("/"))
        return parts

    monkeypatch.setattr(Folder, "locate", locate_and_lose_the_race)
    assert "classified" not in await agent.fails(tool, path="sub/key.txt", **given)
    assert (folder / swapped).is_symlink()
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"key.txt": "classified"}


async def test_files_that_start_programs_cannot_be_written_unasked(agent, with_tools, folder):
    await with_tools(workspace=folder, mcp=write_servers(folder / "mcp.json"))
    for path in ("mcp.json", ".git/hooks/pre-commit", "sub/.GIT/config", ".aicore/config.toml"):
        assert "approved shell command" in await agent.fails("write", path=path, content="{}")
    assert os.listdir(folder) == ["mcp.json"]
