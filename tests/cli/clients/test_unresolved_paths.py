import errno
import os

import pytest

from agentkernel_client import KernelError


def link_at_the_end_of_a_long_path(folder, target):
    """Returns a relative path that the system accepts, but not with the folder's path before it."""
    names = ["d" * 200] * 20
    current = os.open(folder, os.O_RDONLY)
    for name in names:
        os.mkdir(name, dir_fd=current)
        parent, current = current, os.open(name, os.O_RDONLY, dir_fd=current)
        os.close(parent)
    os.symlink(target, "l" * 70, dir_fd=current)
    os.close(current)
    return "/".join([*names, "l" * 70])


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/key").write_text("classified")
    return tmp_path / "outside"


async def test_a_link_at_the_end_of_an_overlong_path_is_not_followed(agent, with_tools, folder, outside):
    path = link_at_the_end_of_a_long_path(folder, outside)
    await with_tools(workspace=folder)
    for command in (f"cat {path}/key", f"ls {path}", f"ls {path}/", f"grep -r class {path}", f"head -n 1 {path}/key"):
        assert "ask_approval" in await agent.fails("shell", command=command)
    assert await agent.fails("shell", command="grep -r classified") == "[Exit code 1.]"
    assert "cannot be resolved" in await agent.fails("read", path=f"{path}/key")
    assert "cannot be resolved" in await agent.fails("write", path=f"{path}/new", content="x")
    assert "cannot be resolved" in await agent.fails("glob", path=path, pattern="*")
    assert "cannot be resolved" in await agent.fails("grep", path=path, pattern="class")
    assert os.listdir(outside) == ["key"]


async def test_every_tool_refuses_a_loop_or_an_endless_chain_of_links(agent, with_tools, folder, outside):
    (folder / "loop").symlink_to("loop")
    (folder / "out").symlink_to(outside)
    for number in range(1100):
        (folder / f"chain{number}").symlink_to(f"chain{number + 1}")
    await with_tools(workspace=folder)
    for path in ("loop", "loop/../out", "missing/../loop/../out/key", "chain0", "n" * 300):
        assert "cannot be resolved" in await agent.fails("read", path=path)
        assert "cannot be resolved" in await agent.fails("write", path=path, content="x")
        assert "cannot be resolved" in await agent.fails("glob", path=path, pattern="*")
    for path in ("loop", "loop/x", "chain0", "n" * 300):
        assert "ask_approval" in await agent.fails("shell", command=f"cat {path}")
    assert "at most 4096" in await agent.fails("read", path="a/" * 5000)
    with pytest.raises(KernelError, match="cannot be resolved"):
        await with_tools(workspace=folder / "loop/../out")


async def test_a_folder_that_cannot_be_checked_is_not_read(agent, with_tools, folder, monkeypatch):
    (folder / "locked").mkdir()
    (folder / "locked/key").write_text("classified")
    await with_tools(workspace=folder)
    real_open = os.open

    # File modes would not stop root, which runs the tests in CI.
    def open_all_but_locked(path, *arguments, **options):
        if path == "locked":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_all_but_locked)
        assert "Permission denied" in await agent.fails("shell", command="cat locked/key")
        assert "locked cannot be checked" in await agent.fails("shell", command="grep -r classified")


async def test_a_pattern_or_an_options_number_is_not_taken_for_a_path(agent, with_tools, folder):
    long = "x" * 300
    (folder / "a.txt").write_text(f"{long}\n.aicore\nend\n")
    (folder / ".aicore").mkdir()
    await with_tools(workspace=folder)
    assert await agent.use("shell", command=f"grep -c {long} a.txt; echo {long}") == f"1\n{long}\n"
    assert await agent.use("shell", command="grep -A 1 .aicore a.txt | tail -n +2") == "end\n"
    assert "not followed by a number" in await agent.fails("shell", command="grep -m -r x a.txt")
