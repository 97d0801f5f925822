"""Serves a question-and-answer JSON Lines file as a benchmark for `agentkernel eval`. See docs/eval.md."""

import argparse
import ast
import itertools
import json
import operator
import re
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, DecimalException
from pathlib import Path
from typing import Any

try:
    import uvicorn
    from mcp.server import MCPServer
except ModuleNotFoundError as missing:
    sys.exit(f"This Python has no {missing.name}; use one with the extra `a2a` (see Extras in docs/operations.md).")

Json = dict[str, Any]

DEFAULT_TASKS = Path(__file__).with_name("benchmark_tasks.jsonl")
INSTRUCTIONS = "Work out the answer, then call the tool submit with the answer alone."
NO_SESSION = {"error": "There is no such session; give the session_id that came with the task."}
NUMBER = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d+|(?=\.\d))(\.\d+)?(e[-+]?\d{1,3})?")
MAX_EXPRESSION_LENGTH = 500
OPERATORS: dict[type, Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


@dataclass(frozen=True)
class Task:
    id: str
    question: str
    answers: list[str]
    """Any of these answers is correct."""
    context: Any


@dataclass
class Attempt:
    task: Task
    answer: str | None = None


class BadFile(Exception):
    pass


def read_tasks(path: Path, question_key: str = "question", answer_key: str = "answer") -> dict[str, Task]:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise BadFile(f"{path} cannot be read ({error.strerror}); check the path.") from None
    except UnicodeDecodeError as error:
        number = len((error.object[: error.start] + b".").splitlines())
        raise BadFile(f"{path}, line {number}: It is not UTF-8; save the file as that.") from None
    tasks: dict[str, Task] = {}
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        # Concatenated files can have a byte order mark in the middle.
        if line := line.lstrip("\ufeff").strip():
            try:
                task = task_of(line, str(len(tasks) + 1), question_key, answer_key)
                if tasks.setdefault(task.id, task) is not task:
                    raise ValueError(f"An earlier task has the id {task.id!r}; give each its own")
            except ValueError as error:
                raise BadFile(f"{path}, line {number}: {error}.") from None
    if not tasks:
        raise BadFile(f'{path} has no tasks; add lines such as {{"question": "What is 2 + 2?", "answer": 4}}.')
    return tasks


def task_of(line: str, position: str, question_key: str, answer_key: str) -> Task:
    try:
        row = json.loads(line, parse_constant=lambda _: None)  # Python and pandas write NaN for a missing value.
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not JSON ({error.msg}, column {error.colno}); write one object a line") from None
    if not isinstance(row, dict):
        raise ValueError("It is not a JSON object; write one object a line, with no list around them")
    fields = {key.strip().casefold(): value for key, value in row.items()}

    def texts(key: str, flag: str) -> list[str]:
        if key not in row and key.casefold() not in fields:
            raise ValueError(f"It has no {key!r}, only {list(row)}; add that, or name another key with {flag}")
        value = row.get(key, fields.get(key.casefold()))
        values = value if isinstance(value, list) and key == answer_key else [value]
        if not values or not all(isinstance(each, str | int | float) and str(each).strip() for each in values):
            raise ValueError(f"Its {key!r} is {json.dumps(value)[:60]}; give text or a number")
        return [str(each) for each in values]

    [question] = texts(question_key, "--question-key")
    # In GSM8K, the answer follows the reasoning, after ####.
    answers = [each.rpartition("####")[2].strip() for each in texts(answer_key, "--answer-key")]
    if not all(answers):
        raise ValueError(f"Its {answer_key!r} has nothing after ####; put the answer there")
    task_id = position if fields.get("id") in (None, "") else str(fields["id"])
    return Task(task_id, question, answers, fields.get("context") or {})


def comparable(answer: str) -> Decimal | str:
    text = " ".join(answer.casefold().split()).removesuffix(".")
    bare = text.lstrip("$€£ ")
    return Decimal(bare.replace(",", "")) if NUMBER.fullmatch(bare) else text


def calculate(expression: str) -> str:
    """Evaluates the parsed expression without `eval`. Decimals have a fixed precision, so large powers are fast."""

    def value_of(node: ast.expr) -> Decimal:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return Decimal(str(number))
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](value_of(left), value_of(right))
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](value_of(operand))
        raise SyntaxError

    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"The expression is over {MAX_EXPRESSION_LENGTH} characters long; work it out in parts.")
    try:
        value = value_of(ast.parse(expression.strip().replace("^", "**"), mode="eval").body).normalize()
        if not value.is_finite():
            raise DecimalException
    except (SyntaxError, ValueError):
        raise ValueError("That is not arithmetic; use only numbers, + - * / ** and brackets.") from None
    except DecimalException:
        raise ValueError("That has no value: it divides by zero, is too large, or is no real number.") from None
    return f"{value:f}" if abs(value.adjusted()) < 28 else str(value)


