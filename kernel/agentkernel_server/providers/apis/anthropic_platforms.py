"""How the body of a request for Anthropic Messages differs on Bedrock and Vertex AI."""

from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.request.writer import Item

# Anthropic's SDK sends its newest version instead, which Bedrock refuses for some models.
VERSIONS = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}


def for_platform(settings: Item, config: ProviderConfig) -> Item:
    if config.platform not in VERSIONS:
        return settings
    body = {"anthropic_version": VERSIONS[config.platform], **settings}
    del body["model"]  # It is in the URL.
    if config.platform == "bedrock":
        del body["stream"]
        if betas := config.headers.get("anthropic-beta"):  # Bedrock ignores the header.
            body["anthropic_beta"] = betas.replace(",", " ").split()
    return body
