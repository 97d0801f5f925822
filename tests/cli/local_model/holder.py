"""A process that holds a local model, as the kernel does, so that tests can signal it and read what it says."""

import json
import subprocess
import sys

import httpx
import psutil

from agentkernel_cli.admin.local_model import LocalModel

PROGRAM = """
import dataclasses, json, signal, sys
from agentkernel_cli.admin.local_model import local_model

signal.signal(signal.SIGINT, lambda *_: print("draining", file=sys.stderr))
with local_model(sys.argv[1] or None, context_tokens=256, threads=1) as model:
    print(json.dumps(dataclasses.asdict(model)), flush=True)
    sys.stdin.read()
"""


class Holder(subprocess.Popen):
    def __init__(self, spec=""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([sys.executable, "-c", PROGRAM, str(spec)], text=True, start_new_session=True, **pipes)

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)

    def model(self):
        return LocalModel(**json.loads(self.stdout.readline() or self.stderr.read()))

    def child(self):
        (child,) = psutil.Process(self.pid).children()
        return child

    def wait_until_it_says(self, words):
        assert any(words in line for line in self.stderr), f"It ended without saying {words!r}."


def ask(model, *, api_key=None):
    return httpx.post(
        f"{model.base_url}/completions",
        headers={"Authorization": f"Bearer {api_key or model.api_key}"},
        # Random weights give random bytes, so the grammar keeps the answer to text.
        json={"prompt": "hi", "max_tokens": 16, "grammar": "root ::= [a-z]{16}"},
        timeout=60,
        trust_env=False,
    )


def answer(model):
    return ask(model).raise_for_status().json()["choices"][0]["text"]
