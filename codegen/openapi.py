"""Builds the OpenAPI document that the kernel serves at /v1/openapi.json."""

import json
import re

from agentkernel_protocol.base import Code, Json
from agentkernel_protocol.commands import CONNECTION_COMMANDS
from agentkernel_protocol.frames import MAX_SESSION_ID_LENGTH, PROTOCOL_VERSION
from agentkernel_server.gateway.statuses import STATUSES
from codegen._table import params_of
from codegen.schema import protocol_schema

_STREAMED = ("session.send", "session.retry")
_EVENT_SEQ = {"type": "integer", "minimum": 0, "maximum": 10**15 - 1}
# The failures of HTTP itself, whose status is not the usual one for their code.
_OTHER_FAILURES: dict[int, tuple[Code, str]] = {
    401: ("forbidden", "the token is missing, unknown, revoked or expired"),
    408: ("invalid_request", "the body stopped arriving"),
    413: ("limit_exceeded", "the body is larger than `max_frame_bytes`"),
    415: ("invalid_request", "the body is not `application/json`"),
    503: ("overloaded", "the kernel is full or stopping"),
}
_FAILURE_STATUSES = sorted({*STATUSES.values(), *_OTHER_FAILURES})
_DESCRIPTION = (
    "The kernel's commands, and a session's events. An HTTP request is never asked to run a tool, so `tool.register` "
    "takes only `external` tools, and the commands that need a lasting connection are only on the WebSocket at `/ws`."
)


def document() -> Json:
    schema = protocol_schema()
    commands = [name for name in schema["commands"] if name not in CONNECTION_COMMANDS]
    paths = {f"/v1/commands/{name}": {"post": _command(schema, name)} for name in commands}
    paths["/v1/sessions/{id}/events"] = {"get": _events()}
    responses = {f"Failure{status}": _failure(status) for status in _FAILURE_STATUSES}
    frames = {"AnyEvent": _any_event(schema), "FailedResponse": _response_frame(False, _ref("Failure"))}
    built = {
        "openapi": "3.1.0",
        "info": {"title": "AgentKernel", "version": str(PROTOCOL_VERSION), "description": _DESCRIPTION},
        # A kernel that has no tokens needs none.
        "security": [{"bearer": []}, {}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "responses": responses,
            "schemas": _used(schema["$defs"] | frames, [paths, responses]),
        },
    }
    return dict(json.loads(json.dumps(built).replace('"#/$defs/', '"#/components/schemas/')))


def _command(schema: Json, name: str) -> Json:
    command = schema["commands"][name]
    success = _response_frame(True, command["result"])
    answer: Json = {"description": "The command's response.", "content": {"application/json": {"schema": success}}}
    if name in _STREAMED:
        answer["content"] |= _event_stream(success)
        answer["description"] += (
            " With `Accept: text/event-stream`, the run's events come first, and the response may be a failure."
        )
    return {
        "operationId": name.replace(".", "_"),
        "tags": [name.partition(".")[0]],
        "summary": command["description"],
        "description": f"The lowest role that may send it is `{command['role']}`.",
        "requestBody": {"required": True, "content": {"application/json": {"schema": _request_frame(schema, name)}}},
        "responses": {"200": answer, **_failures(_FAILURE_STATUSES)},
    }


def _request_frame(schema: Json, name: str) -> Json:
    command, params = schema["commands"][name], params_of(schema, name)
    fields = schema["$defs"]["CommandFrame"]["properties"]
    session_id = fields["session_id"] | {"maxLength": MAX_SESSION_ID_LENGTH}
    required = ["payload"] if params.get("required") else []
    # A `run_id` in the payload names the session too.
    if command["scope"] == "session" and "run_id" not in params["properties"]:
        required.insert(0, "session_id")
        session_id = {"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_SESSION_ID_LENGTH}
    properties = {"session_id": session_id, "payload": command["params"], "request_id": fields["request_id"]}
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _response_frame(success: bool, payload: Json) -> Json:
    properties = {
        "type": {"const": "response"},
        "request_id": {"type": ["string", "number"]},  # The kernel accepts any number, and repeats it.
        "success": {"const": success},
        "payload": payload,
    }
    return {"type": "object", "properties": properties, "required": list(properties)}


def _events() -> Json:
    def parameter(name: str, place: str, schema: Json, description: str) -> Json:
        return {"name": name, "in": place, "required": place == "path", "schema": schema, "description": description}

    session_id = {"type": "string", "minLength": 1, "maxLength": MAX_SESSION_ID_LENGTH}
    description = "The stream stays open for new events. If the kernel ends it, the last frame is a failed response."
    return {
        "operationId": "follow_events",
        "tags": ["events"],
        "summary": "Replays a session's events, and then sends live ones.",
        "parameters": [
            parameter("id", "path", session_id, "The session's id."),
            parameter("since_seq", "query", _EVENT_SEQ, "The last `event_seq` that you have. If absent, 0."),
            parameter("Last-Event-ID", "header", _EVENT_SEQ, "Takes the place of `since_seq`."),
        ],
        "responses": {
            "200": {"description": description, "content": _event_stream()},
            **_failures([400, 401, 403, 404, 409, 422, 429, 500, 503]),
        },
    }


def _event_stream(*other_frames: Json) -> Json:
    """OpenAPI 3.1 has no keyword for a stream's items, so the schema is that of one event, as in 3.2's `itemSchema`."""
    frame = {"anyOf": [_ref("AnyEvent"), *other_frames, _ref("FailedResponse")]}
    properties = {
        "id": {"type": "string", "description": "The event's `event_seq`. A response has no id."},
        "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": frame},
    }
    event = {"description": "One server-sent event.", "type": "object", "properties": properties, "required": ["data"]}
    return {"text/event-stream": {"schema": event}}


def _any_event(schema: Json) -> Json:
    kinds = [
        {
            "title": name,
            "description": event["description"],
            "properties": {"event_type": {"const": name}, "payload": event["payload"]},
        }
        for name, event in schema["events"].items()
    ]
    return {"allOf": [schema["frames"]["event"], {"oneOf": kinds}]}


def _failures(statuses: list[int]) -> Json:
    return {str(status): {"$ref": f"#/components/responses/Failure{status}"} for status in statuses}


def _failure(status: int) -> Json:
    codes = {code: f"`{code}`" for code, usual in STATUSES.items() if usual == status}
    if status in _OTHER_FAILURES:
        code, cause = _OTHER_FAILURES[status]
        codes[code] = f"`{code}` because {cause}"
    frame = {
        "allOf": [_ref("FailedResponse"), {"properties": {"payload": {"properties": {"code": {"enum": [*codes]}}}}}]
    }
    return {
        "description": f"A failure with the code {', or '.join(codes.values())}.",
        "content": {"application/json": {"schema": frame}},
    }


def _ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _used(definitions: Json, users: object) -> Json:
    """Returns the definitions that `users` refers to, directly or through other definitions."""
    found: Json = {}
    while names := set(re.findall(r'"#/\$defs/([^"]+)"', json.dumps(users))) - found.keys():
        users = added = {name: definitions[name] for name in names}
        found |= added
    return dict(sorted(found.items()))


def outputs() -> dict[str, str]:
    return {"kernel/agentkernel_server/gateway/http/openapi.json": json.dumps(document(), indent=2) + "\n"}
