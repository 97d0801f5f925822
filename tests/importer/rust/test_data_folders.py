import json
import shutil

import pytest

from tests.harness import agentkernel
from tests.store.folders import contents, edit_summary, patched, rust_folder, sql, write_lines

pytestmark = pytest.mark.single_node


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


@pytest.mark.parametrize("name", ["data", "chinese-ids"])
async def test_the_rust_servers_own_folders_are_imported_whole(rust_data, name, new_kernel, connect, tmp_path):
    expected = {}
    for folder in (rust_data / name / "sessions").iterdir():
        summary = json.loads((folder / "session.json").read_bytes())
        tools = sorted(each["tool"]["name"] for each in summary["metadata"].get("tools", ()))
        expected[summary["session_id"]] = {"messages": [], "seeds": [], "tools": tools}
        for kind, key in (("messages", "message_id"), ("seeds", "seed_id")):
            for record in read_lines(folder / f"{kind}.jsonl"):
                own = expected.setdefault(record["session_id"], {"messages": [], "seeds": [], "tools": []})
                own[kind].append(record[key])
    kernel = await new_kernel()

    done = await agentkernel("import", rust_data / name, "--data-dir", kernel.data_dir)

    assert done.returncode == 0, done.stderr
    assert sorted(sql(kernel.data_dir, "SELECT session_id FROM sessions")) == sorted((each,) for each in expected)
    client = await connect(kernel)
    for session_id, own in expected.items():
        session = client.session(session_id)
        # A call that was open has been given a result, as a last message.
        ids = [each["message_id"] for each in await session.messages()]
        assert ids[: len(own["messages"])] == own["messages"]
        assert len(ids) == len(own["messages"]) + (session_id == "pending")
        assert {each["seed_id"] for each in (await session.call("context.preview"))["seeds"]} == set(own["seeds"])
        assert [each["name"] for each in (await session.call("tool.list"))["tools"]] == own["tools"]


def shared_folder(folder, owner, *others):
    """`owner` wrote `session.json` last, and the first of `others` wrote `context_state.json`."""
    rust_folder(folder, owner, {"base_url": "http://127.0.0.1:1", "api_key": "owners-key", "model": "m"})
    ids = (*others, owner)
    messages = [
        {"message_id": f"msg_{number}", "session_id": each, "role": role, "created_at": f"2026-01-0{number}T00:00:00Z"}
        | {"content": [{"type": "text", "text": f"{each} {number}"}]}
        for number, role in ((1, "user"), (2, "assistant"), (3, "user"))
        for each in ids
    ]
    write_lines(folder / "messages.jsonl", messages)
    write_lines(folder / "seeds.jsonl", [{"seed_id": "s", "session_id": each, "content": each} for each in ids])
    event = {"event_type": "note", "timestamp": "2026-01-02T00:00:00Z", "event_seq": 1}
    write_lines(folder / "events.jsonl", [event | {"id": f"evt_{each}", "session_id": each} for each in ids])
    context = {"session_id": others[0], "rules": {"exclude_ranges": [["msg_1", "msg_2"]]}}
    (folder / "context_state.json").write_text(json.dumps(context))
    return folder


async def test_sessions_that_share_a_folder_are_imported_apart(new_kernel, connect, tmp_path):
    data = tmp_path / "k" / "data"
    # The kernel keeps the session `__` in the very folder that the three share.
    original = contents(shared_folder(data / "sessions/__", "王五", "赵六", "__"))

    kernel = await new_kernel(folder=data.parent)

    client = await connect(kernel)
    for name in ("王五", "赵六", "__"):
        session = client.session(name)
        assert [(each["text"], each["hidden"]) for each in await session.messages()] == [
            (f"{name} {number}", name == "赵六" and number < 3) for number in (1, 2, 3)
        ]
        assert [each["content"] for each in (await session.call("context.preview"))["seeds"]] == [name]
        assert [(each["id"], each["event_seq"]) for each in kernel.lines(name, "events.jsonl")] == [(f"evt_{name}", 1)]
        info = await session.call("session.info")
        settings = [info[each] for each in ("provider_override", "system_prompt_override", "tool_count", "metadata")]
        assert list(map(bool, settings)) == [name == "王五"] * 4
    brief = (await client.call("session.info", "赵六"))["session"]
    assert (brief["created_at"][:10], brief["updated_at"][:10]) == ("2026-01-01", "2026-01-03")
    assert contents(data / "imported/__") == original
    assert kernel.log.count("shared this folder") == 2


