"""Admission: the one place where a run is created, and the checks that it must pass."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.providers import ProviderUpdate
from agentkernel_server.core.change import Change
from agentkernel_server.core.environment import Environment
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.agent import NO_AGENT_FOR_USERS
from agentkernel_server.core.state.run import Run, new_trace_id
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.steps import snapshots
from agentkernel_server.errors import KernelError
from agentkernel_server.store.rows import DEFAULT_TENANT

NEEDS_GRANT = "needs_grant"
"""The key that marks provider settings which a client chose in the tenant `default`. Children and forks copy it."""
RESTRICTED_FIELDS = ("profile", "base_url", "fallbacks", "extra_body", "provider_tools")
_LAYERS = {"agent": "change them with agent.put", "session": "send provider.update with reset", "run": "leave them out"}
"""The owners of `provider_layers`, and how a client changes each layer."""


def admit(state: SessionState, env: Environment, unfinished_runs: int, detached_runs: int = 0, *, steer: bool) -> Run:
    """Returns the run that takes new input: a new run, or with `steer` the session's first unfinished run.

    The counts are the tenant's, and the first includes the second. This changes nothing: pass a new run to `enqueue`.
    """
    check_not_stopping(env)
    if message := provider_refusal(state, env):
        raise KernelError("forbidden", message)
    if steer:
        return state.runs[0]
    if error := missing_agent(state):
        raise error
    check_capacity(env, unfinished_runs, detached_runs)
    if problem := ModelInput(state, env).provider.configuration_error():
        raise KernelError("provider_not_configured", problem, source="provider")
    return Run(env.new_id("run"), 0, new_trace_id(), limits=dict(state.settings.limits), account=state.settings.account)


def check_not_stopping(env: Environment) -> None:
    if env.draining:
        raise KernelError("overloaded", "The kernel is stopping; send this again when it is back.", retryable=True)


def check_capacity(env: Environment, unfinished_runs: int, detached_runs: int) -> None:
    if detached_runs >= (limit := env.settings.max_detached_runs):
        message = f"This tenant has {limit} runs that wait for detached calls; end some, or raise max_detached_runs."
        raise KernelError("overloaded", message, retryable=True)
    if unfinished_runs - detached_runs >= (limit := env.settings.max_active_runs):
        message = f"This tenant has {limit} unfinished runs; send this again later, or raise max_active_runs."
        raise KernelError("overloaded", message, retryable=True)


def enqueue(change: Change, run: Run, *, first: bool = False) -> None:
    """Adds a run from `admit` to the session's queue. That reopens a closed session."""
    queue = change.state.queue
    run.created_ms, run.since_seq = change.now, change.seq
    if change.state.row.status == "closed":
        change.state.row.status = "active"
    if queue:
        run.place = queue[0].place - 1 if first else queue[-1].place + 1
    queue.insert(0 if first else len(queue), run)
    if run.provider:
        run.provider_snapshot = snapshots.save(change, run.provider, is_secret=True)
    change.save_run(run)


def missing_agent(state: SessionState) -> KernelError | None:
    """Returns an error if the session's agent has been deleted."""
    settings = state.settings
    if state.agent or not settings.agent_name:
        return None
    fix = "define it again with agent.put, or give the session another with session.update"
    message = f"The session's agent {settings.agent_name!r} is missing or has been deleted; {fix}."
    return KernelError("not_found", message, for_users=NO_AGENT_FOR_USERS)


def provider_refusal(state: SessionState, env: Environment) -> str:
    """Returns why the session may no longer use its provider settings, or "" if it may."""

    def refusal() -> str:
        layers = state.provider_layers
        stacked: Json = {}
        first_in_use = max((index for index, layer in enumerate(layers) if "profile" in layer), default=0)
        for owner, layer in list(zip(_LAYERS, layers, strict=True))[first_in_use:]:
            stacked = env.catalog.stack(stacked, layer)
            # An operator needs no grant, and only the tenant `default` has operators.
            if layer and (state.row.tenant != DEFAULT_TENANT or NEEDS_GRANT in layer):
                preamble = f"The {owner}'s provider settings are no longer allowed"
                if message := not_granted(env, state.row.tenant, stacked, preamble, _LAYERS[owner]):
                    return message
        return ""

    # Cached, because every step asks. Grants change only at a restart.
    sources = state.agent, state.settings.provider, state.active and state.active.provider
    return state.cached("provider_refusal", sources, refusal)


def not_granted(env: Environment, tenant: str, override: Json, preamble: str, fix: str) -> str:
    """Returns an error message if only an operator may choose these provider settings, or else ""."""
    if not (restricted := {name: override[name] for name in RESTRICTED_FIELDS if name in override}):
        return ""
    try:
        update = ProviderUpdate.model_construct(**restricted)
        env.catalog.check_allowed(update, tenant=tenant, privileged=False, allowed_origins=env.settings.allow_base_url)
    except KernelError as error:
        cause = error.message.partition(";")[0]
        return f"{preamble} ({cause[0].lower()}{cause[1:]}); {fix}, or ask the operator."
    return ""
