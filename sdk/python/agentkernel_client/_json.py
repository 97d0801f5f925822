"""Converts Python values to JSON values, including the types of numpy and pandas, without importing either."""

from collections import UserList, deque
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from fractions import Fraction
from typing import Any

from pydantic_core import to_jsonable_python


def to_json_value(value: Any) -> Any:
    return to_jsonable_python(_missing_as_none(value), fallback=lambda each: _missing_as_none(_to_builtin(each)))


def _missing_as_none(value: Any) -> Any:
    """Pandas' `NaT` is a `datetime`, so pydantic fails on it and never asks the fallback."""
    if isinstance(value, dict):
        items = {key: _missing_as_none(each) for key, each in value.items()}
        return items if _are_distinct(list(items)) else list(items.items())
    if isinstance(value, list | tuple):
        return [_missing_as_none(each) for each in value]
    return None if type(value).__name__ in ("NaTType", "NAType") else value


def _are_distinct(keys: list[Any]) -> bool:
    """As keys of a JSON object, in which `1` and `"1"` are the same."""
    if all(isinstance(key, str) for key in keys):
        return len(set(keys)) == len(keys)
    return len(to_jsonable_python(dict.fromkeys(keys), fallback=_to_builtin)) == len(keys)


def _to_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, KeysView | ValuesView | ItemsView | range | deque | UserList):
        return list(value)
    if isinstance(value, Fraction):
        return str(value)
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        if value.ndim == 2:
            return _rows_of(value)
        return value.to_dict() if value.index.is_unique else list(value.items())
    if hasattr(value, "tolist"):
        # `tolist` turns times in nanoseconds into bare integers, and leaves a long double as it is.
        needs_text = getattr(getattr(value, "dtype", None), "char", "") in ("M", "m", "g", "G")
        return value.astype(str).tolist() if needs_text else value.tolist()
    raise TypeError(f"A value of type {type(value).__name__} has no JSON form.")


def _rows_of(frame: Any) -> Any:
    """A DataFrame's index becomes a column, unless it only numbers the rows or repeats a column."""
    index = frame.index
    only_numbers_rows = index.names == [None] and index.dtype.kind == "i" and list(index) == list(range(len(index)))
    repeats_columns = all(name in frame.columns and index.to_frame()[name].equals(frame[name]) for name in index.names)
    flat = frame.reset_index(drop=only_numbers_rows or repeats_columns, allow_duplicates=True)
    if _are_distinct(list(flat.columns)):
        return flat.to_dict("records")
    return {"columns": list(flat.columns), "data": flat.to_dict("tight")["data"]}
