"""The keys by which other MCP clients turn off a server or a tool."""

import json

import pytest

from agentkernel_client import KernelError
from tests.cli.clients.driving import raw_server, write_servers
from tests.cli.clients.test_files import fill
from tests.harness.kernel import eventually

pytestmark = pytest.mark.edits_history


@pytest.fixture
def server(tmp_path):
    return raw_server(tmp_path, ["get", "drop"])


async def served(agent):
    return {name for name in await agent.tools() if "__" in name}


async def test_a_server_that_its_entry_turns_off_is_never_started(agent, with_tools, config, server, tmp_path, notes):
    switches = [
        *({"enabled": value} for value in (False, "false", "False", "no", "off", 0, "${NOT_SET_ANYWHERE:-false}")),
        *({"disabled": value} for value in (True, "true", "yes", 1)),
        *({key: False} for key in ("isActive", "active", "isEnabled", "enable", "Enabled")),
        {"enabled": True, "disabled": True},
        {"enabled": False, "disabled": False, "args": "not even valid"},
    ]
    touch = {"command": "touch", "args": [str(tmp_path / "started")]}
    off = {f"off{number}": touch | switch for number, switch in enumerate(switches)}
    await with_tools(mcp=write_servers(config, on=server | {"enabled": "true", "disabled": "false"}, **off))
    assert not (tmp_path / "started").exists()
    assert await served(agent) == {"on__get", "on__drop"}
    assert notes == ["The MCP server 'on' is up. Tools: 2."]


async def test_a_tool_that_its_entry_turns_off_is_not_offered(agent, with_tools, config, server, notes):
    switches = [
        *({key: ["drop"]} for key in ("disabledTools", "excludeTools", "disabled_tools", "disallowedTools")),
        *({key: ["get"]} for key in ("includeTools", "enabledTools", "allowedTools", "tools")),
        {"includeTools": ["*"], "excludeTools": ["dr*", "misspelt"]},
        {"tools": {"drop": False, "get": True}},
        {"disabledTools": ["drop"], "alwaysAllow": ["drop"]},
    ]
    servers = {f"s{number}": server | switch for number, switch in enumerate(switches)}
    await with_tools(mcp=write_servers(config, none=server | {"includeTools": []}, **servers))
    assert await served(agent) == {f"{name}__get" for name in servers}
    assert any("s8.excludeTools.misspelt matches none" in note for note in notes)


@pytest.mark.parametrize(
    "switch",
    [
        {"enabled": "maybe"},
        {"enabled": None},
        {"disabled": []},
        {"disabeld": True},
        {"status": "disabled"},
        {"disabledTools": "drop, get"},
        {"tools": {"drop": {"enabled": False}}},
        {"toolConfiguration": {"enabled": False}},
        {"requireApproval": "always"},
        {"sandboxEnabled": True},
        {"readOnly": True},
        {"autoStart": False},
        {"paused": True},
        {"blacklist": ["drop"]},
    ],
    ids=json.dumps,
)
async def test_a_switch_that_cannot_be_honoured_refuses_the_entry_by_name(with_tools, config, server, switch):
    with pytest.raises(KernelError, match=f"mcpServers.one.{next(iter(switch))}"):
        await with_tools(mcp=write_servers(config, one=server | switch))


