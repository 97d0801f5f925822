"""Who may use the hub, and who may read its file."""

import os
import shutil

import pytest

from agentkernel_cli.clients.a2a.hub.store import open_store
from agentkernel_cli.clients.tools.workspace.protected import Protected, opened
from agentkernel_client import KernelError, connect
from tests.cli.a2a.hubs import Hub, Operator, attachment, studio_agent, text_of
from tests.harness import agentkernel, eventually


async def test_origins_roles_and_tenants_hold(new_kernel, start, tmp_path, model):
    kernel = await new_kernel(model=model)
    hub = await start(Hub(tmp_path, kernel))
    anyone, own_origin = Operator(hub), hub.url.rstrip("/")
    for headers in [{"Host": "hub.example"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]:
        for method, path in [("GET", "api/state"), ("POST", "api/messages"), ("GET", "agents/")]:
            assert (await anyone.request(method, path, headers=headers)).status_code == 403
    assert (await anyone.request("GET", "api/state", headers={"Origin": own_origin})).status_code == 200
    page = await anyone.request("GET", "", headers={"Sec-Fetch-Site": "cross-site"})
    assert "require-trusted-types-for 'script'" in page.headers["Content-Security-Policy"]

    async def token(*arguments):
        return (await agentkernel("token", *arguments, "--data-dir", kernel.data_dir)).stdout.strip()

    async def is_refused(operator):
        return (await operator.request("GET", "api/state")).status_code == 401

    acme_token = await token("create", "--tenant", "acme")
    acme, bolt = Operator(hub, acme_token), Operator(hub, await token("create", "--tenant", "bolt"))
    observer = Operator(hub, await token("create", "--tenant", "acme", "--role", "observer"))
    await eventually(lambda: is_refused(anyone))
    async with connect(kernel.url, token=acme_token) as backend:
        await backend.agent_put(name="greeter")
        user = Operator(hub, (await backend.token_issue(session_id="chat", agent="greeter", account="ann"))["token"])
    assert (await user.refused("GET", "state")).startswith("403 An end user's token")

    async with studio_agent() as studio:
        agent = await acme.add(studio.url)
        await acme.call("POST", "definitions", {"name": "clerk"})
        model.script("For acme.")
        await acme.send("clerk studio", "Echo", files=[attachment("a.txt", "text/plain", b"Private")])
        assert text_of(await acme.answer("clerk")) == "For acme."
        entry = await acme.answer("studio")
        assert {token for _, token in studio.requests} == {None}

        bolt.conversation = observer.conversation = acme.conversation
        assert await observer.answer("studio") == entry
        assert [(await bolt.state())[key] for key in ("agents", "conversations", "conversation")] == [[], [], None]
        own = await bolt.add(studio.url, name="ours")
        for method, path, body, query in [
            ("POST", "messages", {"to": [agent["id"]], "text": "Hello"}, {}),
            ("POST", "messages", {"to": [own["id"]], "text": "Hello", "conversation": acme.conversation}, {}),
            ("POST", "messages", {"to": [own["id"]], "forward": [entry["id"]]}, {}),
            ("POST", f"entries/{entry['id']}/cancel", None, {}),
            ("DELETE", f"conversations/{acme.conversation}", None, {}),
            ("DELETE", "agents", None, {"agent": agent["id"]}),
        ]:
            assert (await bolt.refused(method, path, body, **query))[:3] in ("400", "404")
            assert (await observer.refused(method, path, body, **query)).startswith("403 This token can only read")
        assert (await bolt.refused("GET", f"entries/{entry['id']}/files/0")).startswith("404")
        assert "not in the hub's list" in await bolt.refused("GET", "card", agent=agent["id"])
        assert len(studio.messages) == 1

    await token("revoke", acme_token)
    await eventually(lambda: is_refused(acme))
    assert acme_token.encode() not in (hub.folder / "a2a-hub.db").read_bytes()


async def test_the_hub_listens_only_on_loopback(tmp_path):
    result = await agentkernel("a2a", "hub", "--addr", "0.0.0.0:0", "--data-dir", tmp_path)
    assert (result.returncode, "only on loopback" in result.stderr) == (1, True)


def test_the_file_is_private_has_one_hub_and_is_kept_from_the_workspace(tmp_path):
    folder = tmp_path / "state"
    with open_store(folder), pytest.raises(KernelError, match="Another hub is using"), open_store(folder):
        pass
    assert [path.stat().st_mode & 0o777 for path in (folder, folder / "a2a-hub.db")] == [0o700, 0o600]
    shutil.copy(folder / "a2a-hub.db", tmp_path / "copy")
    protected = Protected(tmp_path, None)
    for path in (folder, tmp_path / "copy"):
        with opened(os.fspath(path), None) as descriptor:
            assert "a hub's data" in protected.now().entry(path.name, descriptor)
    assert protected.new_file(tmp_path / "other/a2a-hub.db", b"") == "part of a hub's data"
