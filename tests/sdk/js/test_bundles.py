"""Bundles the SDK with esbuild, and runs each bundle against a kernel, in a folder that has no packages."""

import json
from pathlib import Path

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness.node import ROOT, node, run

SOURCES = Path(__file__).parent / "bundled"
TOKEN = "a-token-for-the-tests-of-bundles"
SEEN = {"refusal": "unauthorized", "status": "completed", "text": "Done."}
# Later versions of Node then lack a WebSocket, as Node 20 does.
LIKE_NODE_20 = "--no-experimental-websocket"
LIKE_WRANGLER = "--platform=browser --conditions=workerd,worker,browser"
WORKERD_CONFIG = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [
  (name = "main", worker = (
    modules = [(name = "worker.mjs", esModule = embed "worker.mjs")],
    compatibilityDate = "{date}",
    compatibilityFlags = {flags},
    bindings = [(name = "URL", text = "{url}"), (name = "TOKEN", text = "{token}")],
  )),
  (name = "internet", network = (allow = ["127.0.0.1/32"])),
]);
"""


@pytest.fixture
async def url(new_kernel, model):
    node()
    kernel = await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": TOKEN})
    model.script(Reply(calls=[Call("next", {"id": 1790123456789012345})]), "Done.")
    return kernel.url


async def bundle(source: str, target: Path, options: str) -> None:
    esbuild = ROOT / "node_modules/.bin/esbuild"
    output = f"--outdir={target.parent}", f"--out-extension:.js={target.suffix}"
    done = await run(esbuild, SOURCES / source, "--bundle", "--log-level=warning", *output, *options.split())
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "options", "flag"),
    [
        ("program.mjs", "--platform=node --format=esm", LIKE_NODE_20),
        ("program.mjs", "--platform=node --format=esm --minify --splitting", LIKE_NODE_20),
        ("program.cjs", "--platform=node --format=cjs", LIKE_NODE_20),
        ("program.cjs", "--platform=browser --format=iife", "--experimental-websocket"),
    ],
)
async def test_a_bundle_runs_on_node(url, model, tmp_path, name, options, flag):
    await bundle("program.mjs", tmp_path / name, options)

    done = await run(node(), flag, name, url, TOKEN, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == SEEN
    assert model.requests[-1].turns[-1].text == '{"id":1790123456789012346}'


async def test_a_bundle_for_another_platform_says_how_to_build_it_for_node_20(tmp_path):
    node()
    await bundle("program.mjs", tmp_path / "program.mjs", "--platform=neutral")

    done = await run(node(), LIKE_NODE_20, "program.mjs", "ws://127.0.0.1:1", TOKEN, cwd=tmp_path)

    assert "--platform=node" in done.stderr


@pytest.mark.parametrize(
    ("options", "date", "flags"),
    [
        (LIKE_WRANGLER, "2024-09-23", []),
        (LIKE_WRANGLER, "2025-10-01", ["nodejs_compat"]),
        ("--platform=node", "2025-10-01", ["nodejs_compat"]),
    ],
)
async def test_a_bundle_runs_on_workerd(url, model, tmp_path, options, date, flags):
    await bundle("worker.mjs", tmp_path / "worker.mjs", f"--format=esm {options}")
    config = WORKERD_CONFIG.format(date=date, flags=json.dumps(flags), url=url, token=TOKEN)
    (tmp_path / "config.capnp").write_text(config)

    done = await run(ROOT / "node_modules/.bin/workerd", "test", "config.capnp", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == SEEN
    assert model.requests[-1].turns[-1].text == '{"id":1790123456789012346}'
