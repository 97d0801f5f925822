import asyncio
import json
import re
import signal
import subprocess
import sys

import pytest
from mcp import Client

from examples import benchmark_server
from examples.benchmark_server import BadFile, Task, benchmark, calculate, read_tasks

FIRST = '{"question": "Café\u2028or tea?", "answer": "Café"}'
SECOND = '{"question": "2 + 2?", "answer": "2 + 2 = 4\\n#### 4"}'
PLAIN = f"{FIRST}\n{SECOND}\n"


async def call(client, tool, **given):
    result = await client.call_tool(tool, given)
    assert not result.is_error
    return json.loads(result.content[0].text)


async def test_with_no_file_it_serves_its_own_tasks_until_ctrl_c(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    server = await asyncio.create_subprocess_exec(
        sys.executable, benchmark_server.__file__, "--port", "0", cwd=tmp_path, **pipes
    )
    try:
        url = re.fullmatch(r"Serving 5 tasks at (\S+)\n", (await server.stdout.readline()).decode())[1]
        async with Client(url) as client:
            listing = await call(client, "list_tasks")
            assert (listing["benchmark"], listing["total"]) == ("benchmark_tasks", 5)
            workings = ["14 * 24", "900 - 35 * 12", "3 * 12.5 + 4 * 7.25", "250 * 60 * 90", None]
            for task_id, working in zip(listing["tasks"], workings, strict=True):
                session = {"session_id": (await call(client, "create_session", task_id=task_id))["session_id"]}
                seen = working and await call(client, "calculate_expression", expression=working, **session)
                await call(client, "submit", answer=seen["observation"] if seen else "Monday", **session)
                assert "error" in await call(client, "submit", answer="A second guess", **session)
                verdict = await call(client, "evaluate_session", **session)
                assert verdict == {"success": True, "score": 1, "is_finished": True}
                assert await call(client, "delete_session", **session) == {"status": "deleted"}
                assert "error" in await call(client, "evaluate_session", **session)
            assert "error" in await call(client, "create_session", task_id="none")
    finally:
        server.send_signal(signal.SIGINT)
        _, complaints = await server.communicate()
    assert (server.returncode, complaints) == (0, b"")


async def test_the_older_form_lists_nothing_takes_no_task_id_and_closes():
    async with Client(benchmark("ours", {"1": Task("1", "?", ["4"], {})}, older=True)) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    assert set(tools) == {"create_session", "evaluate_session", "close_session", "calculate_expression", "submit"}
    assert tools["create_session"]["properties"] == {}


async def test_answers_are_compared_as_numbers_or_else_as_words():
    cases = [
        ("1,350", 1350, True),
        ("18", " $18.00 ", True),
        ("0.5", ".5", True),
        ("New York", "new  york.", True),
        ("15", "1,5", False),
        ("18", "-18", False),
        ("18", "17 or 18", False),
        ("12345678901234567891", 12345678901234567890, False),
    ]
    tasks = {str(number): Task(str(number), "?", [case[0]], {}) for number, case in enumerate(cases)}
    async with Client(benchmark("ours", tasks)) as client:
        for task_id, (_, answer, is_right) in zip(tasks, cases, strict=True):
            session = {"session_id": (await call(client, "create_session", task_id=task_id))["session_id"]}
            await call(client, "submit", answer=answer, **session)
            assert (await call(client, "evaluate_session", **session))["success"] == is_right, answer


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r").encode(),
        f"\n  {FIRST} \n\n\ufeff{SECOND}".encode(),
        PLAIN.replace('"question"', '"Question"').replace('"2 + 2 = 4\\n#### 4"', "4").encode(),
    ],
    ids=["plain", "utf-16", "windows", "old mac", "joined and untidy", "capitals and numbers"],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "tasks.jsonl").write_bytes(data)
    assert list(read_tasks(path).values()) == [
        Task("1", "Café\u2028or tea?", ["Café"], {}),
        Task("2", "2 + 2?", ["4"], {}),
    ]


def test_keys_may_have_other_names(tmp_path):
    (path := tmp_path / "tasks.jsonl").write_text(
        '{"id": 0, "problem": "1 - 1?", "target": [0, "zero"], "context": "Sums"}'
    )
    assert read_tasks(path, "problem", "target") == {"0": Task("0", "1 - 1?", ["0", "zero"], "Sums")}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"question": "?", "answer": 4},', "It is not JSON"),
        (b'[{"question": "?", "answer": 4}]', "It is not a JSON object"),
        (b'{"prompt": "?", "answer": 4}', "It has no 'question', only ['prompt', 'answer']"),
        (b'{"question": "?", "answer": NaN}', "Its 'answer' is null"),
        (b'{"question": " ", "answer": 4}', "Its 'question' is \" \""),
        (b'{"question": "?", "answer": "4 ####"}', "Its 'answer' has nothing after ####"),
        (b'{"question": "?", "answer": 4, "id": 1}', "An earlier task has the id '1'"),
        (b'{"question": "Caf\xe9?", "answer": 4}', "It is not UTF-8"),
    ],
)
def test_a_bad_line_is_named_with_its_file(tmp_path, line, complaint):
    (path := tmp_path / "tasks.jsonl").write_bytes(f"{FIRST}\r\n\r\n".encode() + line)
    with pytest.raises(BadFile, match=re.escape(f"{path}, line 3: {complaint}")):
        read_tasks(path)


@pytest.mark.parametrize(("name", "complaint"), [("empty", "has no tasks"), ("missing", "cannot be read")])
def test_a_file_with_nothing_to_serve_stops_the_start(tmp_path, monkeypatch, name, complaint):
    (tmp_path / "empty").write_text("\n")
    monkeypatch.setattr(sys, "argv", ["benchmark_server.py", str(tmp_path / name)])
    with pytest.raises(SystemExit, match=f"{name} {complaint}"):
        benchmark_server.main()


def test_the_calculator_does_decimal_arithmetic():
    sums = {"0.1 + 0.2": "0.3", " -(2 + 3) * 4": "-20", "10 ^ 2 * 3": "300", "7 / 2": "3.5", "10 ** 9999": "1E+9999"}
    assert {expression: calculate(expression) for expression in sums} == sums
    assert calculate("-" * 498 + "1") == "1"
    for expression in ("1 / 0", "9 ** 9 ** 9", "(-1) ** 0.5", "1e999"):
        with pytest.raises(ValueError, match="has no value"):
            calculate(expression)
    with pytest.raises(ValueError, match="over 500 characters"):
        calculate("1 + " * 200 + "1")


def test_the_calculator_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for expression in (
        "open('made', 'w')",
        "abs(-1)",
        "(1).real",
        "'a' * 3",
        "[1][0]",
        "True + 1",
        "1,000 + 1",
        "",
        "\0",
    ):
        with pytest.raises(ValueError, match="not arithmetic"):
            calculate(expression)
    assert list(tmp_path.iterdir()) == []
