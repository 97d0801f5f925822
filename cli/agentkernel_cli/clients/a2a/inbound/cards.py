"""The agent cards that the gateway serves."""

import hashlib
import json

from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    HTTPAuthSecurityScheme,
    SecurityRequirement,
    SecurityScheme,
    StringList,
)
from starlette.requests import Request
from starlette.responses import Response

from agentkernel_cli.clients.a2a.inbound.config import Card, Config, Skill
from agentkernel_cli.clients.a2a.inbound.published import url_of
from agentkernel_cli.clients.a2a.parts import INPUT_MODES
from agentkernel_client.types import Agent

_INTERFACES = (("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3.0"))
_MAX_AGE_SECONDS = 60


def card_for(config: Config, agent: Agent | None, base_url: str, *, needs_token: bool) -> AgentCard:
    name = agent["name"] if agent else ""
    content, url = _content_of(config, agent) if agent else config.card, url_of(config.card.url or base_url, name)
    card = AgentCard(
        name=content.name,
        description=content.description,
        version=content.version,
        supported_interfaces=[
            # A REST client appends paths that start with a slash.
            AgentInterface(
                url=url.rstrip("/") if binding == "HTTP+JSON" else url,
                protocol_binding=binding,
                protocol_version=version,
            )
            for binding, version in _INTERFACES
        ],
        capabilities=AgentCapabilities(
            streaming=True, push_notifications=bool(config.allow_push), extended_agent_card=True
        ),
        default_input_modes=INPUT_MODES,
        default_output_modes=[
            *([] if config.output_schema_of(name) else ["text/plain"]),
            "application/json",
            "image/*",
        ],
        skills=[AgentSkill(**skill.model_dump()) for skill in content.skills],
    )
    if needs_token:
        bearer = HTTPAuthSecurityScheme(scheme="bearer", description="An access token for the kernel.")
        card.security_schemes["bearer"].CopyFrom(SecurityScheme(http_auth_security_scheme=bearer))
        card.security_requirements.append(SecurityRequirement(schemes={"bearer": StringList()}))
    return card


def _content_of(config: Config, agent: Agent) -> Card:
    name, options = agent["name"], config.agents.get(agent["name"])
    description = agent["description"].strip() or f"The agent {name}."
    skills = (options and options.skills) or [Skill.model_construct(id=name, name=name, description=description)]
    return Card.model_construct(name=name, description=description, version=str(agent["version"]), skills=skills)


def cacheable(request: Request, document: object) -> Response:
    body = json.dumps(document, ensure_ascii=False).encode()
    tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    # A caller with a token gets the agents of its own tenant.
    audience = "private" if "authorization" in request.headers else "public"
    headers = {"ETag": tag, "Cache-Control": f"{audience}, max-age={_MAX_AGE_SECONDS}", "Vary": "Authorization"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")
