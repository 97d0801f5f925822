"""`agentkernel token create --expires`."""

import contextlib
import json
import time
from datetime import datetime

import pytest
import websockets

from tests.gateway.access.guard import bearer, handshake, only_sentence
from tests.harness import agentkernel


async def created(where, *flags):
    done = await agentkernel("token", "create", *where, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


async def listed(where):
    return json.loads((await agentkernel("token", "list", "--json", *where)).stdout)


async def test_a_token_works_until_it_expires_and_then_its_connection_closes(new_kernel, connect):
    kernel = await new_kernel()
    lasting = await connect(kernel, **bearer(await created(kernel.where, "--expires", "90d")))

    # On a slow machine, a short-lived token may expire before its first use.
    for seconds in (2, 10, 50):
        token = await created(kernel.where, "--expires", f"{seconds}s")
        with contextlib.suppress(websockets.InvalidStatus):
            client = await connect(kernel, **bearer(token))
            break
    assert await client.closed() == 1008
    assert datetime.fromisoformat((await listed(kernel.where))[-1]["expires_at"]).timestamp() <= time.time()
    status, sentence = await handshake(kernel.url, **bearer(token))
    assert (status, "expired" in sentence) == (401, True)
    assert (await lasting.call("session.list"))["total"] == 0


async def test_the_list_shows_when_each_token_expires(tmp_path):
    where = ("--data-dir", tmp_path)
    before = time.time()
    await created(where, "--expires", "1.5d")
    after = time.time()
    await created(where, "--expires", "2999-03-01")
    await created(where, "--expires", "2999-03-01T09:30:00+01:00")
    await created(where)

    first, *others = [row["expires_at"] for row in await listed(where)]
    assert int(before) <= datetime.fromisoformat(first).timestamp() - 36 * 3600 <= after
    assert others == ["2999-03-01T00:00:00.000Z", "2999-03-01T08:30:00.000Z", None]
    table = (await agentkernel("token", "list", *where)).stdout
    assert [line.split()[4] for line in table.splitlines()] == ["EXPIRES", first, *others[:2], "-"]


@pytest.mark.parametrize(
    ("expires", "words"),
    [
        ("2020-01-01", "not in the future"),
        ("0001-01-01T00:00:00+14:00", "not in the future"),
        ("0s", "not in the future"),
        ("999999999w", "too far away"),
        ("9999-12-31T23:59:59-12:00", "too far away"),
        ("90", "such as 30d"),
        ("", "such as 30d"),
        ("2999-03-01T09:30", "+01:00"),
    ],
)
async def test_a_bad_expiry_is_refused_and_creates_nothing(tmp_path, expires, words):
    done = await agentkernel("token", "create", "--data-dir", tmp_path / "data", "--expires", expires)
    assert words in only_sentence(done)
    assert list(tmp_path.iterdir()) == []
