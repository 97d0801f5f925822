"""Durations in flags, such as `30d`."""

import re

DURATION_FORM = "a number with s, m (minutes), h, d or w, such as 30d"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def duration_ms(text: str) -> int | None:
    """Returns `None` if the text is not a duration."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", text)
    return round(float(found[1]) * _UNIT_SECONDS[found[2]] * 1000) if found else None
