import json

import jsonschema_rs

from agentkernel_protocol.commands import COMMANDS
from agentkernel_server.commands.dispatch import HANDLERS
from codegen import ROOT, generated_files


def test_no_generated_file_has_drifted_from_its_source():
    stale = [path for path, text in generated_files().items() if (ROOT / path).read_text(encoding="utf-8") != text]
    assert stale == [], "run `make generate`"


def test_the_table_and_the_handlers_name_the_same_commands():
    assert sorted(HANDLERS) == sorted(COMMANDS)


async def test_the_published_schema_accepts_a_real_run_and_refuses_a_wrong_payload(session):
    schema = json.loads((ROOT / "protocol/schema.json").read_text())

    def fits(reference, value):
        return jsonschema_rs.is_valid({"$defs": schema["$defs"], **reference}, value)

    assert fits(schema["commands"]["session.send"]["result"], await session.send("Hello"))
    for event in await session.log():
        assert fits(schema["frames"]["event"], event)
        assert fits(schema["events"][event["event_type"]]["payload"], event["payload"])
    assert not fits(schema["commands"]["session.send"]["params"], {"message": 5})
