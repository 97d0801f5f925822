"""Logs the kernel's warnings. A run's warning comes in an event and again in every report, but is logged once."""

from collections import OrderedDict
from collections.abc import Iterable

from agentkernel_client._errors import log

_MAX_REMEMBERED = 10_000


class WarningLog:
    def __init__(self) -> None:
        self._logged: OrderedDict[tuple[str, str], None] = OrderedDict()

    def report(self, messages: Iterable[str], run_id: str | None) -> None:
        for message in messages:
            if not run_id:
                log.warning("%s", message)
            elif (run_id, message) not in self._logged:
                self._logged[run_id, message] = None
                if len(self._logged) > _MAX_REMEMBERED:
                    self._logged.popitem(last=False)
                log.warning("%s", message, extra={"run_id": run_id})
