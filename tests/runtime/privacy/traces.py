"""A hook that masks a marker, and a search for that marker everywhere."""

import asyncio
import contextlib
import json

from tests.harness import agentkernel
from tests.harness.services import query
from tests.store.folders import files_with

MARK = "4111-MARK-1111"
ALL_POINTS = dict.fromkeys(("input", "tool_result", "output"), "mask")


async def next_request(server):
    return (await server.event("hook.request"))["payload"]


async def answer(server, request, action="allow", **fields):
    return await server.call("hook.result", hook_id=request["hook_id"], action=action, **fields)


@contextlib.asynccontextmanager
async def masking(server, name="mask"):
    """Serves a hook that masks `MARK` and blocks "forbidden". Yields the requests that it gets."""
    requests = []

    async def serve():
        while True:
            requests.append(request := await next_request(server))
            if "forbidden" in request["text"]:
                await answer(server, request, "block", reason="Not here")
            else:
                await answer(server, request, "replace", text=request["text"].replace(MARK, "[card]"))

    await server.call("hook.register", name=name)
    task = asyncio.create_task(serve())
    try:
        yield requests
    finally:
        task.cancel()


async def stored_traces(kernel, tmp_path, mark=MARK):
    """Returns the files and tables that hold the mark: the database, its WAL, session files, logs and an export."""
    export = tmp_path / f"export{len(list(tmp_path.glob('export*')))}"
    assert (await agentkernel("export", export, *kernel.where)).returncode == 0
    found = {*files_with(tmp_path, mark), *files_with(tmp_path, mark.casefold())}
    if url := kernel.database_url:
        for (table,) in query(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            if mark.casefold() in repr(query(url, f"SELECT * FROM {table}")).casefold():
                found.add(table)
    return sorted(found)


def was_sent(model, *clients):
    return any(MARK.encode() in each.raw for each in model.requests) or any(
        MARK in json.dumps(client.frames) for client in clients
    )
