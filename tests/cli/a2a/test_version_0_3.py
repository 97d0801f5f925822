import asyncio
import json
import sys
from pathlib import Path

from tests.cli.a2a.agents import Gateway, asking
from tests.system.packaging.tools import run, uv

HERE = Path(__file__).parent


async def test_the_official_0_3_client_drives_every_method(start, tmp_path, served_kernel, backend, model, receiver):
    venv = tmp_path / "venv"
    await asyncio.to_thread(uv, "venv", "--no-project", "--python", sys.executable, venv)
    pins = HERE / "legacy_client.txt"
    await asyncio.to_thread(uv, "pip", "install", "--python", venv, "--no-deps", "--requirements", pins)
    gateway = await start(Gateway(tmp_path, served_kernel, f'allow_push = ["{receiver.url}"]'))
    model.script("Read it.", "Here is more.", asking("Which?"), "Thanks.", asking("Again?"))
    output = await asyncio.to_thread(run, venv / "bin/python", HERE / "legacy_client.py", gateway.url, receiver.url)
    assert json.loads(output) == {
        "version": "0.3",
        "send": ["completed", "Read it."],
        "get": ["completed", "Read it."],
        "stream": ["completed", "Here is more."],
        "question": ["input-required", "Which?"],
        "get push": "/dropped",
        "list push": ["kept"],
        "reply": ["completed", "Thanks."],
        "resubscribe": ["completed", "Thanks."],
        "cancel": ["canceled", ""],
        "cards": ["AgentKernel"] * 3,
    }
    assert model.requests[0].turns[0].text == 'Read\n\n{"n": 1}\n\na.txt holds:\nHi'
    while (post := await receiver.next()).body["status"]["state"] != "completed":
        assert post.body["status"]["state"] == "input-required"
    assert (post.path, post.body["kind"]) == ("/kept", "task")
