"""What an end user's token may send and see. A command, event or field that is not listed here is closed to users."""

from typing import NamedTuple

Fields = dict[str, "Fields | None"]
"""The fields of an object that are kept. `None` keeps a field whole. A list is filtered item by item."""


def _fields(names: str = "", **nested: Fields) -> Fields:
    return dict.fromkeys(names.split()) | nested


class UserCommand(NamedTuple):
    params: Fields
    result: Fields


_CITATION = _fields("url title start end")
_BLOCK = _fields(
    "type text thinking id name input tool_use_id content is_error source",
    citations=_CITATION,
    images=_fields("type source"),
)
_MESSAGE = _fields(
    "message_id session_id run_id role kind created_at text hidden excluded",
    content=_BLOCK,
    metadata=_fields("client_message_id"),
)
_SESSION = _fields("session_id title status created_at updated_at")
_REPORT = _fields(
    "session_id run_id status content partial_preserved stop_reason tool_calls_made output retried", citations=_CITATION
)
_RUN = _REPORT | _fields("phase since_seq created_at finished_at error code retryable")
_APPROVAL = _fields("approval_id session_id call_id status mode tool_name input reason created_at")
_RUN_PARAMS = _fields("wait idempotency_key from_message_id if_busy tools")
_PAGE = _fields("page limit total pages has_more")

FAILURE_FIELDS = _fields("error code retryable run_id")

USER_COMMANDS = {
    "session.send": UserCommand(
        _RUN_PARAMS | _fields("message images audio videos documents client_message_id agent"), _REPORT
    ),
    "session.retry": UserCommand(_RUN_PARAMS, _REPORT),
    "run.get": UserCommand(_fields("run_id wait"), _RUN),
    "run.cancel": UserCommand(_fields("run_id"), _fields("status session_id run_id cancelled")),
    "run.list": UserCommand(_fields("cursor limit"), _fields("next_cursor has_more", runs=_RUN)),
    "tool.execute.result": UserCommand(_fields("call_id result is_error images"), _fields("call_id accepted")),
    "tool.call.ack": UserCommand(_fields("call_id claim_id"), _fields("call_id claimed")),
    "tool.call.list": UserCommand(
        _fields("state cursor limit"),
        _fields("next_cursor has_more", calls=_fields("call_id session_id run_id tool_name state input external")),
    ),
    "tool.call.status": UserCommand(
        _fields("call_id"), _fields("call_id session_id tool_name state result is_error code")
    ),
    "approval.list": UserCommand(_fields("status after_approval_id"), _fields("has_more", approvals=_APPROVAL)),
    "approval.decide": UserCommand(_fields("approval_id approve reason"), _APPROVAL | _fields("accepted")),
    "session.messages": UserCommand(
        _fields("page limit order query role run_id after_message_id omit_media"),
        _PAGE | _fields("session_id order", messages=_MESSAGE),
    ),
    "session.info": UserCommand(_fields(), _fields("session_id", session=_SESSION)),
    "session.state": UserCommand(
        _fields("omit_media"),
        _fields(
            "session_id current_seq partial_text has_more",
            active_run=_fields("session_id run_id status phase"),
            pending_tools=_fields("call_id tool_name"),
            recent_messages=_MESSAGE | _fields("has_tool_use has_tool_result"),
            queued_runs=_fields("run_id created_at"),
        ),
    ),
    "session.list": UserCommand(
        _fields("page limit status query"), _PAGE | _fields(sessions=_SESSION | _fields("message_count summary"))
    ),
    # Each of `events` is filtered by `USER_EVENTS`.
    "events.pull": UserCommand(
        _fields("since_seq limit"), _fields("session_id since_seq current_seq count events has_more")
    ),
    "events.subscribe": UserCommand(
        _fields("session_ids since_seq mode cursors observe"),
        _fields(
            "session_id session_ids subscribed already_subscribed mode replaced_session_ids since_seq current_seq "
            "current_seq_by_session"
        ),
    ),
    "events.unsubscribe": UserCommand(
        _fields("session_ids clear_all"),
        _fields("session_id session_ids unsubscribed was_subscribed removed_session_ids clear_all"),
    ),
}

USER_EVENTS = {
    "run.queued": _fields("position"),
    "run.started": _fields(),
    "run.retrying": _fields(),
    "run.paused": _fields(),
    "run.resumed": _fields(),
    "run.completed": _fields("status tool_calls_made"),
    "run.cancelled": _fields("partial_content preserved"),
    "run.failed": FAILURE_FIELDS,
    "message.added": _fields("message_id role content image_count audio_count"),
    "message.redacted": _fields("message_id"),
    "model.delta": _fields("delta event_type"),
    "model.step": _fields("step message_id stop_reason rejected", citations=_CITATION),
    "model.completed": _fields("content", citations=_CITATION),
    "tool.input.delta": _fields("call_id tool_name delta"),
    "tool.call.observed": _fields("call_id tool_name input external"),
    "tool.call.detached": _fields("call_id tool_name input external"),
    "tool.call.progress": _fields("call_id tool_name progress"),
    "tool.call.cancelled": _fields("call_id"),
    "tool.call.result": _fields("call_id tool_name result is_error code"),
    "approval.updated": _APPROVAL,
    "session.created": _fields("session_id"),
    "session.closed": _fields("session_id"),
    "session.archived": _fields("session_id"),
    "session.unarchived": _fields("session_id"),
    "session.deleted": _fields("session_id"),
}
