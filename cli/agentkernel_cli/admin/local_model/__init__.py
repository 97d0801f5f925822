"""The embedded model: a GGUF file, served on loopback by llama.cpp in a child process.

Only child processes import the libraries of the `local` extra, so they use none of the kernel's memory.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentkernel_cli.admin.local_model.child import print_status
from agentkernel_cli.admin.local_model.sources import USE_A_PROVIDER, obtain
from agentkernel_cli.admin.local_model.supervisor import ServerJob, Supervisor
from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_server.errors import SetupError

__all__ = ["LocalModel", "local_model"]

_MAX_DEFAULT_THREADS = 8


@dataclass(frozen=True, slots=True)
class LocalModel:
    base_url: str
    """Serves OpenAI's and Anthropic's APIs."""
    api_key: str = field(repr=False)
    name: str
    context_tokens: int
    """The requested size, or the size that the model was trained for if that is smaller."""


@contextmanager
def local_model(spec: str | None, *, context_tokens: int, threads: int | None) -> Iterator[LocalModel]:
    """Serves `spec` (FILE or REPO:FILE; None is the default model) until the block ends or this process dies."""
    if not has_extra("local"):
        raise SetupError(f"{needs_extra('The embedded model', 'local')}, or {USE_A_PROVIDER}.")
    model = obtain(spec)
    job = ServerJob(
        path=str(model.path),
        name=model.name,
        api_key=secrets.token_urlsafe(32),
        context_tokens=min(context_tokens, model.trained_tokens or context_tokens),
        threads=threads or _default_threads(),
        temperature=model.temperature,
    )
    print_status(f"Starting the local model {model.name} ...")
    with Supervisor(job, hint=model.hint) as server:
        base_url = f"http://127.0.0.1:{server.port}/v1"
        print_status(f"The local model is ready at {base_url}, with a context of {server.context_tokens} tokens.")
        yield LocalModel(base_url, job.api_key, model.name, server.context_tokens)


def _default_threads() -> int:
    # llama.cpp's threads busy-wait for each other, so it runs ten times slower if any thread has no free core.
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cpus // 2, _MAX_DEFAULT_THREADS))
