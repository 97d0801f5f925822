"""The gateway's own agent card."""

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

from agentkernel_cli.clients.a2a.config import Config
from agentkernel_cli.clients.a2a.parts import INPUT_MODES

_INTERFACES = (("JSONRPC", "1.0"), ("HTTP+JSON", "1.0"), ("JSONRPC", "0.3.0"))


def card_for(config: Config, request_url: str, *, needs_token: bool) -> AgentCard:
    url = config.card.url or request_url
    card = AgentCard(
        name=config.card.name,
        description=config.card.description,
        version=config.card.version,
        supported_interfaces=[
            AgentInterface(url=url, protocol_binding=binding, protocol_version=version)
            for binding, version in _INTERFACES
        ],
        capabilities=AgentCapabilities(
            streaming=True, push_notifications=bool(config.allow_push), extended_agent_card=True
        ),
        default_input_modes=INPUT_MODES,
        default_output_modes=["text/plain"],
        skills=[AgentSkill(**skill.model_dump()) for skill in config.card.skills],
    )
    if needs_token:
        bearer = HTTPAuthSecurityScheme(scheme="bearer", description="An access token for the kernel.")
        card.security_schemes["bearer"].CopyFrom(SecurityScheme(http_auth_security_scheme=bearer))
        card.security_requirements.append(SecurityRequirement(schemes={"bearer": StringList()}))
    return card
