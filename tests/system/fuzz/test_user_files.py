"""A file that a user wrote is read, or refused with a message that names it: agents, MCP servers and skills."""

import contextlib
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentkernel_cli.clients.agents import toml_file
from agentkernel_cli.clients.tools.front_matter import is_kept_from_model, read_front_matter
from agentkernel_cli.clients.tools.mcp import config
from agentkernel_client import KernelError
from tests.system.fuzz.fuzzing import changed, damaged, fuzz, json_values

AGENTS = b'''[agents.support]
system_prompt = """Be brief.
Say "hello" \\\\ \xc3\xa9."""
handoffs = ["billing"]
limits = {max_steps = 5, max_cost_usd = 0.5}

[agents."bil ling".provider]
profile = 'chat'
'''
SERVERS = {
    "inputs": [{"id": "key", "default": "k"}],
    "mcpServers": {
        "local": {
            "command": "server",
            "args": ["${workspaceFolder}", 1],
            "env": {"KEY": "${input:key}"},
            "cwd": "sub",
            "approval": {"*": "never"},
            "timeout_ms": 5,
            "disabled": False,
            "excludeTools": ["a*"],
        },
        "remote": {
            "type": "http",
            "url": "https://mcp.example.com/a",
            "headers": {"X-Key": "${NOT_SET:-none}"},
            "oauth": {"clientId": "c", "scopes": "a b", "redirectUri": "http://localhost:1/a", "callbackPort": 1},
        },
    },
}
SKILL = b"---\nname: pdf\ndescription: >\n  Use when: a PDF\nmetadata: {a: [1, 'b']}\n---\nThe body\n"
INSERTIONS = [
    *(
        b'"',
        b"'",
        b"\\",
        b"\r",
        b"\n",
        b"\0",
        b"\xff",
        b"\xef\xbb\xbf",
        b"\\ud800",
        b"/*",
        b"//",
        b"#",
        b": ",
        b"&a *a",
    ),
    *(b"[" * 2000, b"9" * 5000, b"nan", b"1979-05-27"),
]
ODD_SETTINGS = ["${", "${A", "~nobody-here/a", "http://[", "http://a:99999", "a\nb", "[", ["["], "true"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@contextlib.contextmanager
def read_or_refused(path):
    try:
        yield
    except KernelError as error:
        assert (error.code, str(path) in error.message) == ("invalid_request", True)


@fuzz(100)
@given(damaged(st.just(AGENTS), INSERTIONS))
@example(b"a = " + b"[" * 2000)
@example(b"a = " + b"9" * 5000)
def test_a_damaged_agents_file_is_refused_or_holds_json(folder, data):
    (path := folder / "agents.toml").write_bytes(data)
    with read_or_refused(path):
        agents = toml_file.load(path)
        assert json.loads(json.dumps(agents, allow_nan=False)) == agents


@fuzz(60)
@given(st.text(min_size=1, max_size=5), st.text("a \"'\\\r\n\t\0\x7f\ufeff\u2028é", max_size=12))
def test_an_agents_file_that_was_written_is_read_back_unchanged(folder, name, text):
    agents = {name: {"system_prompt": text, "handoffs": [text], "provider": {"extra_body": {text: [{name: text}]}}}}
    (path := folder / "agents.toml").write_bytes(toml_file.dumps(agents).encode())
    assert toml_file.load(path) == agents


@fuzz(100)
@given(
    changed(st.just(SERVERS), st.sampled_from(ODD_SETTINGS) | json_values).map(lambda each: json.dumps(each).encode())
    | damaged(st.just(json.dumps(SERVERS).encode()), INSERTIONS),
    st.sampled_from(["mcp.json", ".vscode/mcp.json", ".gemini/settings.json"]),
)
def test_each_server_of_a_damaged_mcp_file_is_usable_or_refused(folder, data, name):
    with read_or_refused(path := folder / name):
        found = config.parse({path: data}, path)
        assert all(str(path) in message for message in found.errors.values())
        for entry in found.servers.values():
            assert bool(entry.command) != bool(entry.url)
            assert entry.approval_of("tool") in ("never", "deferred", "blocking")


@fuzz(60)
@given(damaged(st.just(SKILL), INSERTIONS))
def test_a_damaged_skill_is_refused_or_has_fields_of_one_line(data):
    text = data.decode(errors="replace")
    assert not is_kept_from_model(text)
    try:
        fields, _ = read_front_matter(text, "name", "description")
    except ValueError as error:
        assert str(error).startswith(("It must begin", "Its front matter"))
    else:
        assert not any("\n" in value for value in fields.values())
