"""A real nginx on deploy/nginx.conf, as an ordinary process that keeps all of its files in one folder."""

import os
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.harness.certificates import certificate

SITE = Path(__file__).parents[2] / "deploy/nginx.conf"
SERVER_NAME = "kernel.example.com"

_MAIN = """
daemon off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    uwsgi_temp_path temporary;
    scgi_temp_path temporary;
    include site.conf;
}
"""


class Nginx:
    """`with Nginx(folder, kernels) as proxy`, and then `connect(proxy, ssl=proxy.trust)`.

    Connections are shared out among the kernels. Without nginx, the test is skipped.
    """

    def __init__(self, folder, upstreams, *, tls=True):
        self._tls = tls
        self._program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        if not self._program:
            pytest.skip("needs nginx")
        self.folder = Path(folder)
        self._servers = " ".join(f"server 127.0.0.1:{each.port};" for each in upstreams)

    @property
    def log(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        chain, key = certificate(self.folder, "site")
        self.trust = ssl.create_default_context(cafile=chain)
        # nginx cannot pick a free port, so it inherits a listening socket. Clients can then connect at once.
        with socket.create_server(("127.0.0.1", 0)) as listener, (self.folder / "error.log").open("ab") as errors:
            listener.setblocking(False)
            self.port = listener.getsockname()[1]
            self.url, self.http_url = f"wss://127.0.0.1:{self.port}/ws", f"https://127.0.0.1:{self.port}"
            if not self._tls:
                self.url, self.http_url = f"ws://127.0.0.1:{self.port}/ws", f"http://127.0.0.1:{self.port}"
            self._configure(chain, key)
            command = [self._program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
            options = {"env": os.environ | {"NGINX": f"{listener.fileno()};"}, "pass_fds": [listener.fileno()]}
            check = subprocess.run([*command, "-t"], capture_output=True, text=True, **options)
            assert check.returncode == 0, check.stderr
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=errors, **options)
        return self

    def __exit__(self, *error):
        self._process.terminate()
        self._process.wait(60)

    def _configure(self, chain, key):
        site = SITE.read_text()
        edits = {
            "server 127.0.0.1:9991;": self._servers,
            "listen 443 ssl;": f"listen 127.0.0.1:{self.port}{' ssl' * self._tls};",
            "/etc/agentkernel/fullchain.pem": chain.name,
            "/etc/agentkernel/privkey.pem": key.name,
        }
        for old, new in edits.items():
            assert site.count(old) == 1, f"deploy/nginx.conf should hold {old!r} once"
            site = site.replace(old, new)
        (self.folder / "site.conf").write_text(site)
        # Under root the worker would become `nobody`, who cannot reach the folder.
        user = "user root;" if os.geteuid() == 0 else ""
        (self.folder / "nginx.conf").write_text(user + _MAIN)
