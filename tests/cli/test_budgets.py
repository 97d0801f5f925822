import json
import re

import pytest

from agentkernel_server.store.open import opened_store
from agentkernel_server.testing import Gate, Reply
from tests.gateway.access.guard import only_sentence
from tests.harness import agentkernel
from tests.store.usage_records import Record, store_records


async def budget(where, *arguments):
    done = await agentkernel("budget", *arguments, *where)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
async def where(tmp_path):
    """A database that no kernel is running on. The account `acme` spent something in 1970."""
    async with opened_store(tmp_path, None, session_files=False) as database:
        await store_records(database, "default", [Record(account="acme", cost=100), Record(cost=2 * 10**9)])
    return "--data-dir", tmp_path


async def check_a_tenant_cap_stops_every_account(kernel, connect, model):
    async def session():
        return (await connect(kernel)).session()

    model.script(Reply("One", input_tokens=90, output_tokens=10), Reply("Two"))
    await (await session()).send("Hi", account="acme")
    capped = await budget(kernel.where, "set", "--max-tokens", "100")
    assert capped == "Capped the whole tenant default at 100 tokens in total.\n"
    for account in ("acme", "other", ""):
        refusal = await (await session()).refused("session.send", message="Hi", account=account)
        assert refusal["code"] == "budget_exceeded"
    assert len(model.requests) == 1
    [entry] = json.loads(await budget(kernel.where, "list", "--json"))
    assert entry == {
        "tenant": "default",
        "account": None,
        "max_cost_usd": None,
        "max_tokens": 100,
        "period": "total",
        "spent": {"tokens": 100, "cost_usd": 0},
        "reserved": {"tokens": 0, "cost_usd": 0},
        "resets_at": None,
    }

    await budget(kernel.where, "delete")
    await (await session()).send("Hi", account="other")
    assert len(model.requests) == 2


async def test_a_tenant_cap_set_beside_a_running_kernel_stops_every_account(new_kernel, connect, model):
    await check_a_tenant_cap_stops_every_account(await new_kernel(model=model), connect, model)


async def test_the_default_budget_reaches_the_kernel_and_a_request_in_progress_is_reserved(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    await budget(kernel.where, "set", "--account", "*", "--max-tokens", "70000")
    await budget(kernel.where, "set", "--account", "acme", "--max-tokens", "50000")
    client, gate = await connect(kernel), Gate()
    other = await client.call("budget.get", account="other")
    assert (other["source"], other["max_tokens"]) == ("default", 70000)
    model.script(Reply([gate, "Done"]))
    await client.session().begin("Hi", account="acme")
    await gate.reached()
    default, own = json.loads(await budget(kernel.where, "list", "--json"))
    assert (default["account"], default["spent"], default["reserved"]) == ("*", None, None)
    assert own["reserved"] == (await client.call("budget.get", account="acme"))["reserved"]
    assert own["reserved"]["tokens"] > 4096


async def test_each_budget_is_listed_with_the_spending_of_its_period(where):
    await budget(where, "set", "--max-cost-usd", "1000")
    await budget(where, "set", "--account", "", "--max-tokens", "5", "--period", "month")
    await budget(where, "set", "--account", "acme", "--max-tokens", "1")
    await budget(where, "set", "--account", "acme", "--max-cost-usd", "0.0000005")
    whole, unnamed, acme = [re.split(r" {2,}", line) for line in (await budget(where, "list")).splitlines()[1:]]
    assert whole == ["(whole tenant)", "total", "$1,000.00", "$2.0000001", "$0.00", "-", "22", "0", "-"]
    assert unnamed[:-1] == ["(none)", "month", "-", "$0.00", "$0.00", "5", "0", "0"]
    assert "-01T00:00:00" in unnamed[-1]
    assert acme == ["acme", "total", "$0.0000005", "$0.0000001", "$0.00", "-", "11", "0", "-"]

    await budget(where, "delete", "--account", "")
    assert [each["account"] for each in json.loads(await budget(where, "list", "--json"))] == [None, "acme"]


async def test_a_tenant_that_was_never_used_gets_a_warning(where):
    for arguments in (["set", "--max-tokens", "5"], ["list"]):
        done = await agentkernel("budget", *arguments, "--tenant", "acne", *where)
        assert (done.returncode, "acne has no token, session or usage" in done.stderr) == (0, True)
    await agentkernel("token", "create", "--tenant", "acne", *where)
    assert len(json.loads(await budget(where, "list", "--json", "--tenant", "acne"))) == 1
    assert json.loads(await budget(where, "list", "--json")) == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["set"], "needs --max-cost-usd or --max-tokens"),
        (["set", "--max-cost-usd", "nan"], "--max-cost-usd is wrong"),
        (["set", "--max-cost-usd=-1"], "--max-cost-usd is wrong"),
        (["set", "--max-tokens", str(2**63)], "--max-tokens is wrong"),
        (["set", "--max-tokens", "1", "--account", "a\x1b"], "--account is wrong"),
        (["set", "--max-tokens", "1", "--tenant", "A b"], "--tenant is wrong"),
        (["delete", "--account", "\udcff"], "--account is wrong"),
        (["delete", "--account", "acme"], 'no budget for the account "acme"'),
    ],
)
async def test_a_bad_flag_is_explained(where, arguments, expected):
    assert expected in only_sentence(await agentkernel("budget", *arguments, *where))
