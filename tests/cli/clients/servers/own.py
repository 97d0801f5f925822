"""An MCP server for what the reference ones cannot show. With `http PORT` it prints the port that it got."""

import asyncio
import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("own", log_level="ERROR")


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def die(diary: str) -> str:
    with open(diary, "a") as file:
        file.write("ran\n")
    os._exit(1)


@server.tool()
async def wait(diary: str, context: Context) -> str:
    try:
        await context.report_progress(1)
        while not Path(diary).exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        Path(diary).write_text("cancelled")
        raise
    return "waited"


@server.tool()
async def swap(context: Context) -> str:
    server.add_tool(lambda: "new", name="added")
    server.remove_tool("swap")
    await context.notify_tools_changed()
    return "swapped"


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] == "http" and dict(scope["headers"]).get(b"authorization") != b"Bearer sesame":
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    return check


if sys.argv[1:2] == ["http"]:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded(server.streamable_http_app()), log_level="error")).run([listener])
else:
    print("A banner, which is no JSON.", flush=True)
    server.run()
