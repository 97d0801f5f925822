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
FRENCH = "# Le café est très bon, même en été\nname = 'déjà prêt'\n"
# The library takes this text for ISO 8859-15, which has another code for €.
LIKE_LATIN_9 = (
    "Le fichier n'a pas pu être créé. Vérifiez que le répertoire existe déjà et réessayez à la fin de l'opération.\n"
) * 8 + "\nname\n"
SERVERS = '{"mcpServers": {"a": {"command": "表示", "env": {"KEY": "classified"}}}}'


@pytest.fixture
def files(folder):
    return Files(Folder(folder))


@pytest.mark.parametrize(
    "encoding, mark, text, added",
    [
        ("gbk", "", CHINESE, "用户"),
        ("shift_jis", "", JAPANESE, "名前"),
        ("iso2022_jp", "", JAPANESE, "名前"),
        ("cp1252", "", FRENCH, "prénom"),
        ("cp1252", "", "„Größe“ für ½ Maß, äöüß\nname\n", "éüñ€"),
        ("cp1252", "", "L’œuf coûte « très » cher à Noël…\nname\n", "éüñ€"),
        ("cp1252", "", "¿Qué tal? ¡1.º año, señor García Pérez!\nname\n", "éüñ€"),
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


@pytest.mark.parametrize(
    "text, encoding",
    [
        ("x = 1\n" * 500 + FRENCH, "cp1252"),
        (LIKE_LATIN_9, "cp1252"),
        ("# -*- coding: cp1252 -*-\nname\n", "cp1252"),
        ("# coding: iso-8859-15\n# café\nname\n", "iso-8859-15"),
        ('<?xml version="1.0" encoding="windows-1252"?>\n<a>name</a>', "cp1252"),
        ('<!doctype html>\n<meta charset="windows-1252">name', "cp1252"),
        ('@charset "iso-8859-15";\n/* name */', "iso-8859-15"),
        ('<?xml version="1.0"?>\n<a>name</a>', "utf-8"),
        ('<?xml version="1.0" encoding="UTF-8"?>\n<a>name</a>', "utf-8"),
        ("page = '<meta charset=\"windows-1252\">'\nname", "utf-8"),
    ],
    ids=lambda value: value[:30],
)
def test_an_edit_keeps_an_encoding_that_few_or_no_bytes_show(files, folder, text, encoding):
    (folder / "a").write_bytes(text.encode(encoding))
    files.edit("a", "name", "crème à 5 €")
    assert (folder / "a").read_bytes() == text.replace("name", "crème à 5 €").encode(encoding)


@pytest.mark.parametrize(
    "data, added",
    [
        ("café über\n".encode() + b"stray \xe9\n", "é"),
        ("café\n".encode() * 20 + b"it\x92s\n", "é"),
        ("Prix : 5 € pour le café très bon\n".encode("iso8859-15"), "€"),
        ("Les œufs coûtent très cher à Noël.\n".encode("iso8859-15") * 30, "€"),
        ("©®\n".encode("cp1252"), "é"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy\n".encode("cp1250"), "ñ"),
        ("Šťastný Ťuk, příliš žluťoučký\n".encode("cp1250"), "ñ"),
        ("Le café est très bon, déjà prêt à être bu.\n".encode("mac-roman"), "ü"),
        ("echo Größe der Datei für Müller ändern, schön\n".encode("cp850"), "é"),
        ("Привет, Мир! Тест\n".encode("koi8-r"), "é"),
        ("A fájl nem található\n".encode("cp1250"), "è"),
        ("Počet\n".encode("cp1250"), "à"),
        ("Kávé\n".encode("cp1250"), "ñ"),
        ("Pasirinkite kalbą\n".encode("cp1257"), "ñ"),
        (("x = 2\n" * 500 + "# José\n").encode("cp1252"), "è"),
    ],
    ids=range(15),
)
def test_a_guessed_encoding_takes_ascii_and_refuses_a_character_that_might_be_wrong(files, folder, data, added):
    (folder / "a").write_bytes(data + b"x=1\n")
    with pytest.raises(Refusal, match=f"only be guessed, so '{added}'.*iconv"):
        files.edit("a", "x=1", f"x={added}")
    files.edit("a", "x=1", "x=\\~")
    assert (folder / "a").read_bytes() == data + b"x=\\~\n"


def test_a_guessed_encoding_takes_a_character_that_the_file_has(files, folder):
    (folder / "a").write_bytes("5 € le café\nx=1\n".encode("iso8859-15"))
    files.edit("a", "x=1", "x=é")
    assert (folder / "a").read_bytes() == "5 € le café\nx=é\n".encode("iso8859-15")


def test_matches_that_overlap_are_ambiguous(files, folder):
    (folder / "a").write_bytes(b"}\n}\n}\n")
    with pytest.raises(Refusal, match="overlap"):
        files.edit("a", "}\n}", "x")
    assert (folder / "a").read_bytes() == b"}\n}\n}\n"


def test_a_declared_encoding_refuses_what_it_cannot_hold_until_the_declaration_changes(files, folder):
    (folder / "a").write_bytes(b"# coding: latin-1\nname\n")
    with pytest.raises(Refusal, match="has no '€'"):
        files.edit("a", "name", "5 €")
    files.edit("a", "latin-1\nname", "utf-8\n5 €")
    assert (folder / "a").read_bytes() == "# coding: utf-8\n5 €\n".encode()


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


@pytest.mark.parametrize(
    "before, old, new, after",
    [
        ("a\r\nb\r\nc\nd\r\n", "a\nb\n", "x\ny\nz\n", "x\r\ny\r\nz\r\nc\nd\r\n"),
        ("a\r\nb\nc\r\nd\r\n", "a\nb\nc\nd", "new\na\nb\nC\nd", "new\r\na\r\nb\nC\r\nd\r\n"),
        ("a\r\nb\nc\r\n", "a\r\nb\r\nc", "A\r\nb\r\nc", "A\r\nb\nc\r\n"),
        ("a\r\nb\r\nc\n", "a", "a\nx", "a\r\nx\r\nb\r\nc\n"),
        ("a\nb\r\nc\n", "\nc", "\nC", "a\nb\r\nC\n"),
        ("a\r\nb\r\nc\n", "\nb", "", "a\r\nc\n"),
        ("a\nb\n", "a\n", "a\r\nx\r\n", "a\nx\nb\n"),
        ("a", "a", "a\r\nb\r\n", "a\r\nb\r\n"),
        ("a\rb\rc\r", "a\nb", "a\nx\nb", "a\rx\rb\rc\r"),
        ("a\rb\nc\n", "b\nc", "\\1\nc", "a\r\\1\nc\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_edit_matches_any_line_ending_and_keeps_each_one(files, folder, encoding, before, old, new, after):
    (folder / "a").write_bytes(before.encode(encoding))
    files.edit("a", old, new)
    assert (folder / "a").read_bytes() == after.encode(encoding)


def test_text_that_is_there_twice_with_different_line_endings_is_ambiguous(files, folder):
    (folder / "a").write_bytes(b"a\r\nb a\nb")
    with pytest.raises(Refusal, match="2 times"):
        files.edit("a", "a\nb", "x\ny")
    files.edit("a", "a\nb", "x\ny", replace_all=True)
    assert (folder / "a").read_bytes() == b"x\r\ny x\ny"


def test_an_edit_of_line_endings_alone_is_refused_and_not_reported_as_done(files, folder):
    (folder / "a").write_bytes(b"a\r\nb\r\n")
    with pytest.raises(Refusal, match="line endings"):
        files.edit("a", "\r\n", "\n", replace_all=True)


@pytest.mark.parametrize("encoding, mark", [("cp1252", ""), ("utf-8", "\ufeff"), ("utf-16-be", "\ufeff")])
def test_a_write_keeps_the_encoding_and_the_line_endings_of_the_file_that_it_replaces(files, folder, encoding, mark):
    (folder / "a").write_bytes(f"{mark}# Le café est très bon, même en été, déjà prêt\r\nodd\nend\r\n".encode(encoding))
    files.write("a", f"{mark}# Le café est très bon, même en été, déjà prêt\nprêt à 5 €\nodd\nend\n")
    expected = f"{mark}# Le café est très bon, même en été, déjà prêt\r\nprêt à 5 €\r\nodd\nend\r\n"
    assert (folder / "a").read_bytes() == expected.encode(encoding)


def test_a_write_changes_the_encoding_only_when_asked(files, folder):
    data = FRENCH.replace("\n", "\r\n").encode("cp1252")
    (folder / "a").write_bytes(data)
    with pytest.raises(Refusal, match=r"has no '→'.*exact_utf8"):
        files.write("a", "a → b\n")
    assert (folder / "a").read_bytes() == data
    files.write("a", "a → b\n", exact_utf8=True)
    assert (folder / "a").read_bytes() == "a → b\n".encode()
