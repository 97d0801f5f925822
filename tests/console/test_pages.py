"""The tenant-wide pages: agent definitions, usage and schedules."""

import json
from unittest.mock import ANY
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Raw, Reply
from tests.gateway.access.guard import bearer, new_token
from tests.harness.kernel import agentkernel

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.

BIG = 1234567890123456789
MARKUP = "<img src=x> & <b>co</b>"
NO_USAGE = Raw(
    f"data: {json.dumps({'choices': [{'delta': {'content': 'Hello'}, 'finish_reason': 'stop'}]})}\n\n",
    headers={"content-type": "text/event-stream"},
)


@pytest.fixture
async def kernel(new_kernel, model, tmp_path):
    """An empty tenant. The default model has a price, and the profile `unpriced` has none."""
    server = f'base_url = "{model.url}"\nprotocol = "openai"\ntenants = ["*"]'
    (tmp_path / "data").mkdir()
    (tmp_path / "data/config.toml").write_text(f"""profile = "main"
[profiles.main]\n{server}\nmodel = "main"\nprice = {{input = 1000, output = 1000}}
[profiles.unpriced]\n{server}\nmodel = "homemade"
""")
    return await new_kernel(folder=tmp_path)


async def open_page(ui, kernel, page, label):
    await ui.page.goto(f"{kernel.http_url}/#page={page}")
    return ui.page.get_by_role("region", name=label, exact=True)


async def definition(client, name):
    agent = await client.call("agent.get", name=name)
    del agent["name"], agent["created_at"]
    return agent


async def sign_in(ui, kernel, role):
    made = await agentkernel("token", "create", "--role", role, *kernel.where)
    await ui.page.goto(kernel.http_url)
    await ui.page.get_by_label("Token").fill(made.stdout.strip())
    await ui.click("Sign in")
    await expect(ui.page.get_by_text(f"default · {role}")).to_be_visible()


async def test_an_edit_keeps_every_other_field_and_a_newer_version(blank, kernel, client):
    first = {
        "description": f"{MARKUP}\r\nWindows",
        "system_prompt": "One\nTwo\nThree",
        "provider": {"model": "old", "extra_body": {"seed": BIG}},
        "shared_tools": [],
        "limits": {"max_steps": 5, "max_duration_ms": 9000},
        "hooks": {"input": "screen"},
    }
    await client.call("agent.put", name="support", **first)
    page = await open_page(ui := blank, kernel, "agents", "Agent definitions")
    await page.get_by_role("link", name=MARKUP).click()
    await expect(page).to_contain_text(f'"seed": {BIG}')
    await ui.click("Edit")
    await page.get_by_label("System prompt").fill("One\n2\nThree")
    await page.get_by_label("Max steps per run").fill("")
    await ui.page.get_by_role("link", name="Schedules").click()
    await ui.page.get_by_role("region", name="Schedules", exact=True).wait_for()
    await ui.page.go_back()

    second = first | {"provider": first["provider"] | {"model": "new"}, "retention_days": 3}
    await client.call("agent.put", name="support", **second)
    await ui.click("Save as a new version")
    await expect(page.get_by_role("alert")).to_contain_text("someone saved version 2")
    await expect(page.locator("ins")).to_contain_text(['"model": "new"', "3"])
    await ui.click("Continue from version 2")
    await expect(page.get_by_label("Model")).to_have_value("new")
    await ui.click("Save as a new version")
    await expect(ui.button("Try version 3")).to_be_visible()
    third = second | {"system_prompt": "One\n2\nThree", "limits": {"max_duration_ms": 9000}}
    assert await definition(client, "support") == third | {"version": 3}

    await expect(page.locator("del").first).to_have_text("Two")
    await expect(page.locator("ins")).to_have_text(["2"])
    await page.get_by_label("Compare from").select_option("1")
    await page.get_by_label("Compare to").select_option("2")
    await expect(page.locator("del")).to_contain_text(['"model": "old"'])

    await page.get_by_label("Version", exact=True).select_option("1")
    await ui.click("Restore version 1")
    await ui.submit("Restore")
    await expect(ui.button("Try version 4")).to_be_visible()
    assert await definition(client, "support") == first | {"version": 4}


