"""The addresses of the cloud platforms that serve Claude, and the settings that they need."""

import re

from agentkernel_server.providers.config.profiles import Platform, ProviderProfile

REGION = r"^[a-z0-9]+(-[a-z0-9]+)*$"
PROJECT = r"^[a-z0-9][a-z0-9.:-]*$"
_RESOURCE = r"[A-Za-z0-9][A-Za-z0-9-]*"
# The model's id goes in the path, where it must not lead the operator's credentials to another API.
_MODEL_IDS: dict[Platform, tuple[str, str]] = {
    "bedrock": (r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9_.:/-]*", "us.anthropic.claude-haiku-4-5-20251001-v1:0, or an ARN"),
    "vertex": (r"[A-Za-z0-9][A-Za-z0-9_.@-]*", "claude-haiku-4-5@20251001"),
}


def regional_url(platform: Platform | None, region: str) -> str:
    """Returns an empty string if the platform has no regions, or if `region` cannot be one."""
    if not re.fullmatch(REGION, region):
        return ""
    if platform == "bedrock":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if platform != "vertex":
        return ""
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com/v1"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com/v1"


def foundry_url(resource: str) -> str:
    return f"https://{resource}.services.ai.azure.com/anthropic" if re.fullmatch(_RESOURCE, resource) else ""


def settings_error(row: ProviderProfile, *, base_url: str, region: str, needs_region: bool, model: str) -> str:
    """Returns a message that says why the platform cannot be called, or an empty string."""
    if row.region_variables and (needs_region or not base_url) and not re.fullmatch(REGION, region):
        example = "us-east-1" if row.platform == "bedrock" else "global"
        return (
            f"The profile '{row.name}' has no valid region; set {row.region_variables[0]}, or region in the profile,"
            f" to one such as {example}."
        )
    if row.platform == "foundry" and not base_url:
        return (
            "The profile 'foundry' has no address; set ANTHROPIC_FOUNDRY_RESOURCE to the resource's name, or set"
            " base_url or ANTHROPIC_FOUNDRY_BASE_URL."
        )
    if model and row.platform in _MODEL_IDS and not re.fullmatch(_MODEL_IDS[row.platform][0], model):
        return (
            f"The model's name is not an id that '{row.name}' can have; give one such as {_MODEL_IDS[row.platform][1]}."
        )
    return ""
