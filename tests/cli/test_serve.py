import socket

import pytest

from tests.harness import agentkernel


def sentence(finished):
    assert finished.returncode != 0
    [line] = finished.stderr.splitlines()
    return line


async def test_a_taken_port_is_told_in_one_sentence(kernel, tmp_path):
    line = sentence(await agentkernel("--addr", f"127.0.0.1:{kernel.port}", "--data-dir", tmp_path))
    assert "already in use" in line and "--addr" in line


@pytest.mark.parametrize(
    ("flags", "env", "config", "words"),
    [
        (["--addr", "nowhere"], {}, "", "--addr is wrong: it should be HOST:PORT"),
        (["--protocol", "gopher"], {}, "", "--protocol is wrong"),
        (["--modle", "x"], {}, "", "--modle"),
        ([], {"AGENTKERNEL_PROVIDER_MAX_RETRIES": "many"}, "", "AGENTKERNEL_PROVIDER_MAX_RETRIES is wrong"),
        ([], {}, "tool_garce = 5", "config.toml is not a setting; did you mean tool_grace?"),
        ([], {}, "\nmodel = unquoted", "line 2"),
        ([], {}, "[profiles.fast]\napi_key = ['sk-secret']", "profiles.fast.api_key in"),
    ],
)
async def test_a_bad_setting_is_told_in_one_sentence_that_says_where_it_is(tmp_path, flags, env, config, words):
    (tmp_path / "config.toml").write_text(config)
    line = sentence(
        await agentkernel("serve", "--data-dir", tmp_path, *flags, env={"AGENTKERNEL_ADDR": "127.0.0.1:0"} | env)
    )
    assert words in line
    assert "sk-secret" not in line


async def test_a_flag_beats_the_environment_which_beats_the_file(new_kernel, connect, tmp_path):
    (tmp_path / "data").mkdir()
    config = "max_queued_runs = 1\r\nmax_active_runs = 1\r\nmax_connections = 11\r\n"
    (tmp_path / "data/config.toml").write_bytes(config.encode("utf-8-sig"))
    env = {"AGENTKERNEL_MAX_QUEUED_RUNS": "2", "AGENTKERNEL_MAX_ACTIVE_RUNS": "22"}
    limits = (await connect(await new_kernel("--max-queued-runs", 33, env=env, folder=tmp_path))).hello["limits"]
    assert (limits["max_queued_runs"], limits["max_active_runs"], limits["max_connections"]) == (33, 22, 11)


async def test_the_providers_usual_variables_are_used_and_bare_ones_are_not(new_kernel, connect, model):
    env = {"OPENAI_API_KEY": "sk-env", "OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_MODEL": "mine", "MODEL": "bare"}
    await (await connect(await new_kernel(env=env))).session().send("Hi")
    assert (model.requests[0].model, model.requests[0].headers["Authorization"]) == ("mine", "Bearer sk-env")


async def test_with_no_provider_it_serves_and_says_how_to_set_one(kernel, client):
    failure = await client.session().refused("session.send", message="Hi")
    assert failure["code"] == "provider_not_configured"
    assert "OPENAI_API_KEY" in failure["error"]
    assert failure["error"] in kernel.log


async def test_an_unreachable_provider_fails_the_run_and_keeps_the_input(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{unused.getsockname()[1]}"
        session = client.session()
        await session.call("provider.update", base_url=origin, model="m")
        failure = await session.refused("session.send", message="Hi")
    assert (failure["code"], failure["run_id"]) == ("provider_error", session.events("run.failed")[0]["run_id"])
    assert origin in failure["error"]
    assert await session.transcript() == [("user", "Hi")]
