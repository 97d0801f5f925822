import csv
import io
import json
import re

import pytest

from agentkernel_server.store.open import opened_store
from agentkernel_server.testing import Reply
from tests.gateway.access.guard import only_sentence
from tests.harness import agentkernel
from tests.store.test_usage_totals import add_to_totals
from tests.store.usage_records import Record, store_records

DAY = 86_400_000


@pytest.fixture
def usage_of(new_kernel):
    """Starts a kernel with these records, and returns a function that runs `agentkernel usage` on it."""

    async def usage_of(records):
        kernel = await new_kernel()
        async with opened_store(kernel.data_dir, kernel.database_url, session_files=False) as database:
            await store_records(database, "default", records)
            await add_to_totals(database, "default", len(records))

        async def usage(*arguments):
            done = await agentkernel("usage", *arguments, "--url", kernel.url)
            assert (done.returncode, done.stderr) == (0, "")
            return done.stdout

        return usage

    return usage_of


def table(text):
    return [re.split(r" {2,}", line) for line in text.splitlines()[1:]]


def rows(text):
    return list(csv.reader(io.StringIO(text)))


async def test_a_run_appears_under_its_account(new_kernel, model, connect):
    kernel = await new_kernel(model=model)
    empty = await agentkernel("usage", "--url", kernel.url)
    assert (empty.returncode, empty.stdout, empty.stderr) == (0, "", "No recorded usage matches.\n")
    model.script(Reply("Hi", input_tokens=1200, output_tokens=3))
    await (await connect(kernel)).session().send("Hello", account="acme")
    figures = ["1", "1,200", "3", "unknown", "a model has no price"]
    assert table((await agentkernel("usage", "--url", kernel.url)).stdout) == [["acme", *figures], ["TOTAL", *figures]]


async def test_money_is_exact_and_an_unknown_cost_is_never_zero(usage_of):
    usage = await usage_of(
        [
            Record(cost=100_000_000, estimated=1),
            Record(account="free", cost=0),
            Record(account="mixed", cost=200_000_000),
            Record(account="mixed", cost=None),
            Record(account="tiny", cost=100),
            Record(account="unpriced", cost=None),
        ]
    )
    assert table(await usage()) == [
        ["(none)", "1", "10", "1", "$0.10", "includes estimates"],
        ["free", "1", "10", "1", "$0.00", "-"],
        ["mixed", "2", "20", "2", "$0.20 + unknown", "a model has no price"],
        ["tiny", "1", "10", "1", "$0.0000001", "-"],
        ["unpriced", "1", "10", "1", "unknown", "a model has no price"],
        ["TOTAL", "6", "60", "6", "$0.3000001 + unknown", "includes estimates; a model has no price"],
    ]
    assert [[row[0], *row[-3:]] for row in rows(await usage("--csv"))] == [
        ["account", "estimated", "cost_usd", "known_cost_usd"],
        ["", "true", "0.1", "0.1"],
        ["free", "false", "0", "0"],
        ["mixed", "false", "", "0.2"],
        ["tiny", "false", "0.0000001", "0.0000001"],
        ["unpriced", "false", "", "0"],
    ]
    groups = json.loads(await usage("--json"), parse_float=str)
    assert [(each["key"], each["usage"]["cost_usd"], each["known_cost_usd"]) for each in groups] == [
        ("", "0.1", "0.1"),
        ("free", 0, 0),
        ("mixed", None, "0.2"),
        ("tiny", "0.0000001", "0.0000001"),
        ("unpriced", None, 0),
    ]


async def test_the_flags_choose_the_groups_and_the_records(usage_of):
    usage = await usage_of([Record(0, "", "x"), Record(DAY, "a", "y"), Record(2 * DAY, "a", "z")])
    for arguments, keys in (
        (["--by", "day", "--since", "1970-01-02", "--until", "1970-01-03T00:00:00Z"], ["1970-01-02"]),
        (["--group-by", "agent", "--account", "a"], ["y", "z"]),
        (["--by", "agent", "--account", ""], ["x"]),
    ):
        assert [group["key"] for group in json.loads(await usage(*arguments, "--json"))] == keys


async def test_every_page_is_read(usage_of):
    accounts = [f"{number:04}" for number in range(5001)]
    usage = await usage_of([Record(account=account, cost=100_000_000) for account in accounts])
    *listed, total = table(await usage())
    assert ([row[0] for row in listed], total) == (accounts, ["TOTAL", "5,001", "50,010", "5,001", "$500.10", "-"])


async def test_a_name_stays_text_in_a_spreadsheet_and_a_terminal(usage_of):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1+1", "\uff1d1+1"]
    others = ['a,"b";=1', "a\x1b[2J\u202e\u2066\x9b\nb", "é"]
    usage = await usage_of([Record(model=name) for name in formulas + others])
    text = await usage("--by", "model", "--csv")
    # The harness reads a carriage return as a newline.
    assert {row[0] for row in rows(text)[1:]} == {*(f"'{name}".replace("\r", "\n") for name in formulas), *others}
    lines = (await usage("--by", "model")).split("\n")
    assert (len(lines), all(map(str.isprintable, lines))) == (len(formulas + others) + 3, True)
    text = await usage("--by", "model", "--json")
    assert (text.isascii(), [each["key"] for each in json.loads(text)]) == (True, sorted(formulas + others))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--json", "--csv"], "choose one"), (["--since", "yesterday"], "since is not a date")],
)
async def test_a_bad_flag_is_explained(kernel, arguments, expected):
    assert expected in only_sentence(await agentkernel("usage", *arguments, "--url", kernel.url))
