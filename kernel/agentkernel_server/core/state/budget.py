"""One budget for a run and all the runs of child agents that it causes."""

from dataclasses import dataclass, field

from agentkernel_server.core.state.run import Run
from agentkernel_server.model.usage import Usage


@dataclass(frozen=True, slots=True)
class _Spending:
    parent_run_id: str
    steps: int
    usage: Usage


@dataclass
class Budget:
    """What each run of the tree has spent. It is computed from the stored runs, and is not stored itself."""

    _runs: dict[str, _Spending] = field(default_factory=dict)
    reserved: dict[str, Usage] = field(default_factory=dict)
    """Under a limit on tokens or cost: by run and model call, the usage that a request in progress may reach."""

    def note(self, run: Run) -> None:
        # A call in progress counts, or parallel children would all take the last step.
        calling = run.phase == "model" and not run.finished
        self._runs[run.run_id] = _Spending(run.parent_run_id, run.step + calling, run.usage)

    def spent_by_others(self, run: Run) -> tuple[int, Usage]:
        """Returns the steps and the usage of all other runs."""
        others = [each for run_id, each in self._runs.items() if run_id != run.run_id]
        return sum(each.steps for each in others), sum((each.usage for each in others), Usage())

    def children_usage(self, run_id: str) -> Usage:
        children = [(child_id, each) for child_id, each in self._runs.items() if each.parent_run_id == run_id]
        return sum((each.usage + self.children_usage(child_id) for child_id, each in children), Usage())
