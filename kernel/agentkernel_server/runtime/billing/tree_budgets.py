"""The budgets of the agent trees that have sessions in memory."""

from weakref import WeakValueDictionary

from agentkernel_server.core.state.budget import Budget
from agentkernel_server.core.state.run import Run
from agentkernel_server.store.queries import Queries


class Budgets:
    """Keeps each budget in memory for as long as a session refers to it."""

    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._budgets: WeakValueDictionary[str, Budget] = WeakValueDictionary()

    async def get(self, budget_run_id: str) -> Budget:
        if (budget := self._budgets.get(budget_run_id)) is None:
            budget = Budget()
            for stored in await self._queries.runs_in_budget(budget_run_id):
                budget.note(Run.restore(stored))
        return self._budgets.setdefault(budget_run_id, budget)
