"""Drives the core as the runtime does, with a clock that the test sets and no I/O."""

import contextlib
import itertools
from functools import partial

import orjson

from agentkernel_server.core import admission, effects, inbox, loop, model_step
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool
from agentkernel_server.core.state.tool_call import Call, PoolKey
from agentkernel_server.core.steps import attempts
from agentkernel_server.core.tools import approvals, tool_calls
from agentkernel_server.model.messages import ToolSpec
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.types import Attempt, ModelReply
from agentkernel_server.runtime.events.bus import Client, EventBus
from agentkernel_server.runtime.observer import NullObserver
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.settings import load_settings
from agentkernel_server.store.rows import SessionRow
from agentkernel_server.store.vault import Vault


class _OpenSink:
    is_open = True

    def room_for_calls(self):
        return 1 << 20


class World:
    """One session, and its `Environment`. `events` and `effects` are those of the last change."""

    observer, vault = NullObserver(), Vault()
    shared_snapshots = frozenset()
    draining = has_format_1_nodes = needs_reports = False
    reports_applied_ms = None
    """None while no report waits in a queue."""

    def __init__(self, **settings):
        provider = {"base_url": "http://127.0.0.1:1", "model": "m", "context_window_tokens": 1000}
        self.settings = load_settings({"data_dir": "/nonexistent"} | provider | settings, {})
        self.catalog = Catalog(self.settings.default_provider(), {}, {})
        self.executors = Executors(EventBus())
        self.state = SessionState(SessionRow(1, "default", "s", epoch=1))
        self.now, self.outage_ms, self.next_deadline = 1_000_000, 0, None
        self.events, self.effects, self.requests, self.deliveries = [], [], [], []
        self._rows = {Run: {}, Call: {}, Approval: {}}
        self._numbers = itertools.count(1)

    def new_id(self, prefix, *, ordered=False):
        return f"{prefix}_{next(self._numbers)}"

    def default_prompt(self, tenant):
        return ""

    def refusals_of(self, config):
        return frozenset()

    def shared_tools_of(self, tenant):
        return {}

    @contextlib.contextmanager
    def change(self, partial_text=""):
        change = Change(self.state, self, self.now, self.state.row.last_seq, partial_text, self.outage_ms)
        change.reports_applied_ms = self.reports_applied_ms or self.now
        change.transaction.put_run = partial(self._put, Run)
        change.transaction.put_call = partial(self._put, Call)
        change.transaction.put_approval = lambda key, _status, row, **_: self._put(Approval, key, row)
        yield change
        loop.advance(change)
        change.write_rows()
        self.state.row.last_seq, self.next_deadline = change.seq, loop.next_deadline(change)
        self.needs_reports = change.needs_reports
        self.events, self.effects = [(each.event_type, each.payload) for each in change.events], change.effects
        for effect in change.effects:
            match effect:
                case effects.StartModelCall():
                    self.requests.append(effect.request)
                case effects.DeliverCall():
                    self.deliveries.append(effect.executor)
                    self.executors.end_delivery(effect, sent=True)
                case effects.ForgetCall():
                    self.executors.forget(effect.call_id)

    def _put(self, kind, key, row, **_):
        self._rows[kind][key] = orjson.dumps(row)

    def stored(self, kind):
        return {key: kind.restore(orjson.loads(row)) for key, row in self._rows[kind].items()}

    def crash(self, after_ms=0):
        """Starts again with no connections, and with only the runs, calls and approvals that were stored."""
        state, runs, calls = self.state, self.stored(Run).values(), self.stored(Call)
        state.active = next((run for run in runs if run.status == "running"), None)
        state.queue = sorted((run for run in runs if run.status == "queued"), key=lambda run: run.place)
        state.calls = {call_id: calls[call_id] for call_id in state.active.call_ids} if state.active else {}
        state.approvals = {key: each for key, each in self.stored(Approval).items() if each.is_open}
        state.unheld_since, self.executors = {}, Executors(EventBus())
        self.outage_ms = self.now = self.now + after_ms
        with self.change() as change:
            if state.active:
                loop.recover(change, state.active)

    # Inputs

    def tick(self, ms=0):
        self.now += ms
        with self.change():
            pass

    def send(self, text="Hi", *, steer=False, **options):
        run = admission.admit(self.state, self, len(self.state.runs), steer=steer)
        for name, value in options.items():
            setattr(run, name, value)
        with self.change() as change:
            if not steer:
                admission.enqueue(change, run)
            inbox.send(change, run, [{"type": "text", "text": text}])
        return run

    def reply(self, text="Done", *, calls=(), tokens=0, output_problem="", **fields):
        """The model answers, or calls the named tools. Returns the calls."""
        uses = [{"type": "tool_use", "id": self.new_id("call"), "name": name, "input": {}} for name in calls]
        reply = ModelReply(uses or [{"type": "text", "text": text}], "end_turn", Usage(tokens), "openai", "m", **fields)
        step = model_step.Step(reply, None, 0, 0, 0, output_problem=output_problem)
        for use in uses:
            if tool := self.state.tools.get(use["name"]):
                step.accepted_calls[use["id"]] = (tool, tool.policy.mode, use["input"])
            else:
                step.refused_calls[use["id"]] = "There is no such tool."
        with self.change() as change:
            attempts.record(
                change, self.state.active, Attempt(change.model_input.provider, outcome="completed", usage=reply.usage)
            )
            loop.on_model_reply(change, self.state.active, step)
        return [self.call(use["id"]) for use in uses]

    def register(self, name="t", approval="never", **options):
        """Connects a new executor of the tool, and returns it."""
        tool = Tool(ToolSpec(name, "", {}), policy=ApprovalPolicy(approval), **options)
        self.state.tools = self.state.tools | {name: tool}
        executor = Client(self.new_id("conn"), "default", "client", _OpenSink())
        self.executors.connect(executor)
        self.executors.join(executor, PoolKey("default", "s", name), tool)
        self.tick()
        return executor

    def disconnect(self, executor):
        self.executors.disconnect(executor)
        self.tick()

    def start_call(self, **options):
        """Registers a tool, starts a run, and has the model call the tool. Returns the executor and the call."""
        limits = options.pop("limits", {})
        executor = self.register(**options)
        self.send(limits=limits)
        return executor, self.reply(calls=["t"])[0]

    def claim(self, call, executor, claim_id="first"):
        with self.change() as change:
            return tool_calls.claim(change, self.call(call.call_id), executor, claim_id)

    def result(self, call, executor=None, text="ok"):
        with self.change() as change:
            tool_calls.on_result(change, self.call(call.call_id), executor, text, is_error=False, images=[])

    def decide(self, approve, reason="", run=None):
        [approval] = self.state.approvals.values()
        with self.change() as change:
            approvals.decide(change, approval, run, approve=approve, reason=reason, decided_by="test")
        return approval

    def cancel(self, run=None, partial_text=""):
        with self.change(partial_text) as change:
            loop.cancel(change, run or self.state.active, "test")

    # Outcomes

    def call(self, call_id):
        return self.state.calls.get(call_id) or self.stored(Call)[call_id]

    @property
    def event_types(self):
        return [event_type for event_type, _ in self.events]

    def event(self, event_type):
        [payload] = [payload for each, payload in self.events if each == event_type]
        return payload

    @property
    def history(self):
        return [(message.role, message.text) for message in self.state.visible.messages]
