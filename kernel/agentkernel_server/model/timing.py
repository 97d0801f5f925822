"""When a schedule is due. This module reads no clock."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from agentkernel_server.errors import KernelError

_LAST_YEAR = 9000


def first_time(at: str | None, cron: str | None, timezone: str | None, now: int) -> int:
    """Raises `KernelError` if the timing is wrong."""
    if (at is None) == (cron is None):
        raise _invalid("A schedule needs either at or cron; give one of the two")
    if cron is None:
        return _parse_time(str(at), timezone)
    if (due := next_time(cron, timezone, now)) is None:
        raise _invalid(f"cron {cron[:80]!r} matches no date; correct its day or month")
    return due


def next_time(cron: str | None, timezone: str | None, after_ms: int) -> int | None:
    if cron is None:
        return None
    try:
        start = datetime.fromtimestamp(after_ms // 1000 - 60, _zone(timezone or "UTC"))
        # The parser handles daylight saving only for five fields, so the seconds are added here.
        seconds = sorted(CronSim(cron, start).seconds)
        minutes = CronSim(" ".join(cron.split()[-5:]), start)
        times = ((round(minute.timestamp()) + int(second)) * 1000 for minute in minutes for second in seconds)
        return next((ms for ms in times if ms > after_ms), None)
    except CronSimError as error:
        fix = "write minute, hour, day of month, month and day of week, as in '30 8 * * MON-FRI'"
        raise _invalid(f"cron {cron[:80]!r} is not valid ({str(error).lower()}); {fix}") from None


def _parse_time(text: str, timezone: str | None) -> int:
    zone = _zone(timezone) if timezone else None
    try:
        at = datetime.fromisoformat(text.strip().upper())
        if at.tzinfo is None and zone is None:
            raise _invalid("at has no offset; end it with Z or an offset such as +01:00, or give timezone")
        if at.year > _LAST_YEAR:
            raise _invalid(f"at is after the year {_LAST_YEAR}; give an earlier time")
        return max(round(at.replace(tzinfo=at.tzinfo or zone).astimezone(UTC).timestamp() * 1000), 1)
    except (ValueError, OverflowError):
        raise _invalid(f"at {text[:80]!r} is not a time; write it like 2026-03-01T09:30:00+01:00") from None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise _invalid(f"timezone {name[:80]!r} is unknown; give an IANA name such as Europe/Paris") from None


def _invalid(message: str) -> KernelError:
    return KernelError("invalid_request", f"{message}.")
