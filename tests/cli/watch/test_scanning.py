import os
import subprocess

import pytest

from agentkernel_cli.clients.tools.workspace.folder import Folder
from agentkernel_cli.clients.tools.workspace.shell import Shell
from agentkernel_cli.clients.watch import events
from agentkernel_cli.clients.watch.changes import Batch
from agentkernel_cli.clients.watch.tracker import Tracker
from agentkernel_cli.clients.watch.tree import Tree
from tests.cli.watch.files import fill


def git(folder, *arguments):
    isolated = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, env=isolated, check=True, capture_output=True).stdout


async def pending(tracker):
    await tracker.refresh()
    return tracker.take().files


@pytest.mark.parametrize("watched", ["main", "main/src", "linked/src"])
def test_a_scan_finds_what_git_does_not_ignore(tmp_path, watched):
    git(tmp_path, "init", "main")
    git(tmp_path / "main", "commit", "--allow-empty", "-m", "Start")
    git(tmp_path / "main", "worktree", "add", "../linked")
    fill(tmp_path, {".gitignore": "*", "main/.git/info/exclude": "*.mine\n"})
    names = ["a.py", "a.log", "keep.log", "a.mine", "top", "build/a", "logs/a", "logs/keep"]
    names += ["out/a", "out/keep", "cache", "#x", "a.tmp"]
    files = {folder + name: "" for folder in ("", "src/", "src/deep/") for name in [*names, "a\nb/c.log", "\udcff"]}
    files[".gitignore"] = "\ufeff*.log\r\n!\r\n[z-a]\r\n/top\r\nbuild/\r\ncache/\r\nout/\r\n!out/keep\r\n\\#x  \r\n"
    files["src/.gitignore"] = "!keep.log\n!build/\nlogs/**\n!logs/keep\n/*.tmp\n"
    files["src/deep/.gitignore"] = "*\n!*/\n!a.py\n"
    fill(tmp_path / watched.partition("/")[0], files)
    listed = git(tmp_path / watched, "ls-files", "-z", "--others", "--exclude-standard")
    assert set(Tree(Folder(tmp_path / watched)).scan().files) == set(os.fsdecode(listed).split("\0")[:-1])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_gitignore_from_windows_applies(tmp_path, encoding):
    fill(tmp_path, {"a.py": "", "a.log": "", "résumé.txt": ""})
    (tmp_path / ".gitignore").write_text("# Généré par l'éditeur\n*.log\nrésumé.txt\n", encoding, newline="\r\n")
    assert set(Tree(Folder(tmp_path)).scan().files) == {".gitignore", "a.py"}


async def test_protected_files_and_unchanged_content_are_no_change(tmp_path):
    fill(tmp_path, {"same": "x", "old.json": '{"mcpServers": {}}'})
    tracker = Tracker(Tree(Folder(tmp_path)))
    fill(tmp_path, {"same": "x", ".git/HEAD": "", ".aicore/log": "", "data/kernel.db": "", "data/log": "", "a": ""})
    (tmp_path / "old.json").unlink()
    (tmp_path / "loop").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    assert await pending(tracker) == {"a": "added", "loop": "added"}


async def test_edited_rules_apply_at_once_and_delete_nothing(tmp_path):
    fill(tmp_path, {".gitignore": "a", "a": "", "b/c": ""})
    tracker = Tracker(Tree(Folder(tmp_path)))
    tracker.restore(Batch({"a": "modified"}))
    assert await pending(tracker) == {}
    fill(tmp_path, {".gitignore": "b", "b/c": "changed"})
    assert await pending(tracker) == {".gitignore": "modified", "a": "added"}


async def test_only_what_a_file_tool_wrote_is_the_agents_own(tmp_path):
    fill(tmp_path, {"src/.gitignore": "hidden", "src/hidden": "", "src/before": ""})
    tracker = Tracker(Tree(Folder(tmp_path / "src")))
    workspace = Folder(tmp_path, observer=tracker)
    fill(tmp_path, {"src/before": "person"})
    for path in ("outside", "src/before", "src/new/own", "src/hidden", "src/.gitignore", "src/after"):
        workspace.write(path, b"agent")
    workspace.write("src/large", bytes(2 << 20))
    fill(tmp_path, {"src/after": "Agent"})
    with tracker.writing(tmp_path / "src/overtaken", b"agent"):
        fill(tmp_path, {"src/overtaken": "person"})
    assert await pending(tracker) == {"after": "modified", "before": "modified", "overtaken": "added"}


async def test_only_what_changes_during_a_command_is_the_agents_own(tmp_path):
    tracker = Tracker(Tree(Folder(tmp_path)))
    fill(tmp_path, {"before": ""})
    async with tracker.running_command():
        async with tracker.running_command():
            fill(tmp_path, {"own": ""})
        fill(tmp_path, {"before": "agent", "after": "agent"})
    fill(tmp_path, {"after": "person"})
    assert await pending(tracker) == {"after": "modified", "before": "added"}


async def test_a_change_during_a_read_only_command_is_a_persons(tmp_path):
    class SavedMeanwhile(Shell):
        async def _run(self, *arguments, **options):
            fill(tmp_path, {"saved": ""})
            return await super()._run(*arguments, **options)

    tracker = Tracker(Tree(Folder(tmp_path)))
    result = await SavedMeanwhile(Folder(tmp_path, observer=tracker), None, sandbox=False).shell("ls", None)
    assert (result.content, await pending(tracker)) == ("saved\n", {"saved": "added"})


async def test_without_file_events_it_warns_once_and_keeps_scanning(tmp_path, monkeypatch, capsys):
    def no_watches(*_, **__):
        raise OSError("OS file watch limit reached.")

    def scanned():
        seen.append(tracker.take().files)
        if len(seen) == 3:
            raise EOFError
        fill(tmp_path, {str(len(seen)): ""})

    monkeypatch.setattr(events, "awatch", no_watches)
    monkeypatch.setattr(events, "_POLL_SECONDS", 0)
    tracker, seen = Tracker(Tree(Folder(tmp_path))), []
    with pytest.raises(EOFError):
        await events.scan_on_events(tracker, scanned)
    assert seen == [{}, {"1": "added"}, {"2": "added"}]
    assert capsys.readouterr().err.count("max_user_watches") == 1


async def test_the_result_of_an_approved_command_names_what_changed_meanwhile(tmp_path):
    class SavedMeanwhile(Shell):
        async def _is_approved(self, call):
            return True

        async def _run(self, *arguments, **options):
            fill(tmp_path, {"src/saved": "person"})
            return await super()._run(*arguments, **options)

    fill(tmp_path, {"src/old": ""})
    tracker = Tracker(Tree(Folder(tmp_path / "src")))
    shell = SavedMeanwhile(Folder(tmp_path, observer=tracker), None, sandbox=False)
    assert (await shell.shell("rm src/old && echo Done", None)).content == (
        "Done\n[These files changed while the command ran, through the command or through the user: src/old, src/saved]"
    )
    assert ((await shell.shell("true", None)).content, await pending(tracker)) == ("[No output.]", {})