async def test_an_agent_is_created_tried_at_an_old_version_and_deleted(blank, kernel, client, model):
    for name in ("taken", "again"):
        await client.call("agent.put", name=name)
    await client.call("agent.delete", name="again")
    page = await open_page(ui := blank, kernel, "agents", "Agent definitions")
    await ui.click("New agent")
    await page.get_by_label("Name", exact=True).fill("taken")
    await page.get_by_label("System prompt").fill("Be brief.")
    await page.get_by_label("Max dollars per run").fill("0")
    await ui.click("Create agent")
    await expect(page.get_by_role("alert")).to_contain_text('"Max dollars per run" is not valid')
    await page.get_by_label("Max dollars per run").fill("")
    await ui.click("Create agent")
    await expect(page.get_by_role("alert")).to_contain_text("already exists")
    await page.get_by_label("Name", exact=True).fill("again")
    await ui.click("Create agent")
    await expect(page.get_by_label("Version", exact=True).get_by_role("option")).to_have_text(["Version 2"])

    await client.call("agent.put", name="again", system_prompt="Be long.")
    await ui.click("Try version 2")
    model.script("Hello")
    await ui.send("Hi")
    await expect(ui.chat).to_contain_text("Hello")
    assert "Be brief." in json.dumps(model.requests[0].body)

    await ui.page.go_back()
    await expect(ui.button("Try version 3")).to_be_visible()
    await ui.click("Delete", page)
    await ui.submit("Delete")
    await expect(page.get_by_role("link")).to_contain_text(["taken"])
    assert [each["name"] for each in (await client.call("agent.list"))["agents"]] == ["taken"]


async def test_usage_marks_unknown_prices_and_estimates_and_caps_are_set(blank, kernel, client, model):
    model.script(*[Reply("Hello", input_tokens=1000, output_tokens=200)] * 3, NO_USAGE)
    await client.session().send("Hi", account=MARKUP)
    await client.session().send("Hi", account="mixed")
    await client.session().send("Hi", account="mixed", provider={"profile": "unpriced"})
    await client.session().send("Hi", account="guessed")
    page = await open_page(ui := blank, kernel, "usage", "Usage")

    def cells(table, row):
        return page.get_by_role("table", name=f"Usage by {table}").get_by_role("row", name=row).get_by_role("cell")

    await expect(cells("account", MARKUP)).to_have_text(["$1.20", "1,200", "1"])
    await expect(cells("account", "mixed")).to_have_text(["At least $1.20", "2,400", "2"])
    await expect(cells("account", "guessed")).to_contain_text(["(includes estimates)"] * 2)
    await expect(cells("model", "homemade")).to_have_text(["Unknown", "1,200", "1"])
    await expect(page.get_by_role("img", name="cost of each day").locator(".unpriced")).to_have_count(1)
    await page.get_by_text("Show as a table").click()
    await expect(page.get_by_role("table", name="Usage by day")).to_contain_text("At least")

    mixed = page.get_by_role("article", name="mixed")
    await ui.click("Set cap", mixed)
    await ui.submit("Save cap", {"Dollars": "1.125", "Tokens": f"{2**53 - 1}"})
    await expect(mixed).to_contain_text("Spent: At least $1.20 of $1.125")
    await expect(mixed).to_contain_text("Tokens: 2,400 of 9,007,199,254,740,991")
    await expect(mixed).to_contain_text("cap reached")
    await ui.click("Remove", mixed)
    await ui.submit("Remove")
    await expect(mixed).to_contain_text("No cap")

    await client.call("budget.set", account="idle", max_tokens=7)
    await ui.click("Find an account")
    await ui.submit("Show its cap", {"Account": "idle"})
    await expect(page.get_by_role("article", name="idle")).to_contain_text("Tokens: 0 of 7")

    await page.get_by_label("Period").select_option("Choose dates")
    await page.get_by_label("Last day").fill("2020-01-01")
    await expect(page.get_by_role("alert")).to_contain_text("The first day is after the last day")
    await page.get_by_label("First day").fill("2020-01-01")
    await expect(page).to_contain_text("No model was called in this period")


