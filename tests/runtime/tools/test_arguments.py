"""A tool gets the input that the model meant, or is not run."""

import json

import pytest

from agentkernel_server.testing import Call, Raw, Reply
from tests.harness import APIS
from tests.providers import streams

INEXACT = ["89014103211118510720", "-9223372036854775809", "0.12345678901234567890123", "1e400", "1" * 400]
EXACT = ["1790123456789012345", "18446744073709551615", "-9223372036854775808", "0.1", "0.10000000000000001", "1e300"]


def of(**properties):
    return {"type": "object", "properties": properties}


def a(kind, **keywords):
    return {"type": kind, **keywords}


async def outcome(session, model, reply, schema=None, **options):
    """Returns the input that the executor got, or else what the model was told."""
    await session.register("lookup", **{"schema": schema} if schema else {}, **options)
    model.script(reply if isinstance(reply, Reply | Raw) else Reply(calls=[Call("lookup", reply)]), "Done.")
    run_id = await session.begin("Go")
    event = await session.client.next_frame(
        lambda frame: frame.get("event_type") in ("tool.call.request", "tool.call.result")
    )
    if is_run := event["event_type"] == "tool.call.request":
        await session.client.call("tool.execute.result", call_id=event["payload"]["call_id"], result="ok")
    assert (await session.end_of(run_id))["status"] == "completed"
    return event["payload"]["input"] if is_run else model.requests[-1].turns[-1].text


@pytest.mark.parametrize("api", ["openai", "openai_responses", "claude"])
@pytest.mark.parametrize("number", INEXACT, ids=lambda number: number[:24])
async def test_a_number_that_would_change_refuses_the_call(session, model, api, number):
    await session.use(model, api)
    told = await outcome(session, model, f'{{"sim": [{{"iccid": {number}}}]}}')
    assert f"the number {number[:60]}" in told
    assert (await session.messages())[1]["content"][0]["input"] == {}


@pytest.mark.parametrize("number", EXACT)
async def test_a_number_that_fits_arrives_exactly(session, model, number):
    written = f'{{"id": {number}, "note": "89014103211118510720 \\" 89014103211118510720"}}'
    assert await outcome(session, model, written) == json.loads(written)


@pytest.mark.parametrize("cut", [0, 95, 110])
@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai", streams.chat(streams.call({"id": 7777}, "lookup", id="c"))),
        (
            "claude",
            streams.claude(*streams.block(0, {"type": "tool_use", "id": "c", "name": "lookup", "input": {"id": 7777}})),
        ),
        (
            "ollama",
            streams.lines(
                {"message": {"tool_calls": [{"function": {"name": "lookup", "arguments": {"id": 7777}}}]}, "done": True}
            ),
        ),
    ],
    ids=["openai", "claude", "ollama"],
)
async def test_a_number_in_arguments_that_come_as_a_value_is_checked_too(session, model, api, body, cut):
    await session.use(model, api)
    body = body.replace("7777", INEXACT[0]).encode()
    cuts = [cut, body.index(INEXACT[0].encode()) + 9] if cut else []
    assert INEXACT[0] in await outcome(session, model, Raw(streams.pieces(body, cuts)))


async def test_an_integer_with_an_exponent_is_refused_if_it_would_change(session, model):
    assert "too large to be passed on exactly" in await outcome(session, model, '{"n": 1e23}', of(n=a("integer")))


async def test_a_number_that_ollama_has_rounded_refuses_the_call(session, model):
    await session.use(model, "ollama")
    assert "near 1790123456789012200" in await outcome(session, model, {"id": 1790123456789012200})


async def test_a_number_in_a_call_that_is_written_as_text_is_checked_too(session, model):
    await session.use(model, tools_mode="text_match")
    written = f'<tool_call>{{"name": "lookup", "arguments": {{"id": {INEXACT[0]}}}}}</tool_call>'
    assert "cannot be passed on exactly" in await outcome(session, model, Reply(written))


async def test_a_number_in_structured_output_is_not_rounded_either(session, model):
    model.script(f'{{"id": {INEXACT[0]}}}', f'{{"id": "{INEXACT[0]}"}}')
    assert (await session.send("Go", output_schema=of()))["output"] == {"id": INEXACT[0]}


PET = {"oneOf": [of(kind={"const": "cat"}, age=a("integer")), of(kind={"const": "dog"}, age=a("string"))]}


@pytest.mark.parametrize(
    ("schema", "written", "repaired"),
    [
        (
            of(tags=a("array", items=a("string")), limit=a("integer")),
            {"tags": '["a"]', "limit": "5"},
            {"tags": ["a"], "limit": 5},
        ),
        (
            of(x=a("boolean"), y=a("boolean"), z=a("number")),
            {"x": "true", "y": "False", "z": " 1.5"},
            {"x": True, "y": False, "z": 1.5},
        ),
        (
            of(filter=of(ids=a("array", items=a("integer")))),
            {"filter": '{"ids": ["1", 2]}'},
            {"filter": {"ids": [1, 2]}},
        ),
        (of(city=a("string"), page=a("integer")), {"city": "Oslo", "page": None}, {"city": "Oslo"}),
        (
            of(page={"anyOf": [a("integer"), a("null")]}, n=a("integer")),
            {"page": None, "n": "1"},
            {"page": None, "n": 1},
        ),
        (
            of(zip=a("string"), id=a(["string", "integer"]), n=a("integer")),
            {"zip": "5", "id": "5", "n": "5"},
            {"zip": "5", "id": "5", "n": 5},
        ),
        (of(id=a("integer")), {"id": "1790123456789012345"}, {"id": 1790123456789012345}),
        (of(n=a("integer"), x=a("number")), {"n": 5.0, "x": 5.0}, {"n": 5, "x": 5.0}),
        (of(level={"enum": [1, 2]}), {"level": "2"}, {"level": 2}),
        (
            of(item={"$ref": "#/$defs/Item"}) | {"$defs": {"Item": of(n=a("integer"))}},
            {"item": {"n": "3"}},
            {"item": {"n": 3}},
        ),
        (of(pet=PET), {"pet": {"kind": "cat", "age": "3"}}, {"pet": {"kind": "cat", "age": 3}}),
        (of(rows=a("array", items=a("integer"))), {"rows": ["1"] * 5000}, {"rows": [1] * 5000}),
    ],
)
async def test_input_with_one_reading_is_repaired(session, model, schema, written, repaired):
    assert json.dumps(await outcome(session, model, written, schema)) == json.dumps(repaired)
    assert (await session.messages())[1]["content"][0]["input"] == written