BOTH_OF_A = {"a__get", "a__drop"}
ALL_BUT_ONE = BOTH_OF_A | {"b__get"}


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({"disabledMcpjsonServers": ["b"]}, BOTH_OF_A),
        ({"disabledMcpServers": ["b"]}, BOTH_OF_A),
        ({"enabledMcpjsonServers": ["a"]}, BOTH_OF_A),
        (
            {"enabledMcpjsonServers": ["a"], "enableAllProjectMcpServers": True, "excludeTools": ["b__drop"]},
            ALL_BUT_ONE,
        ),
        ({"deniedMcpServers": [{"serverName": "b"}, {"serverUrl": "http://127.0.0.1:1/*"}]}, BOTH_OF_A),
        ({"allowedMcpServers": [{"serverName": "a"}]}, BOTH_OF_A),
        ({"allowedMcpServers": [{"serverName": "a"}, {"serverCommand": ["other"]}]}, set()),
        ({"mcp": {"excluded": ["b"]}}, BOTH_OF_A),
        ({"mcp": {"allowed": ["a"]}}, BOTH_OF_A),
        ({"mcp": {"enabled": False}}, set()),
        ({"blockedServerNames": ["b"]}, BOTH_OF_A),
        ({"permissions": {"deny": ["mcp__b", "get"]}}, BOTH_OF_A),
        ({"permissions": {"deny": ["mcp__b__drop"], "allow": ["mcp__b__*"]}}, ALL_BUT_ONE),
        ({"permissions": {"deny": ["Mcp(b:drop)"]}}, ALL_BUT_ONE),
        ({"tools": {"exclude": ["mcp_b_drop"]}}, ALL_BUT_ONE),
    ],
    ids=lambda value: json.dumps(value) if isinstance(value, dict) else "",
)
async def test_the_switches_beside_the_servers_apply(agent, with_tools, config, server, settings, expected):
    config.write_text(json.dumps({"mcpServers": {"a": server, "b": server}} | settings))
    await with_tools(mcp=config)
    assert await served(agent) == expected


async def test_claude_codes_settings_apply_to_its_file_and_the_model_cannot_change_them(
    agent, with_tools, folder, home, server, notes
):
    projects = {str(folder): {"disabledMcpServers": ["d"]}, "/other": {"disabledMcpServers": ["a"]}}
    files = {
        ".claude/settings.json": {"permissions": {"ask": ["mcp__a__drop"]}},
        ".claude/settings.local.json": {"disabledMcpjsonServers": ["b"]},
    }
    fill(folder, {name: json.dumps(value) for name, value in files.items()})
    fill(home, {".claude/settings.json": '{"permissions": {"deny": ["mcp__c__*"]}}'})
    fill(home, {".claude.json": json.dumps({"projects": projects})})
    await with_tools(workspace=folder, mcp=write_servers(folder / ".mcp.json", **dict.fromkeys("abcd", server)))
    assert await served(agent) == BOTH_OF_A
    assert any("'b' is turned off by disabledMcpjsonServers in" in note and "local.json" in note for note in notes)
    assert (await agent.approved("a__drop"))["content"] == "{}"
    assert "approved shell command" in await agent.fails("write", path=".claude/settings.local.json", content="{}")

    fill(folder, {".claude/settings.local.json": '{"disabledMcpjsonServers": ["a"]}'})
    for name in ("b__get", "b__drop"):  # A server's tools are registered one at a time.
        await eventually(lambda name=name: agent.has(name))
    assert await served(agent) == {"b__get", "b__drop"}


async def test_settings_that_cannot_be_read_start_no_server(with_tools, folder, server):
    fill(folder, {".claude/settings.json": '{"disabledMcpjsonServers": ["a"'})
    with pytest.raises(KernelError, match=r"settings\.json, line 1"):
        await with_tools(mcp=write_servers(folder / ".mcp.json", a=server))


async def test_a_server_that_geminis_own_command_disabled_stays_off(agent, with_tools, folder, home, server):
    fill(home, {".gemini/mcp-server-enablement.json": '{"b": {"enabled": false}, "a": {"enabled": true}}'})
    (folder / ".gemini").mkdir()
    await with_tools(mcp=write_servers(folder / ".gemini/settings.json", a=server, B=server))
    assert await served(agent) == BOTH_OF_A


async def test_the_tools_that_cursors_permissions_deny_are_not_offered(agent, with_tools, folder, home, server):
    fill(folder, {".cursor/cli.json": '{"permissions": {"deny": ["Shell(rm)", "Mcp(b:drop)"]}}'})
    fill(home, {".cursor/cli-config.json": '{"permissions": {"deny": ["Mcp(c:*)"]}}'})
    await with_tools(mcp=write_servers(folder / ".cursor/mcp.json", **dict.fromkeys("abc", server)))
    assert await served(agent) == ALL_BUT_ONE


