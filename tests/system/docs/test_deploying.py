"""Runs the page's steps with its folders inside a temporary one. The test starts the services in place of systemd."""

import contextlib
import re
import shutil
import socket
import subprocess
import sys

import httpx
import pytest

from agentkernel_client import connect
from agentkernel_server.testing import Call, Reply
from codegen import ROOT
from tests.harness.nginx import Nginx
from tests.system.docs.pages import Page, Terminal, replaced, save_tutorial

pytestmark = [pytest.mark.long, pytest.mark.single_node]

PAGE = Page("deploying")
[UNIT] = PAGE.blocks("ini")
# tests/system/deploy and tests/system/packaging cover the installs and the kernel's own unit.
NEEDS_ROOT_OR_INSTALLS = re.compile(r"^(useradd|systemctl|nginx|cp deploy/|\S+ -m venv|\S+/pip) ?.*\n", re.MULTILINE)


def variables(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


class Machine:
    def __init__(self, root):
        self.root = root
        self.terminal = Terminal(ROOT)
        self.proxy_address = "kernel.example.com"
        for folder in "etc", "opt/shop":
            (root / folder).mkdir(parents=True)
        save_tutorial(root / "opt/shop")

    def local(self, text):
        text = text.replace("runuser -u agentkernel -- ", "").replace("--owner agentkernel ", "")
        text = re.sub(r"/opt/(agentkernel|shop/venv)/bin/", "", text)
        text = text.replace("/var/lib/agentkernel", f"{self.root}/data")
        text = re.sub(r"(?<=[ =])/(etc|opt|var)/", rf"{self.root}/\1/", text)
        return text.replace("kernel.example.com", self.proxy_address)

    async def run(self, *blocks):
        return await self.terminal.run(self.local(NEEDS_ROOT_OR_INSTALLS.sub("", "".join(blocks))))

    @contextlib.asynccontextmanager
    async def backend(self, tenant):
        """Runs the unit's commands, and yields the site's URL."""
        unit = dict(re.findall(r"^(\w+)=(.*)", self.local(UNIT.replace("%i", tenant)), re.MULTILINE))
        (folder := self.root / unit["WorkingDirectory"]).mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            terminal = Terminal(folder, **variables(self.root / unit["EnvironmentFile"]))
            terminal.environment |= {
                "SSL_CERT_FILE": self.terminal.environment["CURL_CA_BUNDLE"],
                "UVICORN_FD": str(listener.fileno()),
                "DEMO_CUSTOMER": "customer-1",
            }
            assert await terminal.run(unit["ExecStartPre"]) == "support@1 created\n"
            async with terminal.start(unit["ExecStart"], pass_fds=[listener.fileno()]):
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.timeout(400)
async def test_two_tenants_are_served_apart_and_an_approval_outlasts_the_upgrade_steps(new_kernel, model, tmp_path):
    install, admin, secret, tokens, _, start, backup, monitor, upgrade = PAGE.blocks("sh")
    machine = Machine(tmp_path)
    await machine.run(install, secret)
    prices = f'base_url = "{model.url}"\nmodel = "scripted"\nprice = {{input = 2, output = 10}}\n'
    (tmp_path / "data/config.toml").write_text(f'profile = "priced"\n[profiles.priced]\n{prices}')
    secret_key = variables(tmp_path / "etc/agentkernel.env")
    kernel = await new_kernel(folder=tmp_path, env=secret_key)

    with Nginx(tmp_path / "nginx", [kernel]) as proxy:
        machine.proxy_address = f"127.0.0.1:{proxy.port}"
        machine.terminal.environment |= {"CURL_CA_BUNDLE": str(proxy.folder / "site.crt"), "no_proxy": "127.0.0.1"}
        await machine.run(admin, tokens)
        assert await machine.run(start) == '{"ready":true}'
        settings = {name: variables(tmp_path / f"etc/shop/{name}.env") for name in ("acme", "globex")}
        assert [each["UVICORN_PORT"] for each in settings.values()] == ["8001", "8002"]

        async with (
            machine.backend("acme") as acme,
            machine.backend("globex") as globex,
            httpx.AsyncClient(timeout=90, trust_env=False) as browser,
        ):
            assert f'src="{proxy.http_url}/widget/' in (await browser.get(acme)).text
            at_acme, at_globex = [
                connect(proxy.url, token=(await browser.post(f"{site}/chat-token")).text, ssl=proxy.trust)
                for site in (acme, globex)
            ]
            async with at_acme, at_globex:
                model.script(Reply(calls=[Call("refund", {"order": 1001})]), "It is refunded.")
                run = at_acme.session("customer-1/web").stream("Refund order 1001.")
                approval = await anext(event.payload async for event in run if event.type == "approval.updated")
                assert (await at_globex.session("customer-1/web").messages())["total"] == 0

                await machine.run(admin, backup)
                assert 'agentkernel_tokens_total{model="scripted",tenant="acme"' in await machine.run(admin, monitor)
                assert await kernel.stop() == 0
                await machine.run(admin, upgrade)
                await kernel.start()

                await at_acme.approval_decide(approval_id=approval["approval_id"], approve=True)
                assert (await run.result()).content == "It is refunded."
                assert model.requests[-1].turns[-1].text == "Order 1001 is refunded."

    daily, _ = sorted((tmp_path / "var/backups/agentkernel").iterdir())
    shutil.copytree(daily, tmp_path / "restored/data")
    restored = await new_kernel(folder=tmp_path / "restored", env=secret_key)
    async with connect(restored.url, token=settings["acme"]["AGENTKERNEL_TOKEN"]) as client:
        assert [each["input"] for each in (await client.approval_list())["approvals"]] == [{"order": 1001}]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_finds_no_fault_in_the_backends_unit(tmp_path):
    unit = replaced(UNIT, "/opt/agentkernel/bin/agentkernel", sys.executable)
    (tmp_path / "shop@.service").write_text(replaced(unit, "/opt/shop/venv/bin/uvicorn", sys.executable))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", tmp_path / "shop@acme.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    # A misspelt setting is only a warning, which names the file.
    assert done.returncode == 0 and "shop@" not in done.stdout + done.stderr, done
