"""Files in other encodings than UTF-8. The tools are called directly, with no kernel."""

import gzip
import random

import pytest

from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.clients.tools.workspace.files import Files
from agentkernel_cli.clients.tools.workspace.folder import Folder, ProtectedPath, Refusal
from agentkernel_cli.clients.tools.workspace.search import Search

CHINESE = "# 读取配置文件\nname = '你好，世界'\n"
JAPANESE = "# ユーザー一覧を表示\nname = '設定ファイル'\n"
FRENCH = "# Le café est très bon\nname = 'déjà prêt'\n"
SERVERS = '{"mcpServers": {"a": {"command": "表示", "env": {"KEY": "classified"}}}}'


@pytest.fixture
def files(folder):
    return Files(Folder(folder))


@pytest.mark.parametrize(
    "encoding, mark, text, added",
    [
        ("gbk", "", CHINESE, "用户"),
        ("shift_jis", "", JAPANESE, "名前"),
        ("cp1252", "", FRENCH, "prénom"),
        ("utf-8", "", "name = 1\n", "用户"),
        ("utf-8", "", "# charset=gbk\n" + CHINESE, "用户"),
        ("utf-8", "", "name\n├── a\n│   └── b ✓\n", "→"),
        *((encoding, "\ufeff", CHINESE, "用户") for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-be")),
    ],
)
def test_a_file_is_read_searched_and_edited_in_its_own_encoding(files, folder, encoding, mark, text, added):
    (folder / "a").write_bytes((mark + text).encode(encoding))
    assert files.read("a") == text
    files.edit("a", "name", added)
    assert (folder / "a").read_bytes() == (mark + text.replace("name", added)).encode(encoding)
    assert added in Search(Folder(folder)).grep(added)


def test_an_edit_does_not_match_half_of_a_character(files, folder):
    # In Shift-JIS, the second byte of 表 is a backslash.
    (folder / "a").write_text(JAPANESE, "shift_jis")
    with pytest.raises(Refusal, match="is not in"):
        files.edit("a", "\\", "/")


@pytest.mark.parametrize(
    "data, reason",
    [(FRENCH.encode("cp1252"), "has no '名'"), (JAPANESE.encode("cp932") + b"\xfb\xfc", "outside the edit")],
)
def test_an_edit_that_the_encoding_cannot_hold_changes_nothing(files, folder, data, reason):
    (folder / "a").write_bytes(data)
    with pytest.raises(Refusal, match=reason):
        files.edit("a", "name", "名前")
    assert (folder / "a").read_bytes() == data


@pytest.mark.parametrize(
    "data",
    [b"a\0b", bytes(100), gzip.compress(b"text" * 99, mtime=0), random.Random(1).randbytes(5000).replace(b"\0", b"")],
    ids=["one null", "nulls", "gzip", "random"],
)
def test_binary_data_is_refused(files, folder, data):
    (folder / "a").write_bytes(data)
    with pytest.raises(NotText):
        decode_text(data)
    with pytest.raises(Refusal, match="not text"):
        files.edit("a", "a", "b")


@pytest.mark.parametrize("text", [SERVERS, '# 表示\napi_key = "classified"\n'], ids=["mcp", "settings"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "gbk", "shift_jis"])
def test_a_protected_file_is_recognised_in_every_encoding(files, folder, text, encoding):
    (folder / "a").write_text(text, encoding)
    with pytest.raises(ProtectedPath):
        files.read("a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_protected_file_is_recognised_when_it_is_too_damaged_to_decode(files, folder, encoding):
    (folder / "a").write_bytes(SERVERS.encode(encoding) + random.Random(1).randbytes(5001))
    with pytest.raises(ProtectedPath):
        files.read("a")