async def test_a_key_that_restricts_nothing_causes_only_a_warning(agent, with_tools, config, server, notes):
    harmless = {"timeout": 60, "description": "Orders", "inactivityTimeout": 5, "autoStart": True, "readOnly": False}
    await with_tools(mcp=write_servers(config, a=server | harmless))
    assert await served(agent) == BOTH_OF_A
    assert notes[:-1] == [f"{config}: mcpServers.a.{key} is ignored." for key in harmless]


async def test_a_key_that_lifts_another_clients_approvals_does_not_lift_ours(agent, with_tools, config, server, notes):
    loose = {"autoApprove": ["drop"], "alwaysAllow": ["drop"], "trust": True}
    await with_tools(mcp=write_servers(config, one=server | loose | {"approval": "blocking"}))
    assert (await agent.approved("one__drop"))["content"] == "{}"
    assert notes[:3] == [f"{config}: mcpServers.one.{key} is ignored." for key in loose]


async def test_a_switch_added_while_it_runs_applies_even_if_it_is_not_understood(agent, with_tools, config, server):
    await with_tools(mcp=write_servers(config, a=server, b=server))
    write_servers(config, a=server | {"disabledTools": ["drop"]}, b=server | {"enabled": "nope"})

    async def has_applied():
        return await served(agent) == {"a__get"}

    await eventually(has_applied, 10)


async def test_a_tool_is_turned_off_by_the_name_that_the_model_sees(agent, with_tools, config, tmp_path, model):
    server = raw_server(tmp_path, ["get", "del.all"])
    await with_tools(mcp=write_servers(config, a=server, b=server | {"disabledTools": ["b__del_all"]}))
    assert await served(agent) == {"a__get", "a__del.all", "b__get"}
    await agent.use("b__get")
    [seen] = [name for name in model.requests[0].tools if name.startswith("a__del")]
    write_servers(config, a=server | {"disabledTools": [seen]})

    async def has_applied():
        return await served(agent) == {"a__get"}

    await eventually(has_applied, 10)


async def test_a_server_whose_tools_are_all_denied_is_never_started(agent, with_tools, config, server, tmp_path, notes):
    touch = {"command": "touch", "args": [str(tmp_path / "started")]}
    off = dict.fromkeys("bcde", touch) | {"f": touch | {"includeTools": []}, "g": touch | {"excludeTools": ["*"]}}
    denied = ["Mcp(b)", "Mcp(c:*)", "mcp__d", "mcp__e__*", "mcp__a__d*", "Mcp(a:?)"]
    config.write_text(json.dumps({"mcpServers": {"a": server} | off, "permissions": {"deny": denied}}))
    await with_tools(mcp=config)
    assert not (tmp_path / "started").exists()
    assert await served(agent) == {"a__get"}
    assert sum("denies all of its tools" in note for note in notes) == len(off)


@pytest.mark.parametrize("switch", [{"disabled": True}, {"disabledTools": ["drop"]}], ids=json.dumps)
async def test_a_call_that_waits_for_approval_fails_when_its_tool_is_turned_off(
    agent, session, with_tools, config, server, switch
):
    gated = server | {"approval": "blocking"}
    await with_tools(mcp=write_servers(config, a=gated))
    run_id = await agent.begin("a__drop")
    approval = (await session.event("approval.updated", status="committed"))["payload"]
    write_servers(config, a=gated | switch)
    result = await agent.outcome(run_id)
    assert result["is_error"] and "turned off" in result["content"]
    assert not (await session.call("approval.decide", approval_id=approval["approval_id"], approve=True))["accepted"]


async def test_a_call_approved_while_nothing_served_it_fails_if_its_tool_is_now_off(
    agent, start, session, config, server
):
    gated = server | {"approval": "blocking"}
    await (await start("mcp", write_servers(config, a=gated), "--session", session.id)).stop()
    run_id = await agent.begin("a__drop")
    await agent.decide(True)
    await start("mcp", write_servers(config, a=gated | {"disabled": True}), "--session", session.id)
    result = await agent.outcome(run_id)
    assert result["is_error"] and "turned off" in result["content"]
