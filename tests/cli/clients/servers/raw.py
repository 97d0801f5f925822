"""An MCP server with no library, which can therefore say what a library would refuse to.

Its arguments are a JSON file with its tools, and optionally `2026` for that revision. A tool returns its argument
`result` as the whole result. Without that argument, it returns the JSON of its arguments. BAD_BYTE is sent as a
byte that is not UTF-8.
"""

import json
import sys
from pathlib import Path

IS_MODERN = sys.argv[2:] == ["2026"]
CACHING = {"ttlMs": 0, "cacheScope": "private"} if IS_MODERN else {}


def result_of(method, params):
    match method:
        case "server/discover" if IS_MODERN:
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}} | CACHING
        case "initialize":
            about = {"name": "raw", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            return {"tools": json.loads(Path(sys.argv[1]).read_text())} | CACHING
        case "tools/call":
            given = params.get("arguments") or {}
            return given.get("result", {"content": [{"type": "text", "text": json.dumps(given)}]})


for request in map(json.loads, sys.stdin):
    if "id" in request:
        if (result := result_of(request["method"], request.get("params"))) is None:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        else:
            answer = {"result": result | ({"resultType": "complete"} if IS_MODERN else {})}
        line = json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer)
        sys.stdout.buffer.write(line.encode().replace(b"BAD_BYTE", b"\xe9") + b"\n")
        sys.stdout.flush()
