"""Records what a kernel answers about its stored data, to compare with what a later release answers."""

_TENANT = [("run.list", {}), ("approval.list", {}), ("system_prompt.get", {})]
_SESSION = ["session.messages", "events.pull", "session.info", "tool.list", "provider.get", "system_prompt.get"]
# A run that is resumed adds to these lists, so only their start is compared.
_GROWING = {"events.pull": "events", "run.list": "runs", "usage.list": "records", "feed.pull": "items"}


def common_reads(*session_ids):
    """Returns the reads that every release has, as a command, a session and a payload each."""
    of_tenant = [(command, None, payload) for command, payload in _TENANT]
    return of_tenant + [(command, each, {}) for each in session_ids for command in _SESSION]


async def record(client, reads):
    recorded = []
    for command, session_id, payload in reads:
        result = await client.call(command, session_id, **payload)
        if field := _GROWING.get(command):
            payload, result = {"limit": len(result[field])}, {field: result[field]}
        recorded.append([command, session_id, payload, result])
    return recorded


async def changes_since(recorded, client):
    """Repeats the reads, and returns the recorded values that are missing or different now."""
    return [
        change
        for command, session_id, payload, result in recorded
        for change in _changes(result, await client.call(command, session_id, **payload), f"{command} {session_id}: ")
    ]


def _changes(before, now, path):
    """A later release may add fields, so only the recorded ones are compared."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key, value in before.items():
            yield from _changes(value, now.get(key, "<missing>"), f"{path}.{key}")
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for index, pair in enumerate(zip(before, now, strict=True)):
            yield from _changes(*pair, f"{path}[{index}]")
    elif before != now:
        yield f"{path} was {before!r}, and is {now!r}"
