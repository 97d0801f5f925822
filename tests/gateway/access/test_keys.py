"""Provider keys: who may use them, where they go, and how they are stored."""

import contextlib
import json
import sqlite3
from urllib.parse import quote

from agentkernel_server.testing import Call, Failure, FakeModel, Raw, Reply
from tests.gateway.access.guard import files_with, only_sentence
from tests.harness import agentkernel
from tests.providers.sessions import configured_kernel

KEY = "operators/key+0123456789"
OWN_KEY = "a-sessions-key-0123456789"
TOKEN = {"AGENTKERNEL_TOKEN": "the-operators-own-token"}
SECRET = {"AGENTKERNEL_SECRET_KEY": "a long secret, made for this test"}


def profile(name, model, rest=""):
    return f'[profiles.{name}]\nbase_url = "{model.url}"\nmodel = "{name}"\napi_key = "key-of-{name}"\n{rest}\n'


async def test_only_an_admin_of_default_is_free_to_choose_a_provider(new_kernel, join, model, tmp_path):
    async with FakeModel() as allowed, FakeModel() as unlisted:
        config = profile("granted", model, 'tenants = ["acme", "default"]') + profile("reserved", model)
        flags = ("--api-key", KEY, "--allow-base-url", allowed.url)
        env = TOKEN | {"OPENAI_API_KEY": "key-of-openai", "OPENAI_BASE_URL": unlisted.url}
        kernel = await configured_kernel(new_kernel, tmp_path / "k", config, *flags, model=model, env=env)
        forbidden = [
            {"profile": "reserved"},
            {"profile": "openai"},
            {"fallbacks": ["reserved"]},
            {"base_url": unlisted.url},
            {"base_url": model.url},
            {"base_url": allowed.url.replace("http", "https")},
            {"extra_body": {"n": 2}},
        ]
        operator = await join(kernel)
        for update in forbidden:
            await operator.session().call("provider.update", **update)

        for tenant, role in [("acme", "client"), ("acme", "admin"), ("default", "client")]:
            session = (await join(kernel, tenant, role)).session()
            for update in forbidden:
                assert (await session.refused("provider.update", **update))["code"] == "forbidden", update
            assert (await session.refused("provider.models", profile="reserved"))["code"] == "forbidden"
            assert [each["name"] for each in (await session.call("provider.models"))["profiles"]] == ["granted"]

            for update, server, authorization in [
                ({}, model, f"Bearer {KEY}"),
                ({"profile": "granted"}, model, "Bearer key-of-granted"),
                ({"base_url": allowed.url}, allowed, None),
                ({"api_key": OWN_KEY}, allowed, f"Bearer {OWN_KEY}"),
                ({"reset": True}, model, f"Bearer {KEY}"),
            ]:
                await session.call("provider.update", **update)
                await session.send(f"Hello from {session.id}")
                assert server.requests.pop().headers.get("authorization") == authorization
        assert unlisted.requests == []

    outsider = (await join(kernel, "other")).session()
    assert (await outsider.refused("provider.update", profile="granted"))["code"] == "forbidden"
    await operator.call("provider.update", "chosen", profile="reserved")
    client = await join(kernel, "default", "client")
    assert (await client.refused("session.fork", source_session_id="chosen", new_session_id="b"))["code"] == "forbidden"

    await (await join(kernel, "acme")).call("provider.update", "s", profile="granted")
    (kernel.data_dir / "config.toml").write_text(profile("granted", model))
    await kernel.crash_and_restart()
    failure = await (await join(kernel, "acme")).refused("session.send", "s", message="Hello")
    assert (failure["code"], "no longer allowed" in failure["error"]) == ("forbidden", True)


async def test_no_secret_of_a_profile_reaches_a_client_a_file_or_the_log(new_kernel, join, model, tmp_path):
    secrets = [KEY, quote(KEY, safe=""), "in-a-header-0123", "in-the-query-0123", "in-the-body-0123"]
    config = f"""
        profile = "main"
        [profiles.main]
        base_url = "{model.url}/v1?code=in-the-query-0123&api-version=2030-01-01"
        model = "scripted"
        api_key = "{KEY}"
        headers = {{ x-gateway = "Bearer in-a-header-0123" }}
        extra_body = {{ metadata = {{ access_token = "in-the-body-0123" }} }}
    """
    flags = ("--log-level", "debug")
    kernel = await configured_kernel(new_kernel, tmp_path / "k", config, *flags, env=TOKEN)
    session = (await join(kernel, "acme")).session()
    echo = f"Saw {' and '.join(secrets)} for 2030-01-01"
    in_stream = Raw(f"data: {json.dumps({'error': {'message': echo}})}\n\n")
    escaped_page = Raw(f"<p>{echo}</p>".replace("/", "\\/"), status=502)
    model.script(Failure(500, echo), in_stream, escaped_page, Failure(400, echo))

    failure = await session.refused("session.send", message="Hello")
    assert f"Saw {' and '.join(['[key]'] * 5)} for 2030-01-01" in failure["error"]
    assert len(session.events("run.retrying")) == 3
    for command in ("provider.get", "provider.models", "session.info", "session.list", "system.stats", "run.list"):
        await session.call(command)
    await session.call("context.preview", request=True)
    await session.log()

    assert await kernel.stop() == 0
    assert "key+0123456789" not in json.dumps(session.client.frames)
    for secret in secrets:
        assert secret not in json.dumps(session.client.frames)
        assert set(files_with(tmp_path, secret)) <= {"config.toml"}


async def test_a_secret_encrypts_old_and_new_keys_and_no_other_opens_them(new_kernel, connect, model):
    kernel = await new_kernel()
    client = await connect(kernel)
    await client.session("old").use(model, api_key=OWN_KEY)
    await client.call("session.fork", source_session_id="old", new_session_id="fork")
    await kernel.kill()
    assert files_with(kernel.data_dir, OWN_KEY)

    kernel.env |= SECRET
    await kernel.start()
    parent = await (await connect(kernel)).session("new").use(model, api_key=OWN_KEY)
    await parent.call("session.update", toolsets=["agents"])
    await parent.call("events.subscribe")
    model.api_key = OWN_KEY
    model.script(Reply(calls=[Call("agent_spawn", {"task": "Help"})]), "Done", "Done")
    await parent.send("Delegate")
    await parent.event("agent.updated", status="completed")
    await kernel.kill()
    assert files_with(kernel.log_path.parent, OWN_KEY) == []
    assert files_with(kernel.log_path.parent, SECRET["AGENTKERNEL_SECRET_KEY"]) == []

    serve = ("serve", "--addr", "127.0.0.1:0", "--data-dir", kernel.data_dir, "--base-url", model.url, "--model", "m")
    assert "AGENTKERNEL_SECRET_KEY is not set" in only_sentence(await agentkernel(*serve))
    wrong = {"AGENTKERNEL_SECRET_KEY": "another"}
    assert "AGENTKERNEL_SECRET_KEY does not open them" in only_sentence(await agentkernel(*serve, env=wrong))

    client = await connect(await kernel.start())
    for session_id in ("old", "fork", "new"):
        assert (await client.session(session_id).send(f"Hello {session_id}"))["status"] == "completed"

    # The recovery from a lost secret that docs/security.md describes.
    await kernel.stop()
    with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database, database:
        database.execute("DELETE FROM documents WHERE name = 'provider_key'")
    kernel.env |= wrong
    session = (await connect(await kernel.start())).session("old")
    assert (await session.refused("session.send", message="Again"))["code"] == "provider_auth"
    await session.call("provider.update", api_key=OWN_KEY)
    assert (await session.call("session.retry"))["status"] == "completed"
