"""A support backend that keeps no state of its own, so any replica can serve any request. See README.md."""

import os
import sqlite3
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Annotated, Any

from fastapi import Cookie, Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from agentkernel_client import KernelError, Session, Tool, ToolCall, connect

DATABASE = os.environ.get("SUPPORT_DATABASE", "support.db")
SAMPLE_ORDERS = """
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, status TEXT);
    INSERT OR IGNORE INTO orders VALUES
        (1001, 'customer-1', 'kettle', 'shipped'),
        (1002, 'customer-1', 'teapot', 'being packed'),
        (1003, 'customer-2', 'bicycle', 'delivered');
"""
HTTP_STATUS = {"invalid_request": 400, "not_found": 404, "conflict": 409, "limit_exceeded": 413}
RECENT_QUESTIONS = 20

kernel = connect(wait=30)


def my_orders(call: ToolCall) -> list[dict[str, Any]]:
    """List the customer's orders, with the status of each."""
    call.progress("Looking up your orders")
    # The model neither sees nor sets the metadata, so no prompt can make this read another customer's rows.
    customer = call.run_metadata["customer"]
    with closing(sqlite3.connect(DATABASE, timeout=120)) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("SELECT id, item, status FROM orders WHERE customer = ?", [customer])
        return [dict(row) for row in rows]


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript(SAMPLE_ORDERS)
    async with kernel:
        # The tool only reads, so another replica may run a call again if this replica dies.
        await kernel.register(Tool.from_function(my_orders, idempotent=True))
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(KernelError)
async def explain(_: Request, error: KernelError) -> JSONResponse:
    return JSONResponse({"code": error.code}, HTTP_STATUS.get(error.code, 503))


async def signed_in(customer: Annotated[str, Cookie(pattern=r"^[a-z0-9-]{1,40}$")]) -> str:
    """A placeholder for real authentication: it trusts the cookie."""
    return customer


Customer = Annotated[str, Depends(signed_in)]


async def conversation(customer: Customer) -> Session:
    return kernel.session(f"support:{customer}")


Conversation = Annotated[Session, Depends(conversation)]


async def own_run(run_id: str, session: Conversation) -> str:
    if (await session.run_get(run_id=run_id))["session_id"] != session.id:
        raise HTTPException(404)
    return run_id


class Question(BaseModel):
    text: str = Field(min_length=1, max_length=4000)
    key: str = Field(min_length=1, max_length=100)
    """An idempotency key from the browser, so that posting again to any replica asks the question only once."""


@app.get("/")
async def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.post("/questions")
async def ask(question: Question, customer: Customer, session: Conversation) -> dict[str, str]:
    metadata = {"customer": customer}
    run = await session.stream(question.text, idempotency_key=question.key, metadata=metadata, if_busy="queue")
    return {"run_id": run.id}


@app.get("/questions")
async def recent_questions(session: Conversation) -> list[dict[str, str]]:
    """Oldest first. After a reload, the page reads the answer to each question again, finished or not."""
    # Tool results have the role `user` too.
    messages = (await session.messages(role="user", order="desc", limit=200))["messages"]
    questions = [message for message in messages if message["kind"] == "normal"][:RECENT_QUESTIONS]
    return [{"text": question["text"], "run_id": question["run_id"]} for question in reversed(questions)]


@app.get("/answers/{run_id}", response_class=EventSourceResponse)
async def answer(
    run_id: Annotated[str, Depends(own_run)], session: Conversation, last_event_id: Annotated[int, Header()] = 0
) -> AsyncIterable[ServerSentEvent]:
    """A browser that loses this stream opens it again with `Last-Event-ID`, perhaps on another replica."""
    try:
        async for event in session.follow(run_id):
            if event.seq <= last_event_id:
                continue
            if event.text or event.voided:
                change = {"remove": event.voided, "add": event.text}
                yield ServerSentEvent(id=str(event.seq), event="text", data=change)
            elif event.type == "tool.call.progress":
                yield ServerSentEvent(id=str(event.seq), event="status", data=event.payload["progress"])
    except KernelError as error:
        # An error without a run id is an outage. Send no end event, so that the browser reconnects.
        if error.run_id:
            yield ServerSentEvent(event="end", data={"error": error.code})
    else:
        yield ServerSentEvent(event="end", data={"error": None})
