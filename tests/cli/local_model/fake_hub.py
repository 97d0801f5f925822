"""Hugging Face's file downloads, on loopback."""

import hashlib
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FILE_URL = re.compile(r"/(?P<repo>[^/]+/[^/]+)/resolve/[^/]+/(?P<file>.+)")


class FakeHub(ThreadingHTTPServer):
    def __init__(self, repos):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = repos
        self.refusal = None
        """A status and an error code with which to answer everything."""
        self.downloads = []
        self.half_sent = threading.Event()
        self.may_finish = threading.Event()
        """Clear it to hold downloads at their middle."""
        self.may_finish.set()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        if (content := self._send_headers()) is None:
            return
        self.server.downloads.append(self.path.rpartition("/")[2])
        with suppress(ConnectionError):
            self.wfile.write(content[: len(content) // 2])
            self.server.half_sent.set()
            self.server.may_finish.wait()
            self.wfile.write(content[len(content) // 2 :])

    def _send_headers(self):
        url = FILE_URL.fullmatch(self.path)
        if self.server.refusal:
            return self._refuse(*self.server.refusal)
        if not url or url["repo"] not in self.server.repos:
            return self._refuse(404, "RepoNotFound")
        if (content := self.server.repos[url["repo"]].get(url["file"])) is None:
            return self._refuse(404, "EntryNotFound")
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return content

    def _refuse(self, status, code):
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
