import asyncio
import re
import shlex
import shutil
import sys

import pytest

from tests.harness.go import MODULE, go

# With an empty build cache, the standard library is compiled first.
pytestmark = pytest.mark.timeout(600)

MANUAL = (MODULE.parents[1] / "docs/sdk-go.md").read_text()
AROUND_THE_EXAMPLES = """package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"agentkernel.internal/agentkernel"
	"agentkernel.internal/agentkernel/protocol"
)

func main() {}
"""


def install_as_documented(folder):
    go("mod", "init", "example.test/app", cwd=folder)
    for line in re.search(r"```sh\n(.*?)```", MANUAL, re.S)[1].splitlines():
        _, *arguments = shlex.split(line)
        go(*(each.replace("/path/to/AgentKernel/sdk/go", str(MODULE)) for each in arguments), cwd=folder)


def test_the_go_tests_pass_under_the_race_detector(tmp_path):
    if go("env", "CGO_ENABLED").strip() != "1":
        pytest.skip("needs a C compiler for the Go toolchain's race detector")
    output = go(
        "test", "-race", "-count=1", "-timeout=5m", ".", AGENTKERNEL_TEST_PYTHON=sys.executable, TMPDIR=tmp_path
    )
    assert re.fullmatch(r"ok\s+\S+\s+[\d.]+s\n", output), output


async def test_the_quickstart_runs_from_a_clean_module(tmp_path, new_kernel, model):
    app = shutil.copytree(MODULE / "examples/quickstart", tmp_path / "app")
    install_as_documented(app)
    kernel = await new_kernel("--protocol", "ollama", model=model)

    output = await asyncio.to_thread(go, "run", ".", cwd=app, AGENTKERNEL_URL=kernel.url)

    result = model.requests[-1].turns[-1]
    assert (result.role, model.requests[0].tools) == ("tool", ["get_time"])
    assert re.fullmatch(r"[\d-]{10} [\d:]{8}", result.text)
    assert result.text in output


def test_the_manuals_examples_compile(tmp_path):
    examples = re.findall(r"```go\n(.*?)```", MANUAL, re.S)
    signature = "func _(ctx context.Context, client *agentkernel.Client, session *agentkernel.Session) error"
    functions = [f"{signature} {{\n{{\n{example}}}\nreturn nil\n}}\n" for example in examples]
    (tmp_path / "main.go").write_text("\n".join([AROUND_THE_EXAMPLES, *functions]))
    install_as_documented(tmp_path)

    assert examples
    go("build", ".", cwd=tmp_path)