def benchmark(name: str, tasks: dict[str, Task], *, older: bool = False) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(name, log_level="WARNING")
    attempts: dict[str, Attempt] = {}
    task_cycle = itertools.cycle(tasks)

    async def list_tasks() -> Json:
        """List the ids of the tasks."""
        return {"benchmark": name, "tasks": list(tasks), "total": len(tasks)}

    async def create_session(task_id: str) -> Json:
        """Begin a task."""
        if (task := tasks.get(task_id)) is None:
            return {"error": f"There is no task {task_id!r}; see list_tasks."}
        session_id = f"s{secrets.token_hex(4)}"
        attempts[session_id] = Attempt(task)
        text = f"{task.question}\n\n{INSTRUCTIONS}"
        return {"session_id": session_id, "task_id": task.id, "task": text, "context": task.context}

    async def create_next_session() -> Json:
        """Begin the next task. After the last comes the first."""
        return await create_session(next(task_cycle))

    async def evaluate_session(session_id: str) -> Json:
        """Judge the submitted answer."""
        if (attempt := attempts.get(session_id)) is None:
            return NO_SESSION
        right = attempt.answer is not None and comparable(attempt.answer) in map(comparable, attempt.task.answers)
        return {"success": right, "score": float(right), "is_finished": attempt.answer is not None}

    async def delete_session(session_id: str) -> Json:
        """End a session."""
        return {"status": "deleted"} if attempts.pop(session_id, None) else NO_SESSION

    async def calculate_expression(session_id: str, expression: str) -> Json:
        """Work out arithmetic, such as (2 + 3) * 4."""
        if session_id not in attempts:
            return NO_SESSION
        try:
            return {"observation": calculate(expression)}
        except ValueError as error:
            return {"error": str(error)}

    async def submit(session_id: str, answer: str | int | float) -> Json:
        """Give the final answer. Only the first counts."""
        if (attempt := attempts.get(session_id)) is None:
            return NO_SESSION
        if attempt.answer is not None:
            return {"error": "An answer is in already, and the task is over."}
        attempt.answer = str(answer)
        return {"result": "The answer is in, and the task is over."}

    tools: dict[str, Callable[..., Any]] = (
        {"create_session": create_next_session, "close_session": delete_session}
        if older
        else {"list_tasks": list_tasks, "create_session": create_session, "delete_session": delete_session}
    )
    tools |= {"evaluate_session": evaluate_session, "calculate_expression": calculate_expression, "submit": submit}
    for tool_name, function in tools.items():
        server.add_tool(function, name=tool_name, structured_output=False)
    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=DEFAULT_TASKS, help="default: a few tasks of our own")
    parser.add_argument("--port", type=int, default=8000, help="on 127.0.0.1; 0 takes a free one")
    parser.add_argument("--older", action="store_true", help="the form with close_session and no list_tasks")
    parser.add_argument("--question-key", default="question")
    parser.add_argument("--answer-key", default="answer")
    given = parser.parse_args()
    try:
        tasks = read_tasks(given.file, given.question_key, given.answer_key)
        listener = socket.create_server(("127.0.0.1", given.port))
    except BadFile as error:
        sys.exit(str(error))
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on port {given.port} ({error}); choose another with --port.")
    app = benchmark(given.file.stem, tasks, older=given.older).streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=1))
    signal.signal(signal.SIGINT, server.handle_exit)  # Else Ctrl-C ends in a traceback.
    print(f"Serving {len(tasks)} tasks at http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    server.run([listener])


if __name__ == "__main__":
    main()