def exit_at_commit(number):
    count = "calls = iter(range(1, 9)); write = writer.after_commit"
    return f"{count}; writer.after_commit = lambda *args: os._exit(9) if next(calls) == {number} else write(*args)"


@pytest.mark.parametrize(
    "fault", ["pathlib.Path.rename = lambda *paths: (os.rename(*paths), os._exit(9))", *map(exit_at_commit, (1, 2))]
)
async def test_a_crash_between_the_sessions_of_a_folder_loses_none(new_kernel, connect, tmp_path, fault):
    data = tmp_path / "k" / "data"
    original = contents(shared_folder(data / "sessions/__", "__", "王五", "赵六"))
    with pytest.raises(AssertionError, match="did not start"):
        await new_kernel(folder=data.parent, command=patched(fault))

    kernel = await new_kernel(folder=data.parent)

    client = await connect(kernel)
    for name in ("__", "王五", "赵六"):
        assert [each["text"] for each in await client.session(name).messages()] == [f"{name} {n}" for n in (1, 2, 3)]
    assert [contents(folder) for folder in (data / "imported").iterdir()] == [original]
    assert sql(data, "SELECT * FROM chores") == []
    assert "left a folder out" not in kernel.log


async def test_a_session_that_exists_does_not_keep_out_the_others_of_its_folder(tmp_path):
    data = tmp_path / "data"
    await agentkernel("import", rust_folder(tmp_path / "first", "王五"), "--data-dir", data)

    done = await agentkernel("import", shared_folder(tmp_path / "__", "王五", "赵六"), "--data-dir", data)

    assert done.returncode == 1 and "'王五' exists already" in done.stderr
    assert sorted(sql(data, "SELECT session_id, message_count FROM sessions")) == [("王五", 7), ("赵六", 3)]


@pytest.mark.parametrize(("new_id", "expected"), [("赵六", [("王五", 7), ("赵六", 0)]), ("renamed", [("renamed", 7)])])
async def test_session_json_takes_another_ids_records_only_if_the_two_cannot_share_a_folder(tmp_path, new_id, expected):
    folder = rust_folder(tmp_path / "__", "王五")
    edit_summary(folder, session_id=new_id)
    assert (await agentkernel("import", folder, "--data-dir", tmp_path / "data")).returncode == 0
    assert sorted(sql(tmp_path / "data", "SELECT session_id, message_count FROM sessions")) == expected


async def test_a_loose_tool_is_imported_and_an_unusable_one_is_left_out_of_its_session(tmp_path):
    schemas = {"loose": {"properties": {"x": {"required": True}}}, "bad": {"$ref": "#/nowhere"}, "text": "object"}
    tools = [{"tool": {"name": name, "input_schema": schema}} for name, schema in schemas.items()]
    theirs = rust_folder(tmp_path / "in/theirs", "theirs")
    edit_summary(theirs, metadata={"tools": [*tools, None, {"tool": {}}]})
    ours = shutil.copytree(theirs, tmp_path / "in/ours")
    tools = [{"tool_name": name, "schema": schema} for name, schema in schemas.items()]
    edit_summary(ours, session_id="ours", format_version=1, metadata={}, tools=tools)

    done = await agentkernel("import", tmp_path / "in", "--data-dir", tmp_path / "data")

    assert (done.returncode, done.stderr.count("imported without this tool")) == (0, 6)
    assert "in metadata.tools.1, a schema of 'bad' is not usable" in done.stderr
    for name in ("theirs", "ours"):
        [tool] = json.loads((tmp_path / "data/sessions" / name / "session.json").read_bytes())["tools"]
        assert tool["schema"] == {"properties": {"x": {}}, "required": ["x"]}
        assert len(read_lines(tmp_path / "data/sessions" / name / "messages.jsonl")) == 7
