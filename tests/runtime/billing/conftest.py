import pytest

PRICE = "{input = 2, output = 10, cache_read = 0.5}"


@pytest.fixture
async def priced_kernel(new_kernel, model, tmp_path):
    """Starts a kernel whose default model costs `PRICE`. The profile `spare` costs half, and `unpriced` is unknown."""

    async def start(*flags, **options):
        server = f'base_url = "{model.url}"\nprotocol = "openai"\ntenants = ["*"]\n'
        config = f"""profile = "main"
[profiles.main]\n{server}model = "main"\nmax_tokens = 100\nprice = {PRICE}
[profiles.spare]\n{server}model = "spare"\nprice = {{input = 1, output = 5}}
[profiles.serial]\n{server}model = "serial"\nmax_concurrency = 1
[profiles.unpriced]\n{server}model = "unpriced"
"""
        folder = tmp_path / "priced"
        for data_dir in ("data", "node0/data", "node1/data", "node2/data"):
            (folder / data_dir).mkdir(parents=True)
            (folder / data_dir / "config.toml").write_text(config)
        return await new_kernel(*flags, folder=folder, **options)

    return start


@pytest.fixture
async def client(priced_kernel, connect):
    return await connect(await priced_kernel())


@pytest.fixture
def session(client):
    return client.session()
