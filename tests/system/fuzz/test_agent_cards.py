"""What another agent publishes is refused with a message, or used only at that agent's own address."""

import asyncio
import json

import httpx
from hypothesis import example, given
from hypothesis import strategies as st

from agentkernel_cli.clients.a2a.outbound import discovery
from agentkernel_cli.clients.a2a.outbound.targets import Target, listed_agents
from agentkernel_client import KernelError
from tests.system.fuzz.fuzzing import changed, damaged, fuzz, json_values

URL = "http://agent.example/"
TARGET = Target(httpx.URL(URL), "", "", is_discovered=True)
COMMON = {
    "name": "Helper",
    "version": "1",
    "capabilities": {"streaming": True, "extensions": [{"uri": "u", "params": {"a": 1}}]},
    "skills": [{"id": "s", "name": "Skill", "tags": ["t"], "security": [{"key": ["read"]}]}],
}
CARD = COMMON | {
    "supportedInterfaces": [{"url": URL, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
    "securitySchemes": {"key": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
}
CARD_0_3 = COMMON | {
    "url": URL,
    "protocolVersion": "0.3.0",
    "preferredTransport": "JSONRPC",
    "additionalInterfaces": [{"url": URL, "transport": "HTTP+JSON"}],
    "security": [{"key": []}],
    "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "K"}, "o": {"type": "oauth2", "flows": {}}},
    "supportsAuthenticatedExtendedCard": True,
}
INDEX = {"agents": [{"name": "a", "description": "", "url": "http://other.example/agents/a/"}]}
ODD_URLS = [
    "http://[",
    "http://a:99999/",
    "//other.example",
    "http://a//other.example/",
    "ftp://a",
    "http://xn--/",
    "0.x",
]


def bodies(*documents):
    originals = st.sampled_from(documents)
    return changed(originals, st.sampled_from(ODD_URLS) | json_values).map(lambda each: json.dumps(each).encode()) | (
        damaged(originals.map(lambda each: json.dumps(each).encode()), [b"\xff", b"\\ud800", b"[" * 2000, b"9" * 5000])
    )


async def served(body, read):
    """No request leaves the process."""
    async with httpx.AsyncClient(transport=httpx.MockTransport(lambda _: httpx.Response(200, content=body))) as http:
        return await read(http, TARGET)


@fuzz(100)
@given(bodies(CARD, CARD_0_3))
@example(json.dumps(CARD | {"\ud800": 1}).encode())
def test_a_damaged_card_is_refused_or_has_a_name(body):
    try:
        assert asyncio.run(served(body, discovery.read_agent)).name.strip()
    except KernelError as error:
        assert URL in error.message


@fuzz(60)
@given(bodies(INDEX))
def test_a_damaged_list_of_agents_names_only_its_own_server(body):
    assert all(each["url"].startswith(URL) for each in asyncio.run(served(body, listed_agents)))


@fuzz(60)
@given(damaged(st.just(b"peers=srv+https:_a2a._tcp.agents.example"), [b".", b"..", b"=", b"a" * 64, b"\xc3\xa9"]))
def test_a_damaged_srv_name_is_refused_or_gives_targets(data):
    try:
        source = discovery.parse_source(data.decode(errors="replace"), "127.0.0.1")  # This sends no query.
    except KernelError as error:
        assert "--discover" in error.message
    else:
        assert source.target("127.0.0.1", 8000).url == f"{source.scheme}://127.0.0.1:8000/"
