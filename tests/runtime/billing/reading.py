async def records(client, **query):
    return (await client.call("usage.list", **query))["records"]


def picked(records, *names):
    """Returns these fields of each record, or of its usage."""
    rows = [tuple((each | each["usage"])[name] for name in names) for each in records]
    return rows if len(names) > 1 else [value for (value,) in rows]
