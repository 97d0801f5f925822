import pytest

pytest.register_assert_rewrite("tests.gateway.ui_clients.pages")

from tests.gateway.access.guard import bearer  # noqa: E402
from tests.gateway.ui_clients.pages import Page, node_driver  # noqa: E402
from tests.gateway.ui_clients.transcripts import FORMATS  # noqa: E402

BACKEND_TOKEN = "a-token-for-the-tests-of-ui-clients"


@pytest.fixture(scope="session")
def driver():
    with node_driver() as driver:
        yield driver


@pytest.fixture(scope="session")
def kernel(tmp_path_factory, deploy):
    """Like the shared kernel, but with tokens on."""
    env = {"AGENTKERNEL_TOKEN": BACKEND_TOKEN, "AGENTKERNEL_PROVIDER_RETRY_BASE_MS": "5"}
    kernel = deploy(tmp_path_factory.mktemp("kernel"), "--drain-seconds", 0, env=env).launch()
    yield kernel
    assert kernel.end() == 0
    kernel.check_log()


@pytest.fixture
async def client(kernel, connect):
    """The application's backend."""
    client = await connect(kernel, **bearer(BACKEND_TOKEN))
    await client.call("agent.put", name="support", system_prompt="Help the customer.")
    return client


@pytest.fixture
async def session(kernel, client, connect, model):
    session = await client.session(f"customer/{client.session().id}").use(model)
    yield session
    await (await connect(kernel, **bearer(BACKEND_TOKEN))).call("session.close", session.id)


@pytest.fixture(params=FORMATS)
def protocol(request):
    return request.param


@pytest.fixture
def open_page(driver, protocol, kernel, client, session):
    """Opens a page on `session`, which loads the history. By default its user sees and may approve everything."""

    async def open_page(*, as_backend=False, holds_calls=False, idempotent=False, **grant):
        grant = {"show": ["tools", "thinking"], "can_approve": True} | grant
        issued = await client.call("token.issue", session_prefix="customer/", agent="support", account="ada", **grant)
        page = Page(driver, protocol)
        await page.do(
            "open",
            protocol=protocol,
            url=f"{kernel.http_url}/v1/ui/{protocol}",
            query="?agent=support" if as_backend else "",
            token=BACKEND_TOKEN if as_backend else issued["token"],
            sessionId=session.id,
            holdsCalls=holds_calls,
            idempotent=idempotent,
        )
        return page

    return open_page
