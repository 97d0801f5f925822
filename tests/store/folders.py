"""Session folders to import, and ways to look into a data folder."""

import contextlib
import json
import sqlite3
import sys
from pathlib import Path

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually

EXAMPLE = Path(__file__).parents[2] / ".aicore.example"
TIME = "2026-05-18T08:30:00.123456789Z"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def patched(patch):
    """Returns a command line that runs the CLI after the Python statement `patch` has injected a fault."""
    prelude = "import os, pathlib; from agentkernel_server.store.sqlite.file_writer import SessionFileWriter as writer"
    prelude += "; from agentkernel_cli.main import main"
    return sys.executable, "-c", f"{prelude}; {patch}; main()"


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")


def edit_summary(folder, **fields):
    path = folder / "session.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields, indent=2))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def files_with(folder, text):
    found = []
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            if text in path.name or (path.is_file() and text.encode() in path.read_bytes()):
                found.append(path.name)
    return found


def sql(data_dir, statement, *values):
    with contextlib.closing(sqlite3.connect(data_dir / "kernel.db", isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def rust_folder(folder, session_id, provider=None, rules=None):
    """Writes a synthetic session folder in the format of the Rust server's `core-protocol` crate."""

    def message(number, role, *content):
        head = {"message_id": f"msg_{number}", "session_id": session_id, "run_id": "", "role": role, "kind": "normal"}
        return head | {"content": content, "token_estimate": 0, "created_at": TIME, "metadata": {}}

    tool = {"name": "get_time", "description": "The time.", "input_schema": {"type": "object"}}
    registration = {"tool_name": "get_time", "description": "The time.", "client_id": "web", "permissions": []}
    metadata = {"system_prompt": "Be brief.", "customer": "c-7"}
    metadata["tools"] = [{"tool": tool, "registration": registration | {"timeout_ms": 30000, "tags": ["clock"]}}]
    if provider:
        metadata["provider_config"] = {"tools_mode": "standard", "max_tokens": 4096, "temperature": 0.0} | provider
    summary = {"session_id": session_id, "session_type": "chat", "title": "时间", "active_context_id": ""}
    summary |= {"status": "active", "created_at": TIME, "updated_at": TIME, "metadata": metadata}
    folder.mkdir(parents=True)
    (folder / "session.json").write_text(json.dumps(summary, indent=2))
    calls = [{"type": "tool_use", "id": each, "name": "get_time", "input": None} for each in ("call_a", "call_b")]
    write_lines(
        folder / "messages.jsonl",
        [
            message(1, "user", {"type": "text", "text": "Forget this."}),
            message(2, "assistant", {"type": "text", "text": "Forgotten."}),
            message(3, "user", {"type": "text", "text": "现在几点？\u2028"}),
            message(4, "assistant", *calls),
            message(5, "user", {"type": "tool_result", "tool_use_id": "call_a", "content": "08:30"}),
            message(6, "tool", {"type": "tool_result", "tool_use_id": "call_b"}),
            message(7, "assistant", {"type": "text", "text": "八点半。", "reasoning_content": "Read the clock."}),
        ],
    )
    seed = {"seed_id": "seed_1", "session_id": session_id, "kind": "user_preference", "enabled": True, "priority": 1}
    write_lines(folder / "seeds.jsonl", [seed | {"content": "Likes tea."}])
    rules = rules or {"exclude_ranges": [["msg_1", "msg_2"]], "trim": {"mode": "none"}, "base_seed_ids": []}
    context = {"context_id": "ctx_1", "session_id": session_id, "mode": "full", "rules": rules, "created_at": TIME}
    (folder / "context_state.json").write_text(json.dumps(context, indent=2))
    return folder


async def fill(session, model):
    """Adds some of everything that session files hold. Returns the ids of the session's messages."""
    await session.call("system_prompt.set", system_prompt="Be brief.")
    await session.call("session.update", title="Trip", metadata={"user": 7}, toolsets=["context"], shared_tools=["a*"])
    await session.call("session.update", limits={"max_steps": 9})
    await session.call("context.configure", thresholds=[50, 90], pause_at=95, pause_timeout_ms=1234)
    await session.register("look", schema={"type": "object", "properties": {"q": {"type": "string"}}}, idempotent=True)
    await session.register("pay", approval="blocking", approval_when={"required": ["sum"]}, timeout_ms=5, tags=["t"])
    for turn in range(3):
        model.script(Reply("Let me look.", thinking="I should look.", calls=[Call("look", {"q": "x"})]), "Seen.")
        run_id = await session.begin(f"Turn {turn}: 你好\0\u2028\r\n", images=[PIXEL])
        await session.answer(f"result {turn}")
        await session.end_of(run_id)
    await session.call("context.seed.add", content="Likes tea.", kind="user_preference", priority=2)
    await session.call("context.seed.add", content="It rains.", position="end", enabled=False)
    return [message["message_id"] for message in await session.messages()]


async def delegate(session, model):
    """Spawns a child agent, waits for it to finish, and returns its session id."""
    await session.call("session.update", toolsets=["agents"])
    model.script(Reply(calls=[Call("agent_spawn", {"task": "Rest."})]), "Done.", "Done.")
    await session.send("Delegate.")
    [child] = (await session.client.call("session.list", parent_session_id=session.id))["sessions"]

    async def finished_runs():
        return (await session.client.call("run.list", child["session_id"]))["runs"]

    await eventually(finished_runs)
    return child["session_id"]


async def snapshot(session):
    """Returns all that a client can see of a session, and that an export and import must preserve."""
    preview = await session.call("context.preview", request=True)
    info = await session.call("session.info")
    tools = [tool["name"] for tool in (await session.call("tool.list"))["tools"]]
    return {
        "messages": await session.messages(),
        "events": await session.log(),
        "tools": [await session.call("tool.get", tool_name=name) for name in tools],
        "context": {name: preview[name] for name in ("active_context", "seeds", "settings", "messages", "request")},
        "info": {name: info[name] for name in ("session", "usage", "metadata")},
    }
