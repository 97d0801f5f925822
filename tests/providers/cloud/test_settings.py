"""Which address and credentials the settings select. No request is made, so vendors' addresses can be checked."""

import pytest

from agentkernel_protocol.payloads.providers import ProviderUpdate
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.providers.cloud.access import Access
from agentkernel_server.providers.config.models import traits_of
from agentkernel_server.providers.types import ProviderError
from tests.providers.config.test_catalog import HERE, THERE, after, catalog

AZURE = "https://shop.openai.azure.com"
BEDROCK = "https://bedrock-runtime.{}.amazonaws.com"
INVOKE = "/model/m/invoke-with-response-stream"
PREDICT = "/v1/projects/p/locations/{}/publishers/anthropic/models/m:streamRawPredict"
CLOUDS = {"AWS_REGION": "us-east-1", "CLOUD_ML_REGION": "global", "GOOGLE_CLOUD_PROJECT": "p"}


@pytest.mark.parametrize(
    ("environ", "settings", "url", "cloud"),
    [
        ({}, {"profile": "bedrock"}, BEDROCK.format("us-east-1") + INVOKE, "aws"),
        ({}, {"profile": "bedrock", "region": "eu-west-1"}, BEDROCK.format("eu-west-1") + INVOKE, "aws"),
        ({"AWS_BEARER_TOKEN_BEDROCK": "k"}, {"profile": "bedrock"}, BEDROCK.format("us-east-1") + INVOKE, None),
        ({"AWS_BEARER_TOKEN_BEDROCK": "k"}, {"profile": "bedrock", "region": "r"}, BEDROCK.format("r") + INVOKE, None),
        ({"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": HERE}, {"profile": "bedrock", "region": "r"}, HERE + INVOKE, "aws"),
        ({}, {"profile": "bedrock", "base_url": f"{HERE}/a/", "cloud_credentials": False}, f"{HERE}/a{INVOKE}", None),
        ({}, {"profile": "vertex"}, "https://aiplatform.googleapis.com" + PREDICT.format("global"), "google"),
        (
            {},
            {"profile": "vertex", "region": "eu"},
            "https://aiplatform.eu.rep.googleapis.com" + PREDICT.format("eu"),
            "google",
        ),
        (
            {"CLOUD_ML_REGION": "us-east5"},
            {"profile": "vertex"},
            "https://us-east5-aiplatform.googleapis.com" + PREDICT.format("us-east5"),
            "google",
        ),
        (
            {"ANTHROPIC_FOUNDRY_RESOURCE": "shop"},
            {"profile": "foundry"},
            "https://shop.services.ai.azure.com/anthropic/v1/messages",
            "entra",
        ),
        ({}, {"profile": "foundry", "base_url": AZURE}, f"{AZURE}/anthropic/v1/messages", "entra"),
        ({}, {"profile": "azure", "base_url": AZURE}, f"{AZURE}/openai/v1/responses", "entra"),
        (
            {},
            {"profile": "azure", "base_url": AZURE, "headers": {"Api-Key": "k"}},
            f"{AZURE}/openai/v1/responses",
            None,
        ),
        ({}, {"profile": "azure", "base_url": HERE}, f"{HERE}/openai/v1/responses", None),
        ({}, {"profile": "azure", "base_url": HERE, "cloud_credentials": True}, f"{HERE}/openai/v1/responses", "entra"),
        ({"AZURE_CLIENT_ID": "c"}, {"base_url": AZURE}, f"{AZURE}/openai/v1/responses", None),
        (
            {"AWS_BEARER_TOKEN_BEDROCK": "k"},
            {"base_url": BEDROCK.format("us-east-1") + "/openai/v1"},
            BEDROCK.format("us-east-1") + "/openai/v1/chat/completions",
            None,
        ),
    ],
)
def test_the_operators_settings_give_the_address_and_the_credentials(environ, settings, url, cloud):
    config = catalog(CLOUDS | environ, model="m", **settings).resolve({})
    assert (Access(config).chat_url(), config.credentials_from) == (url, cloud)


@pytest.mark.parametrize("given_by", ["variable", "profile", "host", "session"])
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("", "/openai/v1/responses"),
        ("/openai/v1/", "/openai/v1/responses"),
        ("/openai/v1/chat/completions", "/openai/v1/chat/completions"),
        (
            "/openai/deployments/d/chat/completions?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
        ("/deployments/d/v1", "/deployments/d/v1/chat/completions"),
    ],
)
def test_azure_uses_responses_unless_the_address_names_chat_completions(given_by, path, expected):
    url = AZURE + path
    config = {
        "variable": lambda: catalog({"AZURE_OPENAI_ENDPOINT": url}).profile("azure"),
        "profile": lambda: catalog({"AZURE_OPENAI_API_KEY": "k"}, profile="azure", base_url=url).resolve({}),
        "host": lambda: catalog(base_url=url).resolve({}),
        "session": lambda: after(catalog({"AZURE_OPENAI_ENDPOINT": AZURE}, profile="azure"), {"base_url": url}),
    }[given_by]()
    assert Access(config).chat_url() == AZURE + expected


