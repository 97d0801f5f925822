"""Nodes of two releases run side by side, so the messages between nodes must keep their tags and field order."""

from typing import get_args

import msgspec
import orjson
import pytest

from agentkernel_server.cluster import messages
from agentkernel_server.cluster.frames import EventHead, decode_head
from agentkernel_server.commands.request import response
from agentkernel_server.store.event_codec import EventContext, envelope

CLIENT = messages.ClientIdentity(connection_id="c", tenant="t", role="client")
ON_THE_WIRE = [
    (
        messages.Attach(identity=CLIENT, session_id="s", attachment_id=1, cursor=2, registrations={("run", "r"): b"1"}),
        ["Open", ["c", "t", "client"], "s", 1, 2, {("run", "r"): b"1"}],
    ),
    (
        messages.ForwardCommand(connection_id="c", session_id="s", number=1, attempt="in doubt", frame=b"{}"),
        ["Run", "c", "s", 1, "in doubt", b"{}"],
    ),
    (
        messages.SharedToolChanged(identity=CLIENT, tool_name="n", value=b"1"),
        ["Share", ["c", "t", "client"], "n", b"1"],
    ),
    (messages.HookAnswered(connection_id="c", result=b"{}"), ["HookAnswered", "c", b"{}"]),
    (messages.Sync(number=2, reload_prompts=True), ["Sync", 2, True]),
    (messages.WindowUpdate(connection_id="c", size=1, unread_bytes=2), ["Room", "c", 1, 2]),
    (messages.ClientClosed(connection_id="c", is_final=True), ["Leave", "c", True]),
    (messages.RequestLease(tree="t"), ["Yield", "t"]),
    (messages.Frames(connection_id="c", paced=True, frames=[b"{}"]), ["Frames", "c", True, [b"{}"]]),
    (
        messages.RegistrationChanged(
            connection_id="c", session_id="s", kind="run", name="r", value=b"1", current_seq=2
        ),
        ["Tied", "c", "s", "run", "r", b"1", 2],
    ),
    (messages.Attached(connection_id="c", session_id="s", attachment_id=1), ["Opened", "c", "s", 1]),
    (messages.CommandApplied(connection_id="c", number=1), ["Done", "c", 1]),
    (messages.Detached(connection_id="c", session_id="s", attachment_id=1), ["Moved", "c", "s", 1]),
    (messages.Overflowed(connection_id="c"), ["Overflowed", "c"]),
    (messages.Synced(number=1), ["Synced", 1]),
    (messages.SyncCommands(connection_id="c", session_id="s", number=1), ["SyncCommands", "c", "s", 1]),
    (messages.CommandsSynced(connection_id="c", number=1), ["CommandsSynced", "c", 1]),
]
ADDED_FIELDS = {"Share": ["pool"], "Done": [True], "Leave": [False]}
"""The defaults of the fields that the first release does not send."""
IDENTITY = ["c", "t", "client", None, False, False]


@pytest.mark.parametrize(("message", "wire"), ON_THE_WIRE, ids=[wire[0] for _, wire in ON_THE_WIRE])
def test_a_message_keeps_its_tag_and_field_order(message, wire):
    batch = messages.Batch(sender="node", to_owner=True, link=3, seq=4, messages=[message])
    released = msgspec.msgpack.encode(["node", True, 3, 4, [wire]])
    fields = [IDENTITY if each == IDENTITY[:3] else each for each in wire] + ADDED_FIELDS.get(wire[0], [])
    current = msgspec.msgpack.encode(["node", True, 3, 4, [fields]])
    assert msgspec.msgpack.encode(batch) == current
    assert msgspec.msgpack.decode(released, type=messages.Batch) == batch


def test_a_node_ignores_fields_that_a_later_release_adds():
    later = msgspec.msgpack.encode(["node", True, 3, 4, [["Share", [*IDENTITY, "new"], "n", b"1", "pool", "new"]]])
    assert msgspec.msgpack.decode(later, type=messages.Batch).messages == [
        messages.SharedToolChanged(CLIENT, "n", b"1")
    ]


def test_every_message_and_constant_is_pinned():
    assert {type(message) for message, _ in ON_THE_WIRE} == set(get_args(messages.ToOwner | messages.ToEdge))
    assert get_args(messages.Attempt) == ("first", "in doubt", "done")
    assert get_args(messages.Registration) == ("subscription", "run", "pool", "call", "hook")
    assert (messages.RESULT_SENT, messages.CLOSE_LINK) == (b'"reported"', -1)


def test_an_events_head_is_not_confused_by_its_session_id_or_payload():
    session_id = 'é","event_seq":1,"\\'
    frame = orjson.dumps(envelope(EventContext.of(1, session_id, "r"), "run.failed", 7, "", {"event_seq": 2}))
    assert decode_head(frame) == EventHead("run.failed", session_id, "r", 7, "evt_1_7")


def test_a_responses_payload_is_passed_on_unchanged():
    payload = b'{"big":123456789012345678901234567890,"huge":1e999,"success":true}'
    head = decode_head(response(5, False, orjson.Fragment(payload)))
    assert (head.request_id, head.success, bytes(head.payload)) == (5, False, payload)
