"""Which provider the settings and the environment select. No request is made, so vendors' addresses can be checked."""

import pytest

from agentkernel_protocol.payloads.providers import KEY_MASK, ProviderUpdate
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.resolved import ProfileSettings

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"
HERE, THERE = "http://127.0.0.1:1", "http://127.0.0.1:2"
KEYS = {"OPENAI_API_KEY": "o", "ANTHROPIC_API_KEY": "a"}


def catalog(environ=None, profiles=None, **default):
    tables = {name: ProfileSettings(**table) for name, table in (profiles or {}).items()}
    return Catalog(ProfileSettings(**default), tables, environ or {})


def target(config):
    api = APIS[config.protocol]
    return api.url(config, api.chat_path), config.api_key


def after(known, *updates):
    override = {}
    for update in updates:
        override = known.merge(override, ProviderUpdate(**update))
    return known.resolve(override)


@pytest.mark.parametrize(
    ("environ", "default", "expected"),
    [
        (KEYS, {}, (f"{OPENAI}/responses", "o")),
        ({"CLAUDE_API_KEY": "c\n"}, {}, (f"{ANTHROPIC}/messages", "c")),
        (KEYS, {"protocol": "anthropic"}, (f"{ANTHROPIC}/messages", "a")),
        (KEYS, {"protocol": "openai"}, (f"{OPENAI}/chat/completions", "o")),
        (KEYS, {"base_url": "api.openai.com"}, (f"{OPENAI}/responses", "o")),
        (KEYS, {"base_url": HERE}, (f"{HERE}/v1/chat/completions", "")),
        (KEYS, {"base_url": "http://api.openai.com"}, ("http://api.openai.com/v1/responses", "")),
        (KEYS, {"profile": "openai", "base_url": HERE}, (f"{HERE}/v1/responses", "")),
        (KEYS | {"OPENAI_BASE_URL": HERE}, {}, (f"{HERE}/v1/chat/completions", "o")),
        (KEYS | {"OPENAI_BASE_URL": HERE}, {"base_url": OPENAI}, (f"{OPENAI}/responses", "")),
        ({"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": HERE}, {}, (f"{HERE}/v1/messages", "a")),
        (KEYS, {"protocol": "ollama"}, ("http://127.0.0.1:11434/api/chat", "")),
        ({"K": "k"}, {"base_url": HERE, "api_key_env": "K"}, (f"{HERE}/v1/chat/completions", "k")),
        (
            {"AZURE_OPENAI_API_KEY": "z"},
            {"profile": "azure", "base_url": "https://x.openai.azure.com"},
            ("https://x.openai.azure.com/openai/v1/responses", "z"),
        ),
    ],
)
def test_the_default_provider_comes_from_the_settings_and_then_the_environment(environ, default, expected):
    assert target(catalog(environ, **default).resolve({})) == expected


def test_bare_variables_configure_nothing():
    assert not catalog({"API_KEY": "k", "BASE_URL": HERE, "MODEL": "m"}).configured