def test_azure_keeps_a_protocol_that_was_chosen():
    config = after(catalog(profile="azure", protocol="openai", base_url=AZURE), {"base_url": f"{AZURE}/openai/v1"})
    assert config.protocol == "openai"


@pytest.mark.parametrize("profile", ["bedrock", "vertex", "foundry", "azure"])
@pytest.mark.parametrize("is_default", [True, False])
@pytest.mark.parametrize(
    ("update", "is_used"),
    [
        ({"model": "other"}, True),
        ({"base_url": HERE}, True),
        ({"api_key": "own"}, False),
        ({"base_url": THERE}, False),
        ({"base_url": f"{HERE}/another/api"}, False),
        ({"base_url": "https://theirs.openai.azure.com"}, False),
    ],
)
def test_the_machines_credentials_go_only_to_the_operators_address(profile, is_default, update, is_used):
    profiles = {"cloud": {"profile": profile, "base_url": HERE, "cloud_credentials": True}}
    known = catalog(CLOUDS, profiles, profile="cloud")
    config = after(known, update if is_default else update | {"profile": "cloud"})
    assert (config.credentials_from is not None) is is_used


@pytest.mark.parametrize("profile", ["bedrock", "vertex", "foundry", "azure"])
def test_a_tenant_needs_a_grant_for_a_clouds_profile(profile):
    for update in (ProviderUpdate(profile=profile), ProviderUpdate(fallbacks=[profile])):
        with pytest.raises(KernelError, match="not granted"):
            catalog(CLOUDS).check_allowed(update, tenant="acme", privileged=False, allowed_origins=[])


@pytest.mark.parametrize(
    ("environ", "update", "sentence"),
    [
        ({}, {"profile": "bedrock"}, "set AWS_REGION"),
        ({"AWS_REGION": "example.com/"}, {"profile": "bedrock"}, "no valid region"),
        ({"ANTHROPIC_BEDROCK_BASE_URL": HERE}, {"profile": "bedrock"}, "set AWS_REGION"),
        ({}, {"profile": "vertex"}, "set CLOUD_ML_REGION"),
        ({"ANTHROPIC_FOUNDRY_RESOURCE": "example.com/"}, {"profile": "foundry"}, "set ANTHROPIC_FOUNDRY_RESOURCE"),
        (CLOUDS, {"profile": "bedrock"}, "No model is named"),
        *((CLOUDS, {"profile": "bedrock", "model": name}, "not an id") for name in ("..", "a/../b", "a?b", "a%2Fb")),
        *((CLOUDS, {"profile": "vertex", "model": name}, "not an id") for name in ("a/b", "a:predict", "a#", "a;b")),
    ],
)
def test_a_missing_or_bad_setting_is_named(environ, update, sentence):
    assert sentence in after(catalog(environ), update).configuration_error()


@pytest.mark.parametrize(
    ("platform_id", "name"),
    [
        ("anthropic.claude-3-5-haiku-20241022-v1:0", "claude-3-5-haiku-20241022"),
        ("eu.anthropic.claude-sonnet-4-20250514-v1:0", "claude-sonnet-4-0"),
        ("us.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("us-gov.anthropic.claude-sonnet-5-v1:0", "claude-sonnet-5"),
        ("global.anthropic.claude-sonnet-5-6", "claude-sonnet-5-6"),
        ("arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-opus-4-8", "claude-opus-4-8"),
        ("claude-sonnet-4@20250514", "claude-sonnet-4-0"),
        ("claude-opus-4-1@20250805", "claude-opus-4-1"),
        ("claude-opus-5@default", "claude-opus-5"),
        ("claude-sonnet-5-5@default", "claude-sonnet-5-5"),
    ],
)
def test_a_platforms_id_has_the_rules_of_its_model(platform_id, name):
    assert traits_of(platform_id) == traits_of(name) != traits_of("claude-unknown")


def test_vertex_needs_a_project():
    with pytest.raises(ProviderError, match="set ANTHROPIC_VERTEX_PROJECT_ID"):
        Access(catalog({"CLOUD_ML_REGION": "global"}).profile("vertex")).chat_url()


def test_a_clouds_setting_in_another_profile_stops_the_start():
    with pytest.raises(SetupError, match="region of the profile 'openai' has no effect"):
        catalog(profiles={"openai": {"region": "eu"}})
