"""A damaged session folder is either refused with the file's name, or imported as a working session."""

import contextlib
import json
import os
import random
import shutil

import orjson
import pytest

from agentkernel_server.errors import SetupError
from agentkernel_server.importer.folder import Folder
from agentkernel_server.importer.split import read_sessions, read_summary
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings
from agentkernel_server.store.event_codec import frames_of
from agentkernel_server.store.rows import EventRow, SessionRow
from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.sqlite import database
from agentkernel_server.store.vault import Vault
from agentkernel_server.util.ids import new_session_key
from tests.store.folders import EXAMPLE, contents, edit_summary, rust_folder

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 300))
CATALOG = Catalog(ProfileSettings(), {}, {})
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2**53, 2**64, 1e308, 0.5, "", " ", "\0", "%b", "é😀", "x" * 300, "\ud800"),
    *([], [[]], [None], [1, 1], {}, {"type": "text"}, {"type": []}, "msg_4", "msg_7", "assistant", "tool_result"),
    *("checkpoint", "include_after", "run.started", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59.9999Z"),
    json.loads("[" * 240 + "]" * 240),
]


def slots(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def with_odd_value(rng, data, is_log):
    records = [json.loads(line) for line in data.splitlines()] if is_log else [json.loads(data)]
    places = list(slots(records))
    holder, key = rng.choice(places)
    other_holder, other_key = rng.choice(places)
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(rng.choice([*ODD_VALUES, *[other_holder[other_key]] * 10])))
    return "\n".join(map(json.dumps, records)).encode()


def with_odd_bytes(rng, data, is_log):
    start = rng.randrange(len(data))
    end = rng.choice([start, start + 1, rng.randrange(start, len(data)), len(data)])
    return data[:start] + rng.choice([b"", b"\n", b'"', b"\\", rng.randbytes(2)]) + data[end:]


def with_lines_moved(rng, data, is_log):
    lines = data.splitlines(keepends=True)
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(0, len(lines)), line)
    return b"".join(lines)


def load(connection, source, copy):
    """Checks each session of the folder, and exports the first."""
    summary, is_rust = read_summary(source)
    for number, records in enumerate(read_sessions(source, summary, is_rust=is_rust)):
        other = copy.with_name("other")
        load_session(connection, records, other if number else copy)
        shutil.rmtree(other, ignore_errors=True)


def load_session(connection, records, copy):
    """Stores the session, reads it back as a kernel would, and exports it."""
    row = SessionRow(new_session_key(), "default", records.summary.session_id)
    folder = Folder.read(records, row, CATALOG)
    transaction = folder.transaction(Vault(), ())
    connection.execute("BEGIN")
    try:
        for sql, values, _ in (transaction.fence, *transaction.statements):
            connection.execute(sql, values)
        rows = connection.execute("SELECT last_seq, first_seq, body FROM events ORDER BY last_seq")
        numbers = [orjson.loads(frame)["event_seq"] for each in rows for frame in frames_of(EventRow(*each), 0)]
        mirror.write_folder(connection, copy, row)
    finally:
        connection.rollback()
    assert numbers == sorted(set(numbers)) and 0 < numbers[0] <= numbers[-1] <= row.last_seq < 2**53
    view = folder.state.visible.view("", folder.state.seeds).messages
    assert [each.call_ids for each in view if each.call_ids] == [each.result_ids for each in view if each.result_ids]
    CATALOG.resolve(folder.state.provider_override).wire()


def without_key(folder):
    """Returns the folder's contents without `key_origin`, which an import drops because exports have no API key."""
    summary = json.loads((folder / "session.json").read_bytes())
    summary["settings"]["provider"].pop("key_origin", None)
    return contents(folder) | {"session.json": summary}


def native_folder(place):
    shutil.copytree(EXAMPLE / "sessions/demo", place)
    ids = [json.loads(line)["message_id"] for line in (place / "messages.jsonl").read_bytes().splitlines()]
    stretch = {"start_id": ids[1], "end_id": ids[2]}
    rules = {"trim": {"mode": "include_after", "message_id": ids[0]}, "excluded": [stretch], "muted": [stretch]}
    edit_summary(place, context={"rules": rules}, seeds=[{"seed_id": "s", "kind": "pin", "content": "Tea."}])
    return place


def rust_server_folder(place):
    return rust_folder(place, "s", {"protocol": "claude", "base_url": "http://127.0.0.1:1", "api_key": "k"})


@pytest.mark.parametrize("make", [native_folder, rust_server_folder])
def test_a_damaged_folder_is_refused_by_name_or_imported_whole(make, tmp_path):
    source, first, second = make(tmp_path / "source"), tmp_path / "first", tmp_path / "second"
    originals, refused = contents(source), 0
    with contextlib.closing(database.connect(tmp_path / "data")) as connection:
        for seed in range(EXAMPLES):
            rng = random.Random(seed)
            name = rng.choice(sorted(originals))
            damage = rng.choice([with_odd_value] * 4 + [with_odd_bytes, with_lines_moved])
            (source / name).write_bytes(damage(rng, originals[name], name.endswith(".jsonl")))
            try:
                load(connection, source, first)
            except SetupError as error:
                assert str(error).startswith(f"{source}{os.sep}"), seed
                refused += 1
            else:
                load(connection, first, second)
                assert without_key(second) == without_key(first), seed
                shutil.rmtree(first)
                shutil.rmtree(second)
            (source / name).write_bytes(originals[name])
    assert 0 < refused < EXAMPLES
