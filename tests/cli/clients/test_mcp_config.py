import json

import pytest

from agentkernel_client import KernelError
from tests.cli.clients.driving import write_servers


@pytest.mark.parametrize(
    "entry, words",
    [
        ("npx", "mcpServers.one: It must be an object"),
        ({}, "mcpServers.one: Give either command or url"),
        ({"command": "x", "args": [{}]}, "mcpServers.one.args.0: "),
        ({"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "one.env.A: The environment variable NOT_SET_ANYWHERE"),
        ({"command": "x", "env": {"A": "${input:key}"}}, "one.env.A: A variable is written"),
        ({"command": "x", "approval": {"a": "ask"}}, "one.approval.a: Input should be 'never', 'deferred' or"),
        ({"command": "x", "approvals": "blocking"}, "one.approvals: There is no such key; write approval"),
        ({"url": "127.0.0.1:1"}, "one.url: It must be an address"),
        ({"url": "http://127.0.0.1:1", "type": "sse"}, "one.type: 'sse' is not supported"),
        ({"url": "http://127.0.0.1:1", "headers": {"A": "b\nc: d"}}, "one.headers.A: "),
    ],
)
async def test_a_bad_entry_names_the_file_and_the_key(with_tools, tmp_path, entry, words):
    with pytest.raises(KernelError) as caught:
        await with_tools(mcp=write_servers(tmp_path / "mcp.json", one=entry))
    assert caught.value.message.startswith(f"{tmp_path / 'mcp.json'}: ") and words in caught.value.message


@pytest.mark.parametrize(
    "data, words",
    [
        (None, "cannot be read"),
        (b"[]", "mcpServers must be an object"),
        (b'{"mcpServers": {\n// none\n}}', "line 2, column 1"),
        (b'{"mcpServers": {"a": {}, "a": {}}}', "'a' appears 2 times"),
        (b'{"mcpServers": {"caf\xe9": {}}}', "not UTF-8"),
    ],
)
async def test_a_file_that_cannot_be_used_is_named(with_tools, tmp_path, data, words):
    if data:
        (tmp_path / "mcp.json").write_bytes(data)
    with pytest.raises(KernelError) as caught:
        await with_tools(mcp=tmp_path / "mcp.json")
    assert str(tmp_path / "mcp.json") in caught.value.message and words in caught.value.message


@pytest.mark.parametrize("encoding, top", [("utf-8-sig", "mcpServers"), ("utf-16", "servers")])
async def test_files_of_windows_and_of_other_programs_are_read(with_tools, tmp_path, notes, encoding, top):
    servers = {"ü": {"command": "false", "autoApprove": []}, "off": {"disabled": True, "url": "${NOT_SET_ANYWHERE}"}}
    (tmp_path / "mcp.json").write_text(json.dumps({top: servers}, ensure_ascii=False), encoding)
    await with_tools(mcp=tmp_path / "mcp.json")
    assert notes[0] == f"{tmp_path / 'mcp.json'}: {top}.ü.autoApprove is ignored."
    assert "'ü' is down" in notes[1]
