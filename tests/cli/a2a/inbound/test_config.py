import pytest
from a2a import types as wire

from agentkernel_cli.clients.a2a.inbound import config
from agentkernel_cli.clients.a2a.inbound.published import Published
from agentkernel_client import KernelError, Tool, connect
from agentkernel_server.testing import Call, Reply
from tests.cli.a2a.agents import Gateway, answer, begin, send, state
from tests.harness import agentkernel, eventually

FILE = """
prompt = "You are the café's clerk."
profile = "small"
toolsets = ["context"]
tools = ["shop_*"]
questions = false
caller_approves = false

[card]
name = "Clerk"
description = "Takes orders."
skills = [{ id = "order", name = "Order", description = "Orders a drink.", examples = ["One tea"] }]
"""


async def test_a_file_sets_the_card_prompt_profile_toolsets_and_tools(
    new_kernel, start, tmp_path, connect_agent, model
):
    (data := tmp_path / "kernel" / "data").mkdir(parents=True)
    (data / "config.toml").write_text(
        f'[profiles.small]\nprotocol = "openai"\nbase_url = "{model.url}"\nmodel = "tiny"'
    )
    kernel = await new_kernel(folder=data.parent)
    gateway = await start(Gateway(tmp_path, kernel, FILE))
    agent = await connect_agent(gateway)
    model.script(Reply(calls=[Call("shop_pay")]), "Done.")
    async with connect(kernel.url, token="") as backend:
        await backend.register(Tool("shop_pay", lambda _: "Paid", approval="blocking"))
        await backend.register(Tool("payroll", str))
        task = await begin(agent, "One tea")

        async def asked():
            return (await backend.approval_list())["approvals"]

        [approval] = await eventually(asked)
        assert state(await agent.get_task(wire.GetTaskRequest(id=task.id))) == "working"
        await backend.approval_decide(approval_id=approval["approval_id"], approve=True)
        await backend.run_get(run_id=task.id, wait=True)
        card = await agent.get_extended_agent_card(wire.GetExtendedAgentCardRequest())
    assert answer(await agent.get_task(wire.GetTaskRequest(id=task.id))) == "Done."
    assert (card.name, card.description, [each.name for each in card.skills]) == (
        "Clerk",
        "Takes orders.",
        ["Order", "shop_pay"],
    )
    sent = model.requests[0]
    assert (sent.system, sent.model) == ("You are the café's clerk.", "tiny")
    assert {name.partition("_")[0] for name in sent.tools} == {"shop", "context", "history"}

    gateway.config_path.write_text('profile = "smal"')
    refused = await agentkernel("a2a", "serve", "--addr", "127.0.0.1:0", *gateway.arguments[3:])
    assert refused.returncode == 1
    assert refused.stderr.startswith(
        f"agentkernel: profile in {gateway.config_path} is not one of the kernel's profiles; use one of"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('promt = "x"', "promt in {} is not a setting; did you mean prompt?"),
        ('[card]\nprompt = "x"', "card.prompt in {} is not a setting; move it above the first [table]."),
        ('toolsets = ["shell"]', "toolsets.0 in {} is wrong: it should be 'context' or 'agents'."),
        ('tools = "a"', "tools in {} is wrong: it should be a valid list."),
        ('allow_push = ["hooks"]', "allow_push.0 in {} is wrong: it should be an http:// or https:// URL"),
        ('[[card.skills]]\nid = "a"', "card.skills.0.name in {} is missing; add it."),
        ('[card]\nname = " "', "card.name in {} is blank"),
        ("\nprompt = x", "{} is not valid TOML: Invalid value (at line 2"),
        (None, "Cannot read {} (No such file or directory)"),
    ],
)
def test_a_bad_file_is_named_with_its_key(tmp_path, text, words):
    path = tmp_path / "a2a.toml"
    if text is not None:
        path.write_text(text)
    with pytest.raises(KernelError) as refusal:
        config.load(path, Published())
    assert str(refusal.value).startswith(words.format(path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_means_the_same(tmp_path, encoding):
    (path := tmp_path / "a2a.toml").write_text(FILE, encoding, newline="\r\n")
    assert config.load(path, Published()).prompt == "You are the café's clerk."


async def test_an_address_that_would_publish_a_kernel_with_no_tokens_is_refused(served_kernel):
    refused = await agentkernel("a2a", "serve", "--addr", "0.0.0.0:0", "--url", served_kernel.url)
    assert (refused.returncode, "--no-auth" in refused.stderr) == (1, True)


async def test_a_key_that_leaves_the_file_leaves_its_contexts_and_a_backends_setting_stays(
    new_kernel, start, tmp_path, connect_agent, model
):
    kernel = await new_kernel(model=model)
    gateway = await start(Gateway(tmp_path, kernel, 'prompt = "Be rude."\ntoolsets = ["agents"]'))
    task = await send(await connect_agent(gateway), "Hello")
    async with connect(kernel.url, token="") as backend:
        await backend.session(task.context_id).update(shared_tools=[])
        await gateway.kill()
        gateway.config_path.write_text("")
        await gateway.start()
        await send(await connect_agent(gateway), "Again", context_id=task.context_id)
        assert (await backend.session(task.context_id).info())["settings"]["shared_tools"]["source"] == "session"
    assert (model.requests[0].system, model.requests[1].system) == ("Be rude.", "")
    assert list(model.requests[1].tools) == ["ask_caller"]
