"""The HTTP API of the hub's page. The kernel checks the caller's token on every request."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

from google.protobuf.json_format import MessageToDict
from pydantic import BaseModel, Field, StringConstraints, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentkernel_cli.clients.a2a.hub import calls
from agentkernel_cli.clients.a2a.hub.conversations import Conversations
from agentkernel_cli.clients.a2a.hub.directory import Agent, Directory, mention_for
from agentkernel_cli.clients.a2a.hub.dispatcher import Dispatcher
from agentkernel_cli.clients.a2a.hub.drafts import Draft, EntryId
from agentkernel_cli.clients.a2a.hub.entries import Entry
from agentkernel_cli.clients.a2a.hub.views import MAX_EXACT_INTEGER, files_of
from agentkernel_cli.clients.a2a.inbound.auth import READ_ONLY, UNREACHABLE, Authenticator, Refusal, token_of
from agentkernel_cli.clients.a2a.outbound.targets import Target
from agentkernel_cli.clients.a2a.urls import web_url
from agentkernel_cli.clients.connection import usage_error
from agentkernel_client import Client, KernelError

# Short, because the token is checked only when a request begins.
_WAIT_SECONDS = 2
_NAME = re.compile(r"[\w-]{1,64}")
_STATUSES = {"unauthorized": 401, "forbidden": 403, "not_found": 404, "conflict": 409}
# No response of the API can be rendered as a page, whatever an agent put in it.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
}
Stripped = Annotated[str, StringConstraints(strip_whitespace=True)]


class _StateQuery(BaseModel):
    conversation: str = ""
    search: str = ""
    limit: Annotated[int, Field(ge=1, le=100_000)] = 100
    since: Annotated[int, Field(ge=0, le=MAX_EXACT_INTEGER)] = 0
    wait: bool = False


class _EntryPath(BaseModel):
    entry: EntryId


class _OutsideAgent(BaseModel, extra="forbid"):
    url: str
    name: Stripped = ""
    token: Stripped = ""


class _LocalAgent(BaseModel, extra="forbid"):
    name: Stripped
    description: str = ""
    prompt: str = ""
    profile: Stripped = ""
    tools: list[str] | None = None


@dataclass(frozen=True)
class _Call:
    request: Request
    kernel: Client
    tenant: str
    token: str


class Api:
    def __init__(
        self, authenticator: Authenticator, conversations: Conversations, directory: Directory, dispatcher: Dispatcher
    ) -> None:
        self._authenticator, self._conversations = authenticator, conversations
        self._directory, self._dispatcher = directory, dispatcher

    def routes(self) -> list[Route]:
        table = [
            ("GET", "state", self._state),
            ("GET", "card", self._card),
            ("POST", "agents", self._add_agent),
            ("DELETE", "agents", self._remove_agent),
            ("POST", "definitions", self._create_agent),
            ("POST", "messages", self._send),
            ("POST", "entries/{entry}/cancel", self._cancel),
            ("POST", "entries/{entry}/resend", self._resend),
            ("GET", "entries/{entry}/files/{index:int}", self._file),
            ("DELETE", "conversations/{conversation}", self._delete_conversation),
        ]
        return [Route(f"/api/{path}", self._endpoint(handle), methods=[method]) for method, path, handle in table]

    def _endpoint(self, handle: Callable[[_Call], Awaitable[object]]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                async with self._authenticator.connected(request, token := token_of(request)) as kernel:
                    role, tenant = kernel.hello["role"], kernel.hello["tenant"]
                    if role == "user":
                        raise Refusal(403, "An end user's token does not work here; use one with the role client.")
                    if role == "observer" and request.method not in ("GET", "HEAD"):
                        raise Refusal(403, READ_ONLY)
                    self._dispatcher.kernel_tokens[tenant] = token
                    result = await handle(_Call(request, kernel, tenant, token))
                return result if isinstance(result, Response) else _json(result or {})
            except Refusal as refusal:
                return refusal.response
            except ValidationError as error:
                first = error.errors()[0]
                return _error(400, f"{'.'.join(map(str, first['loc'])) or 'The request'} is wrong: {first['msg']}.")
            except KernelError as error:
                if error.code in ("unreachable", "closed"):
                    return _error(503, UNREACHABLE)
                return _error(_STATUSES.get(error.code, 400), error.message)

        return endpoint

    async def _state(self, call: _Call) -> object:
        query, changes = _StateQuery.model_validate(dict(call.request.query_params)), self._conversations.changes
        if query.wait and query.since == changes.revision:
            await changes.wait(_WAIT_SECONDS)
        agents = await self._directory.agents(call.kernel)
        summaries = self._conversations.summaries(call.tenant, query.search, query.limit + 1)
        since = query.since if query.since <= changes.revision else 0
        return {
            "revision": changes.revision,
            "tenant": call.tenant,
            "role": call.kernel.hello["role"],
            "agents": [_agent_view(each) for each in agents],
            "problems": self._directory.problems(call.tenant),
            "conversations": summaries[: query.limit],
            "has_more": len(summaries) > query.limit,
            "conversation": self._conversations.view(call.tenant, query.conversation, since),
        }

    async def _card(self, call: _Call) -> object:
        agent_id = call.request.query_params.get("agent", "")
        try:
            return MessageToDict(await self._directory.card(call.tenant, agent_id, call.token))
        except (ValueError, calls.BadResponse) as error:
            raise usage_error(calls.describe(error)) from None

    async def _add_agent(self, call: _Call) -> object:
        given = _OutsideAgent.model_validate_json(await call.request.body())
        if name := given.name.removeprefix("@"):
            _check_name(name)
        if not (given.token.isascii() and given.token.isprintable()):
            raise usage_error("The token has characters that are not printable ASCII; copy it again.")
        try:
            target = calls.with_hub_hint(Target(web_url(given.url), name, given.token))
        except ValueError as error:
            raise usage_error(f"The URL is wrong: {error}.") from None
        try:
            card = await calls.card_of(target)
        except KernelError as error:
            if error.code == "not_found" and (offers := await calls.offers_at(target)):
                return {"offers": offers}
            raise usage_error(error.message) from None
        return _agent_view(self._directory.add(call.tenant, target, card, await self._directory.agents(call.kernel)))

    async def _remove_agent(self, call: _Call) -> None:
        self._directory.remove(call.tenant, call.request.query_params.get("agent", ""))

    async def _create_agent(self, call: _Call) -> None:
        given = _LocalAgent.model_validate_json(await call.request.body())
        _check_name(name := given.name.removeprefix("@"))
        taken = KernelError("conflict", f"There is already an agent @{name}; choose another name.")
        if any(each.name.lower() == mention_for(name) for each in await self._directory.agents(call.kernel)):
            raise taken
        definition: dict[str, Any] = {
            "system_prompt": given.prompt or None,
            "provider": {"profile": given.profile} if given.profile else None,
            "shared_tools": given.tools,
        }
        fields = {key: value for key, value in definition.items() if value is not None}
        try:
            await call.kernel.agent_put(name=name, description=given.description, expected_version=0, **fields)
        except KernelError as error:
            raise taken if error.code == "conflict" else usage_error(error.message) from None
        self._conversations.changes.note()

    async def _send(self, call: _Call) -> object:
        draft = Draft.model_validate_json(await call.request.body())
        agents = await self._directory.agents(call.kernel)
        return {"conversation": self._dispatcher.send(call.tenant, call.token, draft, agents)}

    async def _cancel(self, call: _Call) -> None:
        await self._dispatcher.cancel(self._entry(call), call.token)

    async def _resend(self, call: _Call) -> None:
        self._dispatcher.resend(self._entry(call), call.token)

    async def _file(self, call: _Call) -> Response:
        files, index = files_of(self._entry(call)), call.request.path_params["index"]
        if index >= len(files):
            raise KernelError("not_found", "The message has no such file.")
        headers = _HEADERS | {"Content-Disposition": "attachment"}
        return Response(files[index].raw, headers=headers, media_type="application/octet-stream")

    async def _delete_conversation(self, call: _Call) -> None:
        self._dispatcher.delete(call.tenant, call.request.path_params["conversation"])

    def _entry(self, call: _Call) -> Entry:
        return self._conversations.entry(call.tenant, _EntryPath.model_validate(call.request.path_params).entry)


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise usage_error("A name is typed after @, so it may have only up to 64 letters, digits, - and _.")


def _agent_view(agent: Agent) -> dict[str, object]:
    fields = {name: getattr(agent, name) for name in ("id", "name", "source", "description", "is_checked", "problem")}
    return fields | {"url": ", ".join(agent.replicas) or str(agent.target.url), "has_token": bool(agent.target.token)}


def _json(document: object, status: int = 200) -> Response:
    # ASCII, because an agent's JSON may hold half of a surrogate pair, which UTF-8 cannot encode.
    return Response(json.dumps(document), status, _HEADERS, "application/json")


def _error(status: int, message: str) -> Response:
    return _json({"error": {"code": status, "message": message}}, status)
