"""What a cluster refuses while it still has a node of the first release.

Such a node cannot read what these features store. It also ignores a field that it does not know, so it would, for
example, approve a call with the original input. That is why the edge node checks too, before it forwards a command.
"""

from agentkernel_protocol.base import Params
from agentkernel_server.commands.request import Request
from agentkernel_server.errors import KernelError

_NEW_COMMANDS = {
    *("agent.put", "budget.set", "feed.pull", "hook.register", "schedule.put", "token.issue"),
    *("context.revert", "context.summarize", "run.steps", "session.message.redact", "session.purge"),
    *("session.store.delete", "session.store.get", "session.store.list", "session.store.set"),
    *("tool.call.detach", "tool.call.list"),
}
_RUN_FIELDS = ("account", "provider", "tools")
_NEW_FIELDS = {
    "context.configure": ("instructions",),
    "context.exclude": ("except_ranges",),
    "context.preview": ("run_id", "step", "attempt"),
    "provider.update": ("provider_tools", "supports_video", "unset"),
    "session.fork": ("run_id", "step", "temporary"),
    "session.retry": _RUN_FIELDS,
    "session.send": (*_RUN_FIELDS, "agent", "agent_version", "client_message_id", "videos"),
    "session.update": ("account", "agent", "agent_version", "hooks", "reset", "retention_days"),
    "tool.register": ("external", "max_result_tokens", "overridable"),
}
# For these fields, an empty value also asks for something.
_NEW_IF_PRESENT = {
    "approval.decide": "input",
    "context.configure": "keep",
    "session.retry": "shared_tools",
    "session.send": "shared_tools",
}


def check(request: Request, params: Params) -> None:
    if request.services.has_format_1_nodes and (feature := _new_feature(request, params)):
        raise KernelError("conflict", f"A node of the first release cannot handle {feature}; upgrade every node.")


def _new_feature(request: Request, params: Params) -> str | None:
    command, fields = request.command_name, vars(params)
    if command in _NEW_COMMANDS:
        return command
    if request.client.is_http and command in ("session.send", "session.retry"):
        return "a run that is started over HTTP"
    if getattr(fields.get("limits"), "max_cost_usd", None):
        return "limits.max_cost_usd"
    if fields.get("on_pause") == "summarize":
        return "on_pause: summarize"
    if command in _NEW_IF_PRESENT and fields[_NEW_IF_PRESENT[command]] is not None:
        return f"{_NEW_IF_PRESENT[command]} in {command}"
    return next((f"{name} in {command}" for name in _NEW_FIELDS.get(command, ()) if fields[name]), None)
