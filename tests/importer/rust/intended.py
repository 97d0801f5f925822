"""How this kernel differs from the Rust server on purpose, as far as the transcript shows it."""

import re

ANY = ("*",)
"""In place of record names, for a difference that most records of a command have."""
SUCCESS = "response.success value"
REPORT = "events[tool_chain.diagnosed].payload.report"

# The key is the first cell of a row in docs/from-rust.md. Each entry names records, then the differences that every one
# of those records must have. In both, `*` stands for any text.
INTENDED = {
    "Who gets a tool request": [
        (
            ("sender is not registrar", "registrar is passive", "subscriber executes"),
            "events[tool.call.request] missing",
        ),
        (("registrar saw", "passive saw"), "events[tool.call.request] extra"),
    ],
    "Usage that the provider does not report": [(ANY, "*payload.usage.*put_tokens value", "*.payload.*_tokens value")],
    "Tool input": [
        (("wrong type arg",), "events[tool.call.request] missing", "events[tool.call.result].payload.is_error value"),
    ],
    "Tool with no schema": [(("register no schema",), SUCCESS)],
    "Tool with no session": [
        (("list in session",), "response.payload.count value", "response.payload.tools[g] extra"),
        (("call global",), "events[tool.call.request] extra"),
        (("info archived", "info closed", "info reopened", "info deleted"), "response.payload.tool_count value"),
    ],
    "Result that is not a string": [
        (("result obj", "result noresult", "result null"), "events[tool.call.result].payload.result value"),
    ],
    "Response to a result": [(("result unknown call", "result after reconnect"), "response type")],
    "Repeated calls": [
        (("loop",), "events[tool.call.request] extra", "events[tool.call.result] extra"),
        (("global beside own", "call in fork"), f"{REPORT}.complete_tool_call_ids length", f"{REPORT}.*_count value"),
    ],
    "Cancel during a call": [
        (("cancel in tool",), "events[tool.call.result] extra", "events[response].payload.tool_calls_made value"),
    ],
    "Tool list": [(("tool.list",), "response.payload.tools order", "response.payload.tools[min].client_id value")],
    "Event numbers": [
        (ANY, "*.event_seq value", "response.payload.current_seq* value"),
        (("read events.pull", "pull since"), "response.payload.count value"),
        (("sub replay",), "response.payload.replayed* value"),
    ],
    "Cursors after a move": [(("sub ahead",), SUCCESS), (("sub c",), "response.payload.replaced_session_ids length")],
    "Subscribing again": [
        (("sub many", "sub replay"), "response.payload.replaced_session_ids length"),
        (("sub replay",), "response.payload.already_subscribed value"),
    ],
    "`tool.registered`": [(("register subscribed", "sub replay", "pull since"), "*events[tool.registered] missing")],
    "`tool_chain.diagnosed`": [
        (
            (
                *("call dotted", "call chinese", "call global", "call in fork", "claude tool", "tool trip"),
                *("two tools", "missing arg", "wrong type arg", "unknown tool", "result *", "loop", "tool timeout"),
                *("sender is not registrar", "registrar is passive", "registrar gone", "subscriber *"),
            ),
            "events[tool_chain.diagnosed] missing",
        ),
        (("send seeds", "claude think", "claude tool"), f"{REPORT}.*_message_count value"),
    ],
    "Ids that were empty": [
        (ANY, "*.trace_id value", "response.payload.session.active_context_id value"),
        (ANY, "*messages[user].run_id value", "*messages[result].run_id value"),
        (("cancel in tool", "sub many"), "response.payload.session_id value"),
        (("unarchive",), "events[session.unarchived].payload type"),
        (("int request id",), "response.request_id type"),
    ],
    "Checkpoint event": [(("send trim checkpoint",), "events[context.updated].run_id value")],
    "Thinking blocks": [
        (ANY, "*.content[text].reasoning_content missing", "*.content[thinking] extra"),
        (("messages claude",), "response.payload.messages[assistant].content order"),
    ],
    "Media blocks": [(("messages media",), "*messages[user].content order", "*messages[user].content[text] missing")],
    "Message kind": [(ANY, "*messages[result].kind value")],
    "Insert during a run": [
        (("busy insert",), "events[message.added] missing"),
        (("busy messages",), "response.payload.messages[user] missing", "response.payload.total value"),
        (("cancel in tool",), "events[message.added] extra"),
        (("messages cancelled",), "response.payload.messages order"),
        (("send after cancel",), f"{REPORT}.*_ids length", f"{REPORT}.sanitized_message_count value"),
    ],
    "Blank message": [(("send spaces",), SUCCESS, "events[*] missing")],
    "Retry after a cancel": [(("retry partial",), SUCCESS, "events[*] extra")],
    "Cancel with no `run_id`": [(("unknown session: run.cancel",), SUCCESS)],
    "Unknown session": [
        (("unknown session: session.close", "unknown session: session.*archive"), SUCCESS),
        (("unknown session: context.preview",), "response.payload.active_context.context_id value"),
        (("list after ghosts",), "*.sessions[ghost*] extra", "*.sessions[ghost*] missing", "*.total value"),
        (("list end",), "response.payload.total value", "response.payload.pages value"),
    ],
    "Title and summary": [(ANY, "response.payload.session*.title value", "response.payload.sessions[*].summary value")],
    "Status": [(("unarchive", "info reopened"), "response.payload.session.status value")],
    "Session metadata": [(("fork tools",), "response.payload.session.metadata.tools missing")],
    "Paging": [
        (("messages strlimit",), "*.limit value", "*.pages value", "*.messages[*] missing"),
        (("messages zero",), "response.payload.pages value"),
    ],
    "Token estimates": [(ANY, "*.estimated_tokens value", "*.token_estimate value")],
    "Rule for an unknown message": [(("trim ghost", "exclude ghost"), SUCCESS, "events[context.updated] missing")],
    "Trim with no `mode`": [(("unknown session: context.trim.set",), SUCCESS)],
    "Context mode": [(("exclude", "exclude one"), "*context.mode value")],
    "Preview": [(ANY, "response.payload.preview value"), (("preview seeds",), "response.payload.seeds order")],
    "Reading a key": [(ANY, "response.payload.provider.api_key value")],
    "Empty `api_key` or `model`": [(("provider empty key", "provider empty model"), SUCCESS)],
    "`max_tokens` and `temperature`": [(ANY, "*.provider.max_tokens type", "*.provider.temperature type")],
    "`supports_image`": [
        (ANY, "response.payload.provider.supports_image value"),
        (("image default",), SUCCESS, "events[*] extra"),
    ],
    "Retries": [
        (("500 once", "429 x4"), "events[run.retrying].payload.max_* value"),
        (("429 x4",), SUCCESS, "events[*] missing", "events[run.failed] extra"),
        (("empty reply",), "events[run.retrying] extra"),
        (("list end",), "response.payload.sessions[e5].message_count value"),
    ],
    "Error text": [
        (ANY, "*.payload.error value", "*.payload.stage value"),
        (("unknown session: session.retry", "retry finished", "loop"), "*.payload.source value"),
        (("missing arg", "wrong type arg", "unknown tool", "tool timeout"), "*[tool.call.result].payload.result value"),
        (("messages cancelled",), "*.messages[result].text value", "*.content[tool_result].content value"),
    ],
    "Version": [(("hello",), "response.payload.server_version value")],
}

# Not a difference of the kernel's: on Claude's API the scripted model reports at least one output token.
CAUSED_BY_THE_SCRIPTED_MODEL = {
    "Usage": [(("claude think", "claude tool"), "*.output_tokens value", "*.total_tokens value")]
}


def reconcile(found, intended):
    """Takes pairs of a record's name and a difference.

    Returns the pairs that the table does not have, and the table's entries that nothing matched.
    """
    entries = [
        (name, what)
        for rows in intended.values()
        for names, *differences in rows
        for name in names
        for what in differences
    ]
    patterns = {entry: re.compile(re.escape("\n".join(entry)).replace(r"\*", ".*")) for entry in entries}
    unexpected, unused = [], set(entries)
    for name, difference in found:
        matched = {entry for entry, pattern in patterns.items() if pattern.fullmatch(f"{name}\n{difference.what}")}
        unused -= matched
        if not matched:
            unexpected.append((name, difference))
    return unexpected, sorted(unused)
