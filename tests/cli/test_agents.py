import json
import uuid

import pytest

from tests.gateway.access.guard import bearer, new_token
from tests.harness import agentkernel


@pytest.fixture
def name():
    """The tests share a kernel, and so a tenant."""
    return f"agent-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "agents.toml"


@pytest.fixture
def command(kernel):
    async def command(*arguments):
        done = await agentkernel(*map(str, arguments), "--url", kernel.url)
        return done.returncode, done.stdout, done.stderr

    return command


async def test_a_file_that_the_kernel_normalises_has_no_difference_once_applied(command, file, name):
    text = (
        f'[agents.{name}]\nsystem_prompt = """\nSé brief.\nBe kind.\n"""\nlimits = {{}}\n'
        'context = { pause_at = 60, on_pause = "summarize", keep = 10, instructions = "Sum up." }\n'
        'provider = { profile = "default", protocol = "Anthropic", '
        'base_url = "http://127.0.0.1:9/", temperature = 1 }\n'
    )
    file.write_text(text)
    status, output, _ = await command("agents", "diff", file)
    assert (status, f"--- {name} (not defined)\n" in output, "+Be kind.\n" in output) == (1, True, True)
    assert await command("agents", "apply", file) == (0, f"{name}@1 created\n", "")
    assert await command("agents", "diff", file) == (0, "", "")

    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert await command("agents", "apply", file) == (0, f"{name}@1 unchanged\n", "")

    file.write_text(text.replace("temperature = 1", "temperature = 0.5"))
    status, output, _ = await command("agents", "diff", file)
    changed = [line for line in output.splitlines()[2:] if line[0] in "+-"]
    assert (status, changed) == (1, ["-temperature = 1.0", "+temperature = 0.5"])
    listed = json.loads((await command("agents", "list", "--json"))[1])
    assert [each["version"] for each in listed if each["name"] == name] == [1]
    assert [name, "1"] in [line.split()[:2] for line in (await command("agents", "list"))[1].splitlines()]


@pytest.mark.parametrize("prompt", ["", '\nA """quote""", a \\ and\n\x1b[2K 你好\u2028 "', "One\r\nTwo\n"])
async def test_apply_takes_what_show_prints(command, client, file, name, prompt):
    name += ' a.b@"é"'
    fields = {
        "description": "Helps",
        "provider": {"model": "m", "thinking": True, "extra_body": {"a b": [{"c": 1}]}},
        "shared_tools": [],
        "toolsets": ["agents"],
        "limits": {"max_steps": 3, "max_cost_usd": 0.25},
        "context": {"pause_at": 0, "thresholds": [50]},
        "handoffs": [name],
        "hooks": {"input": "mask", "output": "check"},
        "retention_days": 30,
    }
    await client.call("agent.put", name=name, system_prompt=prompt, **fields)
    file.write_text((await command("agents", "show", name))[1])
    assert await command("agents", "apply", file) == (0, f"{name}@1 unchanged\n", "")

    await client.call("agent.put", name=name)
    file.write_text((await command("agents", "show", f"{name}@1"))[1])
    assert await command("agents", "apply", file) == (0, f"{name}@3 created\n", "")
    assert json.loads((await command("agents", "show", name, "--json"))[1])[0]["system_prompt"] == prompt


@pytest.mark.parametrize(
    "last, named",
    [
        ('prompt = "Hi"', "agents.last.prompt is not a known key"),
        ("dry_run = false", "agents.last.dry_run is not a known key"),
        ("system_prompt = 5", "agents.last.system_prompt: "),
        ("description = 2026-01-01", "agents.last.description is a date"),
        ("provider.temperature = nan", "agents.last.provider.temperature is a date, a time, inf or nan"),
        ("limits = { max_steps = 1, max_step = 2 }", "agents.last.limits.max_step: "),
        ('provider = { model = "m", profile = "absent" }', "agents.last.provider.profile: There is no profile"),
        ('provider = { model = "m", api_key = "sk-secret" }', "agents.last.provider.api_key: An agent holds no key"),
        ('provider.base_url = "http://127.0.0.1:9/?key=sk-secret"', "agents.last.provider.base_url: "),
        ("[agent.other]", "agent is not a known key"),
        ("limits = ", "line 3"),
    ],
)
async def test_a_bad_last_agent_is_named_and_nothing_is_stored(command, client, file, name, last, named):
    file.write_text(f"[agents.{name}]\n[agents.last]\n{last}\n")
    status, output, error = await command("agents", "apply", file)
    assert (status, output, named in error, "sk-secret" in error) == (1, "", True, False), error
    assert await command("agents", "diff", file) == (2, "", error)
    assert name not in [each["name"] for each in (await client.call("agent.list"))["agents"]]


