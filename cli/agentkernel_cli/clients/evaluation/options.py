"""The flags of `agentkernel eval`. Each flag can also be set as an environment variable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators


def _unless_empty(_: object, value: str, **__: object) -> list[str]:
    return [value] if value else []


def _with_env_var(name: str, *, above: int | None = None) -> Parameter:
    validator = () if above is None else validators.Number(gt=above, lt=10**9)
    return Parameter(env_var=f"AGENTKERNEL_EVAL_{name}", env_var_split=_unless_empty, negative=(), validator=validator)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    benchmark: Annotated[str, _with_env_var("BENCHMARK")] = ""
    """The URL of the benchmark's MCP server. Required."""
    agent: Annotated[str | None, _with_env_var("AGENT")] = None
    """The URL of an A2A agent to evaluate instead of the kernel."""
    output: Annotated[Path, _with_env_var("OUTPUT")] = Path("eval.jsonl")
    """The results file, with one JSON line per task."""
    resume: Annotated[bool, _with_env_var("RESUME")] = False
    """Continue an existing results file: run only the tasks that are missing or ended in an error."""
    limit: Annotated[int | None, _with_env_var("LIMIT", above=0)] = None
    """Run at most this many tasks."""
    concurrency: Annotated[int, _with_env_var("CONCURRENCY", above=0)] = 1
    """How many tasks run at once."""
    timeout: Annotated[float, _with_env_var("TIMEOUT", above=0)] = 600
    """The agent's time limit for each task, in seconds."""
    abort_on_failure: Annotated[bool, _with_env_var("ABORT_ON_FAILURE")] = False
    """Start no more tasks after a wrong answer or an error."""
    abort_on_error: Annotated[bool, _with_env_var("ABORT_ON_ERROR")] = False
    """Start no more tasks after an error."""
    profile: Annotated[str | None, _with_env_var("PROFILE")] = None
    """The kernel's provider profile to use."""
    max_steps: Annotated[int | None, _with_env_var("MAX_STEPS", above=0)] = None
    """The maximum number of model calls that the kernel makes for each task."""
    benchmark_token: Annotated[str | None, _with_env_var("BENCHMARK_TOKEN")] = field(default=None, repr=False)
    """A bearer token for the benchmark."""
    agent_token: Annotated[str | None, _with_env_var("AGENT_TOKEN")] = field(default=None, repr=False)
    """A bearer token for the A2A agent."""
    as_json: Annotated[bool, Parameter(name="--json"), _with_env_var("JSON")] = False
    """Print the summary as one JSON object."""