@pytest.mark.parametrize(
    ("protocol", "path", "expected"),
    [
        ("openai", "/", "/v1/chat/completions"),
        ("openai", "/api/v3", "/api/v3/chat/completions"),
        ("openai", "/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("openai", "/gateway", "/gateway/v1/chat/completions"),
        ("openai", "/d/x/chat/completions?api-version=1", "/d/x/chat/completions?api-version=1"),
        ("openai_responses", "/v1/responses", "/v1/responses"),
        ("claude", "/anthropic", "/anthropic/v1/messages"),
        ("claude", "/v1/chat/completions", "/v1/messages"),
        ("ollama", "/v1", "/api/chat"),
        ("ollama", "/box/api/chat", "/box/api/chat"),
    ],
)
def test_a_base_url_may_be_a_host_a_version_or_the_endpoint(protocol, path, expected):
    assert target(catalog(protocol=protocol, base_url=HERE + path).resolve({}))[0] == HERE + expected


@pytest.mark.parametrize(
    ("updates", "key"),
    [
        ([{"model": "other"}], "operator"),
        ([{"base_url": f"{HERE}/v2", "api_key": KEY_MASK}], "operator"),
        ([{"base_url": THERE, "api_key": KEY_MASK}], ""),
        ([{"base_url": "https://127.0.0.1:1"}], ""),
        ([{"base_url": ANTHROPIC}], ""),
        ([{"profile": "anthropic", "base_url": THERE}], ""),
        ([{"api_key": "own"}, {"api_key": ""}, {"api_key": KEY_MASK}], "own"),
        ([{"api_key": "own"}, {"base_url": THERE}], ""),
        ([{"api_key": "own"}, {"profile": "anthropic"}], "a"),
        ([{"api_key": "own"}, {"reset": True}], "operator"),
        ([{"api_key": "own", "temperature": 1}, {"unset": ["temperature"]}], "own"),
        ([{"base_url": "https://other.example/v1", "api_key": "own"}, {"unset": ["base_url"]}], "operator"),
        ([{"base_url": THERE, "api_key": "own"}, {"base_url": HERE}, {"base_url": THERE}], ""),
    ],
)
def test_a_key_goes_only_to_the_origin_that_it_was_given_for(updates, key):
    assert after(catalog(KEYS, base_url=HERE, api_key="operator"), *updates).api_key == key


def test_a_sessions_key_does_not_follow_a_default_that_moved():
    override = catalog(base_url=HERE).merge({}, ProviderUpdate(api_key="own"))
    assert catalog(base_url=THERE).resolve(override).api_key == ""


@pytest.mark.parametrize(
    ("update", "through_sdk"),
    [({}, True), ({"api_key": "own"}, False), ({"base_url": HERE}, False), ({"protocol": "claude"}, False)],
)
def test_a_vendors_sdk_serves_only_its_own_key_at_its_own_host(update, through_sdk):
    assert after(catalog(KEYS), update).goes_through_sdk is through_sdk
    assert not after(catalog(KEYS | {"OPENAI_BASE_URL": HERE}), update).goes_through_sdk


def test_a_profile_that_was_removed_does_not_become_the_default():
    config = catalog(KEYS).resolve({"profile": "gone", "model": "m"})
    assert "'gone' is no longer in config.toml" in config.configuration_error()
    assert config.api_key == ""


@pytest.mark.parametrize(
    ("profiles", "sentence"),
    [
        ({"a": {"base_url": "ftp://host"}}, "base_url of the profile 'a' must be an http or https address"),
        ({"a": {"base_url": "http://user:hunter2@host"}}, "no user name or password"),
        ({"a": {"model": "m"}}, "names no provider"),
        ({"a": {"profile": "b"}, "b": {"profile": "a"}}, "does not lead back"),
        ({"a": {"base_url": HERE, "fallbacks": ["b"]}}, "There is no profile 'b'"),
        ({"a": {"base_url": HERE, "api_key_env": "hunter2"}}, "is not set"),
        ({"default": {"base_url": HERE}}, "rename it"),
    ],
)
def test_a_bad_profile_stops_the_start_with_a_clear_error(profiles, sentence):
    with pytest.raises(SetupError, match=sentence) as caught:
        catalog(profiles=profiles)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("update", "allowed"),
    [
        ({"profile": "ours", "model": "m", "fallbacks": ["default"]}, True),
        ({"base_url": f"{THERE}/v1", "api_key": "own"}, True),
        ({"profile": "theirs"}, False),
        ({"profile": "openai"}, False),
        ({"profile": "missing"}, False),
        ({"fallbacks": ["theirs"]}, False),
        ({"base_url": f"{THERE}0"}, False),
        ({"extra_body": {"n": 2}}, False),
    ],
)
def test_a_client_is_limited_to_its_tenants_profiles_and_the_allowed_origins(update, allowed):
    known = catalog(profiles={"ours": {"base_url": HERE, "tenants": ["acme"]}, "theirs": {"profile": "ours"}})
    asked = {"update": ProviderUpdate(**update), "tenant": "acme", "allowed_origins": [f"{THERE}/"]}
    known.check_allowed(**asked, privileged=True)
    try:
        known.check_allowed(**asked, privileged=False)
        code = None
    except KernelError as error:
        code = error.code
    assert code == (None if allowed else "forbidden")