async def test_a_setting_that_the_token_is_not_granted_is_named_and_nothing_is_stored(new_kernel, model, file):
    kernel = await new_kernel(model=model)
    flags = ("--url", kernel.url, "--token", new_token(kernel, "acme", "client"))
    file.write_text('[agents.first]\n[agents.last]\nprovider = { model = "m", profile = "openai" }\n')
    done = await agentkernel("agents", "apply", str(file), *flags)
    assert done.returncode == 1
    assert "agents.last.provider.profile: The profile 'openai' is not granted" in done.stderr
    assert (await agentkernel("agents", "list", "--json", *flags)).stdout == "[]\n"


async def test_a_client_restores_a_version_with_the_settings_that_it_is_not_shown(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    operator = await connect(kernel, **bearer(new_token(kernel)))
    flags = ("--url", kernel.url, "--token", new_token(kernel, "default", "client"))
    await operator.call("agent.put", name="a", system_prompt="One", provider={"extra_body": {"seed": 1}})
    await operator.call("agent.put", name="a", system_prompt="Two")

    done = await agentkernel("agents", "restore", "a@1", *flags)
    restored = await operator.call("agent.get", name="a")
    assert (done.stdout, done.stderr) == ("a@3 created\n", "")
    assert (restored["system_prompt"], restored["provider"]) == ("One", {"extra_body": {"seed": 1}})

    await operator.call("agent.put", name="a", provider={"extra_body": {"seed": 4}})
    done = await agentkernel("agents", "restore", "a@1", *flags)
    assert done.returncode == 1 and "only an operator can see" in done.stderr
    assert (await agentkernel("agents", "restore", "a@2", *flags)).stdout == "a@5 created\n"
    restored = await operator.call("agent.get", name="a")
    assert (restored["system_prompt"], restored["provider"]) == ("Two", {"extra_body": {"seed": 4}})


async def test_a_hand_off_to_an_undefined_agent_is_stored_with_a_warning(command, file, name):
    file.write_text(f'[agents.{name}]\nhandoffs = ["{name}", "biling"]\n')
    status, _, warning = await command("agents", "apply", file)
    assert (status, warning.count("\n"), f"agents.{name}.handoffs names 'biling'" in warning) == (0, 1, True)


async def test_a_warning_of_the_kernel_is_printed_once(command, file, name):
    file.write_text(f'[agents.{name}]\ncontext = {{ pause_at = 0, on_pause = "summarize" }}\n')
    status, _, warning = await command("agents", "apply", file)
    assert (status, warning.count("pause_at is 0")) == (0, 1)


async def test_run_uses_the_agent_and_says_when_the_session_overrides_it(command, client, model, name):
    for prompt in ("First.", "Second."):
        provider = {"base_url": model.url, "model": "agents-model"}
        await client.call("agent.put", name=name, system_prompt=prompt, provider=provider)
    model.script("One", "Two", "Three")
    status, output, notes = await command("run", "Hi", "--agent", f"{name}@1", "--json")
    assert (status, json.loads(output)["agent"], json.loads(output)["agent_version"], notes) == (0, name, 1, "")
    assert await command("run", "Hey", "--agent", name) == (0, "Two\n", "")

    session = client.session()
    await session.call("system_prompt.set", system_prompt="Own.")
    notes = (await command("run", "Hello", "--agent", name, "--session", session.id))[2]
    assert "overridden by this session's own system_prompt;" in notes
    assert [(each.system, each.model) for each in model.requests] == [
        (prompt, "agents-model") for prompt in ("First.", "Second.", "Own.")
    ]


@pytest.mark.parametrize("agent, problem", [("absent", "no agent 'absent'"), ("a@0", "from 1"), ("", "names no agent")])
async def test_run_with_a_wrong_agent_creates_no_session(command, client, tmp_path, agent, problem):
    session = client.session()
    status, _, error = await command("run", "Hi", "--agent", agent, "--session", session.id, "--workspace", tmp_path)
    assert (status, problem in error) == (1, True), error
    assert (await session.call("session.info"))["session"] is None
