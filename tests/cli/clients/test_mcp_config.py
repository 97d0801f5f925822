import json
import sys

import pytest

from agentkernel_client import KernelError
from tests.cli.clients.driving import write_servers
from tests.cli.clients.test_files import fill


@pytest.mark.parametrize(
    "entry, words",
    [
        ("npx", "mcpServers.one: It must be an object"),
        ({}, "mcpServers.one: Give either command or url"),
        ({"command": "x", "args": [{}]}, "mcpServers.one.args.0: "),
        ({"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "one.env.A: The environment variable NOT_SET_ANYWHERE"),
        (
            {"command": "x", "env": {"A": "${input:key}"}},
            "one.env.A: The input 'key' has no value; set AGENTKERNEL_INPUT_KEY",
        ),
        ({"command": "x", "env": {"A": "${command:pick}"}}, "one.env.A: A variable is written"),
        ({"command": "x", "envFile": "absent.env"}, "one.envFile: "),
        ({"url": "http://127.0.0.1:1", "oauth": {"callbackPort": "x"}}, "one.oauth.callbackPort: "),
        ({"url": "http://127.0.0.1:1", "oauth": {"redirectUri": "http://localhost:x/"}}, "must be a loopback address"),
        ({"url": "http://127.0.0.1:1", "oauth": {"clientSecret": "a"}}, "one.oauth: A client secret needs a clientId"),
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
        (b"", "line 1, near column 1"),
        (b'{"mcpServers": {\r/* none\r*/\r]}', "line 4, near column"),
        (b'{"mcpServers": {"a": {}\n  "b": {}}}', "line 2, near column 3: This is not JSON; look for a missing comma"),
        (b'// Mine\n{"mcpServers": {"a": {"command": "C:\\Users\\me"}}}', "line 2, near column 37: Write a back"),
        (b'{"mcpServers": {"a": {}, "a": {},}}', "'a' appears 2 times"),
        (b'{"mcpServers": {"a": {}, "a": {}}}', "'a' appears 2 times"),
        (b'{"mcpServers": {"a\0": {}}}', "not text"),
    ],
)
async def test_a_file_that_cannot_be_used_is_named(with_tools, tmp_path, data, words):
    if data is not None:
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


VS_CODE = """// The team's servers.
{
  "inputs": [
    {"type": "promptString", "id": "api-key", "password": true},
    {"type": "pickString", "id": "region", "default": "north"}, /* Or "south". */
  ],
  "servers": {
    "probe": {
      "type": "stdio",
      "command": "${env:PYTHON}",
      "args": ["probe.py", "${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}", "b//c, ]",],
      "env": {"KEY": "${input:api-key}", "REGION": "${input:region}", "BOTH": "déjà prêt \\ud83d\\ude00",
              "UNSET": null,},
      "envFile": "${workspaceFolder}/.env", // Not in git.
    },
  },
} // The end."""
PROBE = """import json, os, sys
json.dump([os.getcwd(), sys.argv[1:], dict(os.environ)], open(os.path.dirname(__file__) + "/seen", "w"))
sys.exit(os.environ["KEY"] + " " + os.environ["FROM_FILE"])"""


@pytest.mark.parametrize(
    "encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
async def test_vs_codes_file_is_read_with_its_comments_and_variables(
    with_tools, folder, home, notes, monkeypatch, encoding, newline
):
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("AGENTKERNEL_INPUT_API_KEY", "classified-input")
    files = {".vscode/mcp.json": VS_CODE, ".env": '# Keys\nexport FROM_FILE="classified $x"\nBOTH=lost\n'}
    fill(folder, {name: text.replace("\n", newline).encode(encoding) for name, text in files.items()})
    fill(folder, {"probe.py": PROBE})
    await with_tools(mcp=folder / ".vscode/mcp.json")

    cwd, arguments, env = json.loads((folder / "seen").read_text())
    assert (cwd, arguments) == (str(folder), [f"{folder}/a", "work", str(home), "b//c, ]"])
    expected = {"KEY": "classified-input", "REGION": "north", "BOTH": "déjà prêt 😀", "FROM_FILE": "classified $x"}
    assert {name: env.get(name) for name in (*expected, "UNSET")} == expected | {"UNSET": None}
    (note,) = notes
    assert note.endswith("It printed: ${AGENTKERNEL_INPUT_API_KEY} ${FROM_FILE}")


async def test_in_a_file_for_all_projects_the_workspace_folder_is_the_current_one_and_not_home(
    with_tools, folder, home, notes, monkeypatch
):
    monkeypatch.chdir(folder)
    (home / ".cursor").mkdir()
    entry = {"command": "sh", "args": ["-c", "echo $0 >&2", "${workspaceFolder}"]}
    await with_tools(mcp=write_servers(home / ".cursor/mcp.json", one=entry))
    assert notes[0].endswith(f"It printed: {folder}")


async def test_geminis_file_may_name_a_variable_without_braces(with_tools, folder, notes, monkeypatch):
    monkeypatch.setenv("WANTED", "abc")
    (folder / ".gemini").mkdir()
    entry = {"command": "sh", "args": ["-c", "printenv KEY >&2"], "env": {"KEY": "$WANTED"}}
    await with_tools(mcp=write_servers(folder / ".gemini/settings.json", one=entry))
    assert notes[0].endswith("It printed: abc")
