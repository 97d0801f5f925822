"""The child process that runs llama.cpp's HTTP server."""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import xllamacpp  # type: ignore[import-untyped]

from agentkernel_cli.admin.local_model.child import Reply, run_job
from agentkernel_cli.admin.local_model.supervisor import ServerJob

_LOG_ERRORS_ONLY = 1
_PROMPT_CACHE_MIB = 512  # llama.cpp's own bound is 8 GiB.

_running: list[object] = []  # A server stops when it is garbage-collected.


def serve(job: ServerJob) -> Reply:
    try:
        server = xllamacpp.Server(_parameters(job))
    except RuntimeError:
        sys.exit(1)  # The exception has no details; the parent finds the cause in the log.
    _running.append(server)
    port = urlsplit(server.listening_address).port
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {job.api_key}"})
        properties = json.load(connection.getresponse())
    return {"port": port, "context_tokens": properties["default_generation_settings"]["n_ctx"]}


def _parameters(job: ServerJob) -> object:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = job.path
    parameters.model_alias = {job.name}
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = job.port
    parameters.api_keys = [job.api_key]  # The server allows every origin, so without a key any web page could use it.
    parameters.offline = True
    parameters.ui = False
    parameters.verbosity = _LOG_ERRORS_ONLY
    parameters.n_ctx = job.context_tokens
    parameters.cache_ram_mib = _PROMPT_CACHE_MIB
    parameters.cpuparams.n_threads = job.threads
    parameters.cpuparams_batch.n_threads = job.threads
    if job.temperature is not None:
        parameters.sampling.temp = job.temperature
    return parameters


if __name__ == "__main__":
    run_job(lambda job: serve(ServerJob(**job)))