async def test_schedules_are_created_edited_without_firing_again_and_deleted(blank, kernel, client, model):
    await client.call("agent.put", name="reporter")
    await client.call("budget.set", account="broke", max_tokens=0)
    once = {"agent": "reporter", "at": "2020-01-01T00:00:00Z", "account": "broke", "metadata": {"id": BIG}}
    await client.call("schedule.put", name=MARKUP, message="Report.", **once)
    page = await open_page(ui := blank, kernel, "schedules", "Schedules")

    async def stored():
        return {each["name"]: each for each in (await client.call("schedule.list"))["schedules"]}

    await ui.click("New schedule")
    for label, value in {"Name": MARKUP, "Message": "Wake up.", "Cron expression": "soon"}.items():
        await ui.dialog.get_by_label(label, exact=True).fill(value)
    await ui.click("Create schedule")
    await expect(ui.dialog.get_by_role("alert")).to_contain_text("\"Cron expression\" 'soon' is not valid")
    await ui.dialog.get_by_label("Cron expression", exact=True).fill("0 0 1 1 *")
    await ui.click("Create schedule")
    await expect(ui.dialog.get_by_role("alert")).to_contain_text("already exists")
    await ui.dialog.get_by_label("Name").fill("yearly")
    await ui.dialog.get_by_label("Send to").select_option("One session")
    await ui.submit("Create schedule", {"Cron expression": "0 12 29 2 *", "Session id": "diary", "Time zone": "UTC"})
    yearly = page.get_by_role("article", name="yearly")
    await expect(yearly).to_contain_text("The session diary")
    await expect(yearly).to_contain_text("Never")

    await ui.click("Edit", yearly)
    await client.call("schedule.put", name="yearly", message="Theirs.", session_id="diary", cron="0 12 29 2 *")
    await ui.click("Save schedule")
    await expect(ui.dialog.get_by_role("alert")).to_contain_text("someone changed this schedule")
    await ui.click("Cancel")
    await ui.click("Delete", yearly)
    await ui.submit("Delete")
    await expect(yearly).to_have_count(0)

    fired = page.get_by_role("article", name=MARKUP)
    await expect(fired).to_contain_text("has reached its budget")
    await expect(fired).to_contain_text("; raise the cap in Usage, and then use Retry.")
    before = (await stored())[MARKUP]
    await ui.click("Edit", fired)
    await ui.submit("Save schedule", {"Message": "Report again."})
    assert await stored() == {MARKUP: before | {"message": "Report again.", "version": ANY}}
    await fired.get_by_role("link", name="Open session").click()
    await expect(ui.chat).to_contain_text("Report.")
    assert parse_qs(urlsplit(ui.page.url).fragment)["session"] == [before["last_session_id"]]


async def test_an_observer_can_only_read_and_a_client_keeps_hidden_settings(blank, kernel, client, connect):
    await client.call("agent.put", name="plain")
    await client.call("agent.put", name="tuned", provider={"extra_body": {"seed": 1}})
    await client.call("agent.put", name="untuned", provider={"extra_body": {"seed": 1}})
    await client.call("agent.put", name="untuned")
    await client.call("schedule.put", name="later", agent="plain", message="Hi", at="2999-01-01T00:00:00Z")
    await client.call("budget.set", account="*", max_tokens=5)

    await sign_in(ui := blank, kernel, "observer")
    for route, label, buttons in (
        ("agents", "Agent definitions", ["New agent"]),
        ("agents&item=plain", "Agent definitions", ["Edit", "Delete", "Try version 1"]),
        ("usage", "Usage", ["Change", "Remove"]),
        ("schedules", "Schedules", ["New schedule", "Edit", "Delete"]),
    ):
        page = await open_page(ui, kernel, route, label)
        for name in buttons:
            await expect(ui.button(name, page)).to_have_js_property("disabled", True)
        await expect(page.get_by_role("alert")).to_have_count(0)

    await ui.open(kernel.http_url, "any", "settings")
    for label in ("System prompt", "Model", "API"):
        await expect(ui.panel.get_by_label(label, exact=True)).not_to_be_editable()

    await ui.click("Sign out")
    await sign_in(ui, kernel, "client")
    page = await open_page(ui, kernel, "agents&item=untuned", "Agent definitions")
    await page.get_by_label("Version", exact=True).select_option("1")
    await ui.click("Restore version 1")
    await ui.submit("Restore")
    await expect(ui.button("Try version 3")).to_be_visible()
    operator = await connect(kernel, **bearer(new_token(kernel)))
    assert await definition(operator, "untuned") == await definition(operator, "tuned") | {"version": 3}

    page = await open_page(ui, kernel, "agents&item=tuned", "Agent definitions")
    await ui.click("Edit")
    await page.get_by_label("Description").fill("Mine")
    await ui.click("Save as a new version")
    await expect(ui.button("Try version 2")).to_be_visible()
    await ui.click("Edit")
    await page.get_by_label("Model").fill("mine")
    await ui.click("Save as a new version")
    await expect(page.get_by_role("alert")).to_contain_text("only an operator can see")
