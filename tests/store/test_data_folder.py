import codecs
import json
import shutil

import pytest

from agentkernel_server.errors import SetupError
from agentkernel_server.settings import load_settings
from tests.harness import agentkernel
from tests.store.folders import EXAMPLE, contents, sql

ODD_IDS = [
    *("..", ".", "../../out", "/etc/x", "a/b", "a\\b", "a_b", "A_B", "a b", "a_b.", "a_b ", ".hidden"),
    *("con", "NUL.txt", "c:", "*?", "-rf", "é", "e\u0301", "会话", "😀" * 256, "x" * 256, "x" * 255),
    *("~", "imported", "session.json"),
]


async def test_odd_ids_get_safe_distinct_folders_and_can_be_imported_from_them(new_kernel, connect):
    kernel = await new_kernel()
    client = await connect(kernel)
    for session_id in ODD_IDS:
        await client.session(session_id).insert("user", f"in {session_id}")
    lookalike = kernel.folder("a/b").name
    await client.session(lookalike).insert("user", f"in {lookalike}")
    await kernel.stop()

    summaries = list(kernel.data_dir.parent.parent.rglob("messages.jsonl"))
    assert {path.parent.parent for path in summaries} == {kernel.data_dir / "sessions"}
    names = [path.parent.name for path in summaries]
    assert len({name.lower().rstrip(". ") for name in names}) == len(ODD_IDS) + 1
    assert all(name.isascii() and len(name) <= 200 and not set(name) & set('\\/:*?"<>| ') for name in names)

    (kernel.data_dir / "kernel.db").unlink()
    client = await connect(await kernel.start())
    for session_id in [*ODD_IDS, lookalike]:
        assert await client.session(session_id).transcript() == [("user", f"in {session_id}")]


async def test_a_long_list_of_tools_is_in_session_json_after_a_run_and_after_a_stop(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session("s")

    def listed():
        return len(json.loads((kernel.folder("s") / "session.json").read_bytes())["tools"])

    for number in range(40):
        await session.register(f"tool{number}")
        assert listed() >= min(number + 1, 32)
    await session.send("Hi")
    assert listed() == 40
    await session.call("tool.unregister", tool_name="tool0")
    await kernel.stop()
    assert listed() == 39


async def test_a_second_kernel_on_the_folder_is_refused(kernel, client):
    done = await agentkernel("serve", "--addr", "127.0.0.1:0", "--data-dir", kernel.data_dir)

    words = f"agentkernel: Another kernel is using {kernel.data_dir}; stop it, or give this one its own --data-dir.\n"
    assert (done.returncode, done.stderr) == (1, words)
    await client.session().insert("user", "The first goes on.")


async def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    await agentkernel("token", "create", "--data-dir", tmp_path)
    sql(tmp_path, "PRAGMA user_version = 999")
    before = (tmp_path / "kernel.db").read_bytes()

    for command in (["serve", "--addr", "127.0.0.1:0"], ["sessions", "list"]):
        done = await agentkernel(*command, "--data-dir", tmp_path)
        assert done.returncode == 1 and "has format 999" in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "kernel.db").read_bytes() == before


async def test_the_example_folder_is_served_as_it_is(new_kernel, connect, model, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "k/data")
    kernel = await new_kernel(folder=tmp_path / "k", model=model)
    session = (await connect(kernel)).session("demo")

    lines = [json.loads(line) for line in (EXAMPLE / "sessions/demo/messages.jsonl").read_bytes().splitlines()]
    assert [each["content"] for each in await session.messages()] == [each["content"] for each in lines]
    assert contents(kernel.folder("demo")) == contents(EXAMPLE / "sessions/demo")
    assert (await session.log())[-1]["event_type"] == "run.completed"
    await session.send("Thank you.")
    assert [turn.role for turn in model.requests[0].turns] == ["user", "assistant", "tool", "assistant", "user"]


def test_every_setting_shown_in_the_example_is_accepted(tmp_path):
    lines = (EXAMPLE / "config.toml").read_text().splitlines()
    (tmp_path / "config.toml").write_text("\n".join(line if line[:2] == "# " else line.lstrip("#") for line in lines))

    settings = load_settings({"data_dir": tmp_path}, {})

    assert (settings.profile, sorted(settings.profiles)) == ("main", ["local", "main"])


CONFIG = 'model = "é"\n\nsystem_prompt = """\nOne.\nTwo."""\n'


@pytest.mark.parametrize(
    "data",
    [codecs.BOM_UTF8 + CONFIG.encode(), CONFIG.replace("\n", "\r\n").encode(), CONFIG.encode("utf-16")],
    ids=["bom", "crlf", "utf-16"],
)
def test_a_config_file_loads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "config.toml").write_bytes(data)
    settings = load_settings({"data_dir": tmp_path}, {})
    assert (settings.model, settings.system_prompt) == ("é", "One.\nTwo.")


@pytest.mark.parametrize(
    "line", [b'api_key = "sk-cut', b"api_key = sk-bare\n", b'api_key = "\xe9"\n', b'model = "b"\n']
)
def test_a_bad_config_file_is_named_with_its_line(tmp_path, line):
    (tmp_path / "config.toml").write_bytes(b'model = "a"\n\n' + line)
    with pytest.raises(SetupError, match=r"config\.toml.*line 3") as refusal:
        load_settings({"data_dir": tmp_path}, {})
    assert "sk-" not in str(refusal.value)
