import json

import pytest

from tests.harness import agentkernel


@pytest.fixture
def schedules(kernel):
    return lambda *arguments: agentkernel("schedules", *arguments, "--url", kernel.url)


async def test_a_schedule_is_stored_listed_as_plain_text_and_deleted(schedules, session):
    name, message = f"{session.id}\u202e", "Hi\x1b[2J\nthere"
    fields = {"message": message, "session_id": session.id, "at": "2999-01-01T09:00:00", "timezone": "Asia/Tokyo"}
    flags = [part for field, value in fields.items() for part in (f"--{field.replace('_', '-')}", value)]
    done = await schedules("put", name, *flags, "--account", "acme", "--metadata", '{"n": 1}')
    assert done.stdout.startswith(rf"Stored the schedule {session.id}\u202e. Its next time is 2999-01-01T00:00:00")

    [stored] = [each for each in json.loads((await schedules("list", "--json")).stdout) if each["name"] == name]
    assert stored == stored | fields | {"account": "acme", "metadata": {"n": 1}}
    [row] = [line for line in (await schedules("list")).stdout.split("\n") if session.id in line]
    assert (row.isprintable(), row.split()[-4:]) == (True, ["Hi", "[2J", "there", "-"])

    assert json.loads((await schedules("delete", name, "--json")).stdout) == {"name": name, "deleted": True}
    again = await schedules("delete", name)
    assert (again.returncode, "There is no schedule" in again.stderr, "\u202e" in again.stderr) == (1, True, False)


@pytest.mark.parametrize(
    "flags, problem",
    [
        (["--cron", "0 0 1 1 *"], "either session_id or agent"),
        (["--session", "s", "--cron", "0 0 1 1 *", "--metadata", "[]"], "--metadata must be a JSON object"),
        (["--session", "s", "--cron", "\x1b[2J * * * *"], "cron"),
        (["--session", "s", "--cron", "0 0 1 1 *", "--timezone", "\x1b[2J"], "timezone"),
    ],
)
async def test_a_bad_schedule_is_refused_with_the_reason(schedules, flags, problem):
    done = await schedules("put", "bad", "--message", "Hi", *flags)
    assert (done.returncode, problem in done.stderr, "\x1b" in done.stderr) == (1, True, False), done.stderr
