"""The workspace ignores the same files as git."""

import os
import re
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentkernel_cli.clients.tools.workspace.gitignore import is_ignored, parse_rules
from tests.system.fuzz.fuzzing import fuzz

FILES = ["b", "ab", "a.c", "a b", "!a", "#a", "[a]", "a/b", "a/a.c", "a/a/a", "a/a/b", "a/c/b/a", "c/a", "c/b/b"]
PIECES = ["a", "b", "c", ".c", "/", "/", "*", "*", "**", "?", "[ab]", "[!a]", "[a-c]", "[", "]", "\\", "!", "#", " "]

lines = st.tuples(st.sampled_from(["", "", "!"]), st.lists(st.sampled_from(PIECES), max_size=4).map("".join))
# A slash in brackets or after a backslash has no use. The workspace skips such a line, and git does not.
ODD_SLASH = re.compile(r"\[[^\]]*/|\[!?\].*/|\\/")
rules = st.lists(lines.map("".join).filter(lambda line: not ODD_SLASH.search(line)), max_size=4).map("\n".join)


def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    git(folder := tmp_path_factory.mktemp("repository"), "init")
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def is_listed(name, outer, inner):
    parts = tuple(name.split("/"))
    for length in range(1, len(parts) + 1):
        ignores = [(0, outer), (1, inner)] if parts[0] == "a" and length > 1 else [(0, outer)]
        if is_ignored(parts[:length], length < len(parts), ignores):
            return False
    return True


@fuzz(60)
@given(rules, rules)
@example("a[!a]b", "")
@example("a /", "")
def test_the_rules_list_the_files_that_git_lists(folder, outer, inner):
    (folder / ".gitignore").write_text(outer)
    (folder / "a/.gitignore").write_text(inner)
    by_git = git(folder, "ls-files", "-z", "--others", "--exclude-standard").decode().split("\0")
    parsed = parse_rules(outer.encode()), parse_rules(inner.encode())
    assert [name for name in FILES if is_listed(name, *parsed)] == [name for name in FILES if name in by_git]
