"""A chat's request with any one value replaced gets a whole stream or a refusal, and never a 500."""

import copy
import json

import httpx
import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import given
from hypothesis import strategies as st

from agentkernel_server.testing import FakeModel
from tests.harness import Kernel
from tests.system.fuzz.fuzzing import fuzz, json_values

TOOLS = [{"name": "ask", "description": "", "parameters": {"type": "object"}}]
FILE = {"type": "file", "mediaType": "text/plain", "url": "data:text/plain,Hi", "filename": "a.txt"}
QUESTION = {"id": "u", "role": "user", "parts": [FILE, {"type": "text", "text": "Hi"}]}
DECISION = {
    "type": "tool-a",
    "toolCallId": "c",
    "state": "approval-responded",
    "approval": {"id": "a", "approved": True},
}
DOCUMENT = {
    "type": "document",
    "source": {"type": "data", "value": "SGk=", "mimeType": "text/plain"},
    "metadata": {"filename": "a"},
}
AG_UI = {"threadId": "g", "runId": "r", "tools": TOOLS}
BODIES = [
    ("ai-sdk", {"id": "s", "messages": [QUESTION], "trigger": "submit-message", "messageId": "u", "tools": TOOLS}),
    ("ai-sdk", {"id": "s", "messages": [QUESTION], "trigger": "regenerate-message"}),
    ("ai-sdk", {"id": "s", "messages": [{"id": "a", "role": "assistant", "parts": [DECISION]}]}),
    (
        "ag-ui",
        AG_UI | {"messages": [{"id": "u", "role": "user", "content": [{"type": "text", "text": "Hi"}, DOCUMENT]}]},
    ),
    (
        "ag-ui",
        AG_UI
        | {"messages": [{"id": "u", "role": "user", "content": "Hi"}, {"id": "v", "role": "user", "content": "Ho"}]},
    ),
    ("ag-ui", AG_UI | {"messages": [{"id": "t", "role": "tool", "toolCallId": "c", "content": "ok"}]}),
    (
        "ag-ui",
        AG_UI | {"messages": [], "resume": [{"interruptId": "a", "status": "resolved", "payload": {"approved": True}}]},
    ),
]


def paths_in(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [(key, *rest) for key, each in items for rest in [(), *paths_in(each)]]


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(FakeModel(check_prefix=False)) as model:
        model.respond_with(lambda request: "Hello")
        kernel = Kernel(tmp_path_factory.mktemp("fuzzed"), "--base-url", model.url, "--model", "scripted").launch()
        try:
            with httpx.Client(base_url=kernel.http_url, timeout=60, trust_env=False) as http:
                yield http
        finally:
            assert kernel.end() == 0
    kernel.check_log()


@fuzz(200)
@given(
    st.sampled_from([(name, body, path) for name, body in BODIES for path in paths_in(body)]),
    json_values | st.just("\0"),
)
def test_a_changed_body_is_answered_or_refused(http, case, value):
    name, body, path = copy.deepcopy(case)
    holder = body
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    response = http.post(f"/v1/ui/{name}", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code in (200, 400, 404, 409, 422), response.text
    if response.status_code == 200:
        assert ('"type":"finish"' if name == "ai-sdk" else '"type":"RUN_FINISHED"') in response.text
