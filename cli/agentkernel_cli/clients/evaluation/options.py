"""The flags of `agentkernel eval`, each of which is also a variable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators


def _unless_empty(_: object, value: str, **__: object) -> list[str]:
    return [value] if value else []


def _or_variable(name: str, *, above: int | None = None) -> Parameter:
    validator = () if above is None else validators.Number(gt=above, lt=10**9)
    return Parameter(env_var=f"AGENTKERNEL_EVAL_{name}", env_var_split=_unless_empty, negative=(), validator=validator)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    benchmark: Annotated[str, _or_variable("BENCHMARK")] = ""
    """The URL of the benchmark's MCP server. It is required."""
    agent: Annotated[str | None, _or_variable("AGENT")] = None
    """The URL of an A2A agent, to measure in place of the kernel."""
    output: Annotated[Path, _or_variable("OUTPUT")] = Path("eval.jsonl")
    """The file that gets a JSON line a task."""
    resume: Annotated[bool, _or_variable("RESUME")] = False
    """Go on with that file: run the tasks that it lacks, and those that errored."""
    limit: Annotated[int | None, _or_variable("LIMIT", above=0)] = None
    """Take only so many tasks."""
    concurrency: Annotated[int, _or_variable("CONCURRENCY", above=0)] = 1
    """How many tasks run at once."""
    timeout: Annotated[float, _or_variable("TIMEOUT", above=0)] = 600
    """Seconds that the agent has for a task."""
    abort_on_failure: Annotated[bool, _or_variable("ABORT_ON_FAILURE")] = False
    """Start no more tasks once one is wrong or has errored."""
    abort_on_error: Annotated[bool, _or_variable("ABORT_ON_ERROR")] = False
    """Start no more tasks once one has errored."""
    profile: Annotated[str | None, _or_variable("PROFILE")] = None
    """The kernel's provider profile to use."""
    max_steps: Annotated[int | None, _or_variable("MAX_STEPS", above=0)] = None
    """The most model calls that the kernel makes for a task."""
    benchmark_token: Annotated[str | None, _or_variable("BENCHMARK_TOKEN")] = field(default=None, repr=False)
    """A bearer token for the benchmark."""
    agent_token: Annotated[str | None, _or_variable("AGENT_TOKEN")] = field(default=None, repr=False)
    """A bearer token for the A2A agent."""
    as_json: Annotated[bool, Parameter(name="--json"), _or_variable("JSON")] = False
    """Print the summary as one JSON object."""
