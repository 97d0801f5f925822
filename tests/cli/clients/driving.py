"""Making the scripted model call tools, and the servers that it calls."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness.node import node

_SERVERS = Path(__file__).with_name("servers")


class Agent:
    def __init__(self, session, model):
        self.session = session
        self.model = model

    async def begin(self, tool, /, **given):
        self.model.script(Reply(calls=[Call(tool, given)]))
        return await self.session.begin("Go on.")

    async def outcome(self, run_id):
        """The result block of the run's last call."""
        assert (await self.session.end_of(run_id))["status"] == "completed"
        _answer, results = await self.session.messages(order="desc", limit=2)
        return results["content"][-1]

    async def use(self, tool, /, **given):
        result = await self.outcome(await self.begin(tool, **given))
        assert not result["is_error"], result
        return result["content"]

    async def fails(self, tool, /, **given):
        result = await self.outcome(await self.begin(tool, **given))
        assert result["is_error"], result
        return result["content"]

    async def decide(self, approve):
        approval = (await self.session.event("approval.updated", status="committed"))["payload"]
        await self.session.client.call("approval.decide", approval_id=approval["approval_id"], approve=approve)
        return approval

    async def approved(self, tool, /, **given):
        run_id = await self.begin(tool, **given)
        await self.decide(True)
        return await self.outcome(run_id)

    async def tools(self):
        return {tool["name"] for tool in (await self.session.call("tool.list"))["tools"]}

    async def has(self, name):
        return name in await self.tools()

    async def seeds(self, kind):
        return [
            seed["content"] for seed in (await self.session.call("context.preview"))["seeds"] if seed["kind"] == kind
        ]


@dataclass
class Process:
    child: asyncio.subprocess.Process
    log: Path

    @property
    def notes(self):
        return self.log.read_text()

    async def stop(self):
        if self.child.returncode is None:
            self.child.terminate()
        await self.child.communicate()
        return self.child.returncode


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def node_server(script, *arguments):
    if not (_SERVERS / "node_modules").exists():
        pytest.skip("needs the MCP servers: run `npm ci --ignore-scripts` in tests/cli/clients/servers")
    return {"command": node(), "args": [str(_SERVERS / script), *map(str, arguments)]}


def npm_server(name, *arguments):
    return node_server(f"node_modules/.bin/{name}", *arguments)


def own_server(*arguments):
    return {"command": sys.executable, "args": [str(_SERVERS / "own.py"), *arguments]}


def raw_server(folder, tools, *arguments):
    """A tool is given by its name, or by its whole definition."""
    listed = [{"name": tool, "inputSchema": {"type": "object"}} if isinstance(tool, str) else tool for tool in tools]
    (folder / "tools.json").write_text(json.dumps(listed))
    return {"command": sys.executable, "args": [str(_SERVERS / "raw.py"), str(folder / "tools.json"), *arguments]}


def write_servers(path, **servers):
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps({"mcpServers": servers}))
    return draft.replace(path)
