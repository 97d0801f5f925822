"""A reference model of one session, written from the protocol's rules.

The last word of the latest input tells the model what to do: `call` each tool once, `stall` in mid-answer, or `answer`.
"""

from dataclasses import dataclass, field

TOOL_OPTIONS = {"plain": {}, "ack": {"ack": True}, "idempotent": {"idempotent": True}}


@dataclass
class Call:
    name: str
    call_id: str = ""
    deliveries: int = 0
    claim_id: str | None = None
    outcome: str | None = None

    @property
    def may_have_run(self):
        return self.claim_id is not None if self.name == "ack" else self.deliveries > 0


@dataclass
class Run:
    run_id: str
    unread: list
    phase: str = "ready"
    action: str = ""
    crashes: int = 0
    calls: list = field(default_factory=list)
    ending: str | None = None


class Reference:
    def __init__(self):
        self.runs, self.queue, self.calls, self.history = [], [], [], []
        self.active = None
        self.has_executor = False

    @property
    def open_calls(self):
        return [call for call in self.calls if call.outcome is None]

    @property
    def claimable(self):
        return [call for call in self.calls if call.name == "ack" and call.deliveries]

    def expected_state(self):
        return {
            "active": self.active and self.active.run_id,
            "queue": [run.run_id for run in self.queue],
            "open": [call.name for call in self.open_calls],
            "text": "hmm" if self.active and self.active.phase == "streaming" else "",
            "history": self.history,
        }

    def send(self, run_id, text, if_busy):
        if self.active and if_busy == "steer":
            assert run_id == self.active.run_id
            self.active.unread.append(text)
            return
        if self.active and if_busy == "interrupt":
            self._end("cancelled")
        self.runs.append(Run(run_id, [text]))
        self.queue.insert(0 if if_busy == "interrupt" else len(self.queue), self.runs[-1])
        self._advance()

    def cancel(self, run):
        if run.ending:
            return False
        if run is self.active:
            self._end("cancelled")
        else:
            self.queue.remove(run)
            run.ending = "cancelled"
        self._advance()
        return True

    def claim(self, call, claim_id):
        if call.outcome is None and call.claim_id is None:
            call.claim_id = claim_id
        return call.outcome is None and call.claim_id == claim_id

    def result(self, call, result):
        if call.outcome is not None:
            return False
        call.outcome = result
        if not self.open_calls:
            self.history.append([each.outcome for each in self.active.calls])
            self.active.phase, self.active.action = "ready", "answer"
            self._advance()
        return True

    def executor_connected(self):
        self.has_executor = True
        for call in self.open_calls:
            call.deliveries += call.name == "idempotent" or not call.may_have_run

    def crash(self):
        self.has_executor = False
        if self.active.phase == "streaming":
            self.active.phase = "ready"
            self.active.crashes += 1
            if self.active.crashes == 5:
                self._end("failed")
            self._advance()

    def _advance(self):
        while self.queue if self.active is None else self.active.phase == "ready":
            run = self.active = self.active or self.queue.pop(0)
            self._read(run)
            if run.action == "stall":
                run.phase = "streaming"
            elif run.action == "call":
                self.history.append("")
                run.phase, run.crashes = "waiting", 0
                run.calls = [Call(name, deliveries=int(self.has_executor)) for name in TOOL_OPTIONS]
                self.calls += run.calls
            else:
                self.history.append("done")
                self._end("completed")

    def _read(self, run):
        for text in run.unread:
            self.history.append(text)
            run.action = text.split()[-1]
        run.unread = []

    def _end(self, ending):
        run, self.active = self.active, None
        if run.phase == "streaming":
            self.history.append("hmm")
        elif run.phase == "waiting":
            for call in self.open_calls:
                call.outcome = "outcome_unknown" if call.may_have_run else "not_run"
            self.history.append([call.outcome for call in run.calls])
        self._read(run)
        run.ending = ending
