import contextlib
import json
from types import SimpleNamespace

import pytest

from agentkernel_cli.clients.connection import Connection
from agentkernel_cli.clients.evaluation.command import measure
from agentkernel_cli.clients.evaluation.options import Options
from agentkernel_cli.clients.tools.mcp.serving import serve_mcp
from tests.cli.a2a.agents import Gateway
from tests.cli.a2a.conftest import backend, model, model_port, served_kernel  # noqa: F401
from tests.cli.evaluation.benchmarks import Served, Student

_ACTIONS_ONLY = 'tools = ["bench__calculate_expression", "bench__submit"]\n'


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, served_kernel):  # noqa: F811
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), served_kernel, _ACTIONS_ONLY).launch()
    yield gateway
    assert gateway.end() == 0
    assert "Traceback" not in gateway.log, gateway.log


@pytest.fixture(params=["kernel", "a2a"])
def agent(request):
    return request.getfixturevalue("gateway").url if request.param == "a2a" else None


@pytest.fixture
def student(model):  # noqa: F811
    model.respond_with(student := Student())
    return student


@pytest.fixture
def output(tmp_path):
    return tmp_path / "eval.jsonl"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def outcomes(path):
    return [(line["task_id"], line["outcome"]) for line in lines_of(path)]


@pytest.fixture
def serve(backend, tmp_path):  # noqa: F811
    """With `shared`, all of the benchmark's tools are also shared, as `agentkernel mcp` does it."""

    @contextlib.asynccontextmanager
    async def serve(*ids, shared=False, **options):
        async with Served(ids, **options).listening() as served:
            (servers := tmp_path / "servers.json").write_text(
                json.dumps({"mcpServers": {"bench": {"url": served.url}}})
            )
            async with serve_mcp(backend, servers, lambda _: None) if shared else contextlib.nullcontext():
                yield served
        assert served.open_sessions == set()

    return serve


@pytest.fixture
def evaluate(served_kernel, student, output, capsys, monkeypatch):  # noqa: F811
    """Runs the command in this process. A new process would spend two seconds on imports in each test."""
    for signal in ("TRACES", "METRICS"):
        monkeypatch.setenv(f"OTEL_{signal}_EXPORTER", "none")

    async def evaluate(served, **options):
        options = Options(**{"benchmark": served.url, "output": output} | options)
        code = await measure(options, Connection(url=served_kernel.url, token=""))
        printed = capsys.readouterr()
        return SimpleNamespace(code=code, out=printed.out, err=printed.err)

    return evaluate
