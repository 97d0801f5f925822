"""The SDKs work with an end user's token, whose responses and events lack many fields."""

import json

from agentkernel_client import connect
from agentkernel_server.testing import Call, Failure, Reply
from tests.harness import node

SCRIPT = [Failure(500), Reply("Looking. ", calls=[Call("context_status")]), "Found", "Bye"]
PROGRAM = """
import { connect } from "agentkernel-client";
const kernel = await connect(process.env.URL, { token: process.env.TOKEN });
const session = kernel.session(`${process.env.PREFIX}s`, { agent: process.env.PREFIX });
const run = session.stream("Hi");
for await (const event of run);
console.log(JSON.stringify([run.text, (await run.result()).content, (await session.send("Thanks")).content]));
await kernel.close();
"""


async def test_python(kernel, issue, model, prefix):
    model.script(*SCRIPT)
    async with connect(kernel.url, token=await issue()) as client:
        session = client.session(f"{prefix}s", agent=prefix)
        run = session.stream("Hi")
        async for _ in run:
            pass
        answers = [run.text, (await run.result()).content, (await session.send("Thanks")).content]
    assert answers == ["Looking. Found", "Found", "Bye"]


async def test_javascript(kernel, issue, model, prefix):
    model.script(*SCRIPT)
    done = await node.run(
        node.node(), "--input-type=module", "-e", PROGRAM, URL=kernel.url, TOKEN=await issue(), PREFIX=prefix
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["Looking. Found", "Found", "Bye"]