async def test_valid_input_keeps_its_text_when_a_whole_number_is_repaired(session, model):
    """Only the first branch wants an integer, and the input fits the second."""
    schema = {"type": "object", "anyOf": [of(id=a("integer")), of(size=a("integer"))]}
    repaired = await outcome(session, model, {"id": "7", "size": 2.0}, schema)
    assert json.dumps(repaired) == json.dumps({"id": "7", "size": 2})


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        (a("integer"), "5.5"),
        (a("integer"), "007"),
        (a("integer"), "1,000"),
        (a("integer"), INEXACT[0]),
        (a("integer"), None),
        (a("integer", maximum=4), "5"),
        (a("number"), "NaN"),
        (a("boolean"), "yes"),
        (a("boolean"), "1"),
        (a("string"), 5),
        (a("array"), "a, b"),
    ],
)
async def test_input_that_needs_a_guess_is_refused(session, model, kind, written):
    assert "input is invalid: at /x" in await outcome(session, model, {"x": written}, of(x=kind) | {"required": ["x"]})


async def test_the_approval_rule_and_the_approver_see_the_repaired_input(session, model):
    large = of(amount=a("integer", minimum=100))
    await session.register("pay", schema=of(amount=a("integer")), approval="blocking", approval_when=large)
    model.script(Reply(calls=[Call("pay", {"amount": "500"}), Call("pay", {"amount": "5"})]))
    await session.begin("Pay")
    assert (await session.event("approval.updated"))["payload"]["input"] == {"amount": 500}
    assert (await session.next_call())["input"] == {"amount": 5}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("name", ["Lookup", "look_up", "functions.lookup", "lookpu"])
async def test_the_model_is_told_the_name_that_it_meant(session, model, api, name):
    await session.use(model, api)
    assert (await outcome(session, model, Reply(calls=[Call(name)]))).endswith("Did you mean 'lookup'?")


async def test_a_name_like_no_other_gets_no_suggestion(session, model):
    assert (await outcome(session, model, Reply(calls=[Call("delete")]))).endswith("There is no tool named 'delete'.")


DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 7))


@pytest.mark.parametrize(
    ("root", "kind", "good", "bad", "keyword"),
    [
        ({}, a("string", pattern=r"^[\w-.]+$"), "a-b.c", "a b", "pattern"),
        ({}, a("string", pattern=r"^[\w ]+$"), "José Müller", "a;b", "pattern"),
        ({}, {"anyOf": [a("string", pattern=r"^\w+$"), a("null")]}, "日本", "a b", "pattern"),
        ({}, a("number", minimum=0, exclusiveMinimum=True), 0.5, 0, "exclusiveMinimum"),
        (DRAFT_4, a("number", maximum=9, exclusiveMaximum=True), 8, 9, "exclusiveMaximum"),
        (DRAFT_7, a("array", items=[a("string"), a("integer")]), ["a", 1], ["a", "b"], "type"),
        (DRAFT_7, a("string", format="date-time", minLength=4), "2026-01-01 10:00", "x", "minLength"),
        ({}, a("string", nullable=True), None, 5, "type"),
    ],
)
@pytest.mark.parametrize("is_good", [True, False])
async def test_a_schema_as_real_tools_have_it_is_enforced(session, model, root, kind, good, bad, keyword, is_good):
    got = await outcome(session, model, {"x": good if is_good else bad}, root | of(x=kind) | {"required": ["x"]})
    if is_good:
        assert got == {"x": good}
    else:
        assert ("at /x" in got, f"(keyword: {keyword})" in got, r"\p{" in got) == (True, True, False), got


async def test_a_known_provider_gets_an_older_draft_as_the_newest(session, model):
    await session.use(model, "claude", profile="anthropic", context_window_tokens=9000)
    await session.register("t", schema=DRAFT_7 | of(pair=a("array", items=[a("string")])))
    await session.send("Go")
    assert model.requests[0].body["tools"][0]["input_schema"] == of(
        pair=a("array", prefixItems=[a("string")], items={})
    )


@pytest.mark.parametrize(("keyword", "value"), [("pattern", r"(\w"), ("minimum", "low"), ("type", "colour")])
async def test_an_unusable_schema_is_refused_with_the_keyword_and_its_place(session, keyword, value):
    failure = await session.refused("tool.register", tool_name="t", schema=of(x={keyword: value}))
    assert f"/properties/x/{keyword}" in failure["error"]
