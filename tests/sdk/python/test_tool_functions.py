"""Functions as people write them: partials, postponed type hints, odd defaults, numbers and numpy results."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import functools
import json
import math
import re
import threading
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import partial, partialmethod
from types import FunctionType, MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Secret

from agentkernel_client import Tool, ToolCall
from agentkernel_server.testing import Call, Reply

if TYPE_CHECKING:
    from sqlite3 import Connection, Row

    import agentkernel_client as ak

BIG = 1790123456789012345


@pytest.fixture
def run_tool(chat, model):
    """Has the model call a function once, and returns what the model was told."""

    async def run_tool(function, given):
        await chat.provider_update(protocol="openai")
        await chat.register(Tool.from_function(function, name="tool"))
        model.script(Reply(calls=[Call("tool", given)]), "Done.")
        await chat.send("Go")
        return model.requests[-1].turns[-1].text

    return run_tool


def taking(hint, *default):
    def tool(value):
        return f"Got {value!r}"

    tool.__annotations__, tool.__defaults__ = {"value": hint}, default
    return tool


def refund(customer: str, order: int, database: Connection | None = None) -> Row:
    """Refund an order."""
    return [customer, order]


async def refund_with_options(order: int, **options):
    """Refund an order."""
    return [options["customer"], order]


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


class Shop:
    def refund(self, customer: str, order: int):
        """Refund an order."""
        return [customer, order]

    by_keyword = partialmethod(refund, customer="alice")
    by_position = partialmethod(refund, "alice")


class Refunder:
    """Refund an order."""

    __call__ = partialmethod(Shop.refund, customer="alice")


BOUND = {
    "keyword": partial(refund, customer="alice", database=None),
    "position": partial(refund, "alice", database=None),
    "nested": partial(partial(refund, customer="alice"), database=None),
    "renamed": functools.update_wrapper(partial(refund, "alice", database=None), refund),
    "nested and renamed": partial(functools.update_wrapper(partial(refund, customer="alice"), refund), database=None),
    "decorated": logged(partial(refund, customer="alice", database=None)),
    "of a decorated function": partial(logged(refund), customer="alice", database=None),
    "kwargs": partial(refund_with_options, customer="alice"),
    "method": partial(Shop().refund, customer="alice"),
    "partialmethod": Shop().by_keyword,
    "positional partialmethod": Shop().by_position,
    "partialmethod of the class": partial(Shop.by_keyword, Shop()),
    "callable object": Refunder(),
}


@pytest.mark.parametrize("kind", BOUND)
async def test_a_bound_argument_is_hidden_and_the_model_cannot_override_it(run_tool, chat, kind):
    told = await run_tool(BOUND[kind], {"order": 7, "customer": "bob", "options": {"customer": "bob"}})
    tool = (await chat.tool_get(tool_name="tool"))["tool"]
    assert (told, tool["description"]) == ('["alice",7]', "Refund an order.")
    assert tool["input_schema"] == {
        "type": "object",
        "properties": {"order": {"type": "integer"}},
        "required": ["order"],
    }


def test_a_partial_has_the_name_of_its_function():
    assert Tool.from_function(BOUND["keyword"]).name == "refund"


def test_a_parameter_whose_type_cannot_be_resolved_is_named():
    with pytest.raises(TypeError, match=r"parameter database of refund .*'Connection'.*TYPE_CHECKING"):
        Tool.from_function(refund)


async def test_the_call_is_passed_even_if_its_class_is_imported_only_for_type_checking(run_tool):
    def tool(call: ToolCall):
        return call.tool_name

    without_globals = FunctionType(tool.__code__, {})
    without_globals.__annotations__ = tool.__annotations__
    assert await run_tool(without_globals, {}) == "tool"


class Range(BaseModel):
    high: float = math.inf


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("hint", "default"),
    [
        (float, math.inf),
        (float | None, math.nan),
        (tuple[float, float], (-math.inf, math.inf)),
        (dict[str, float], {"high": math.inf}),
        (Annotated[float, Field(le=math.inf, examples=[math.inf])], math.inf),
        (Range, Range()),
        (int, 10**30),
        (list[int], [-(10**30)]),
        (Any, object()),
        (Any, [threading.Lock()]),
        (bytes, b"\xff"),
        (list[int], np.arange(2)),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_a_default_that_is_not_json_is_left_out_of_the_schema_and_still_applies(run_tool, chat, hint, default):
    assert await run_tool(taking(hint, default), {}) == f"Got {default!r}"
    assert "default" not in json.dumps((await chat.tool_get(tool_name="tool"))["tool"]["input_schema"])


class Colour(enum.Enum):
    RED = "red"


class Booking(BaseModel):
    model_config = ConfigDict(strict=True)

    day: datetime.date
    colour: Colour


class Price(BaseModel):
    amount: float = Field(alias="Amount")


@dataclasses.dataclass
class Mixed:
    id: int
    size: float


@pytest.mark.parametrize(
    ("hint", "written", "expected"),
    [
        (int, BIG, BIG),
        (int, 2**64 - 1, 2**64 - 1),
        (int, str(BIG), BIG),
        (float | int, BIG, BIG),
        (Any, [BIG], [BIG]),
        (float, 2**60, 2.0**60),
        (Decimal, BIG, Decimal(BIG)),
        (Decimal, 19.99, Decimal("19.99")),
        (Decimal, "89014103211118510720.01", Decimal("89014103211118510720.01")),
        (Decimal, "1e3", Decimal("1e3")),
        (Mixed, {"id": 2**53 + 1, "size": 2.0**53}, Mixed(2**53 + 1, 2.0**53)),
        (Annotated[float, AfterValidator(round)], 1.7, 2),
        (Annotated[float, Field(multiple_of=0.01)], 19.99, 19.99),
        (list[str], '["a"]', ["a"]),
        (int | None, "5", 5),
        (Price | None, '{"Amount": 2}', Price(Amount=2)),
        (Annotated[str, Field(pattern=r"^[\w ]+$")], "José Müller", "José Müller"),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "Müller", "Müller"),
        (Annotated[str, Field(pattern=re.compile("^[a-z]+$", re.IGNORECASE))], "Oslo", "Oslo"),
        (set[int], [1, 1], {1}),
        (complex, "0.1+2j", 0.1 + 2j),
        (Booking, {"day": "2026-05-18", "colour": "red"}, Booking(day=datetime.date(2026, 5, 18), colour=Colour.RED)),
    ],
)
async def test_the_function_gets_the_value_that_the_model_meant(run_tool, hint, written, expected):
    assert await run_tool(taking(hint), {"value": written}) == f"Got {expected!r}"


async def test_null_for_an_optional_parameter_gives_its_default(run_tool):
    assert await run_tool(taking(int, 10), {"value": None}) == "Got 10"


@pytest.mark.parametrize(
    ("hint", "written"),
    [
        (float, BIG),
        (float, str(BIG)),
        (float | None, 2**53 + 1),
        (dict[str, list[float]], {"a": [1, BIG]}),
        (Iterable[float], [BIG]),
        (dict[float, int], {str(BIG): 1}),
        (Secret[float], BIG),
        (complex, str(BIG)),
        (complex, f"1-{BIG}j"),
        (list[Price], [{"Amount": BIG}]),
        (Mixed, {"id": BIG, "size": BIG}),
        (list[float], [2**53 + 1, 2.0**53]),
        (int, 89014103211118510720),
        (Decimal, 89014103211118510720),
    ],
)
async def test_a_number_that_the_type_would_round_refuses_the_call(run_tool, hint, written):
    told = await run_tool(taking(hint), {"value": written})
    assert "exactly" in told and "Got" not in told


@pytest.mark.parametrize(
    ("hint", "written", "exact"),
    [(int, 1.790123456789012e18, 1790123456789012000), (Fraction, 0.1, Fraction(1, 10))],
)
async def test_a_decimal_for_an_exact_type_is_never_taken_at_its_binary_value(run_tool, hint, written, exact):
    told = await run_tool(taking(hint), {"value": written})
    assert told == f"Got {exact!r}" or "not run" in told


class Stats(BaseModel):
    values: Any


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"id": 89014103211118510720, "sum": Decimal("0.10")}, '{"id":89014103211118510720,"sum":"0.10"}'),
        ({"id": np.int64(BIG), "ok": np.True_, "mean": np.float32(0.5)}, f'{{"id":{BIG},"ok":true,"mean":0.5}}'),
        (np.arange(4).reshape(2, 2), "[[0,1],[2,3]]"),
        ({np.int64(3): np.str_("a")}, '{"3":"a"}'),
        (Stats(values=np.array([np.uint8(1), None])), '{"values":[1,null]}'),
        (Mixed(np.int64(1), np.float64(2)), '{"id":1,"size":2.0}'),
        (np.datetime64("2026-05-18T00:00:00.000000001"), '"2026-05-18T00:00:00.000000001"'),
        ([np.longdouble(1.5), math.inf], '["1.5",Infinity]'),
        ({1: "a", "1": "b"}, '[[1,"a"],["1","b"]]'),
        (pd.Series([BIG, 2], ["a", "b"]), f'{{"a":{BIG},"b":2}}'),
        (pd.concat([pd.Series([10, 20]), pd.Series([30])]), "[[0,10],[1,20],[0,30]]"),
        (pd.Series([BIG, None], ["a", "a"], "Int64"), f'[["a",{BIG}],["a",null]]'),
        (pd.Series([10, 20], [1, "1"]), '[[1,10],["1",20]]'),
        (pd.DataFrame({"id": [BIG], "v": [0.5], "t": [pd.NaT]}), f'[{{"id":{BIG},"v":0.5,"t":null}}]'),
        (pd.DataFrame({"v": [1, 2]}, [2026, 2026]), '[{"index":2026,"v":1},{"index":2026,"v":2}]'),
        (pd.DataFrame([[BIG, 0.5]], columns=["a", "a"]), f'{{"columns":["a","a"],"data":[[{BIG},0.5]]}}'),
        (pd.DataFrame({"a": [7]}).set_index("a", drop=False), '[{"a":7}]'),
        (pd.DataFrame({"a": [7, 7]}).groupby("a").agg({"a": "count"}), '{"columns":["a","a"],"data":[[7,2]]}'),
        ([range(2), {"a": 1}.keys(), MappingProxyType({"b": 2})], '[[0,1],["a"],{"b":2}]'),
    ],
)
async def test_a_result_reaches_the_model_as_exact_json(run_tool, result, text):
    assert await run_tool(lambda: result, {}) == text


async def test_the_call_can_be_named_through_a_package_that_only_type_checkers_import(run_tool):
    def tool(call: ak.ToolCall, again: ak.ToolCall | None = None):
        return [call.tool_name, again is call]

    assert await run_tool(tool, {}) == '["tool",true]'
