"""Stored objects keep the fields that this release does not know, so nodes of two releases can share a database."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, Protocol, Self

from agentkernel_protocol.base import Json

NOT_IN_FORMAT_1: dict[str, Any] = {"format": 2}
"""The metadata of a field that was added after the first release."""


class _HasUnknownFields(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def _unknown(self) -> Json | None: ...


@cache
def _field_names(cls: Any) -> frozenset[str]:
    return frozenset(each.name for each in fields(cls) if each.init and not each.name.startswith("_"))


def known_fields(cls: type, body: Json) -> Json:
    """Returns the arguments for an object that is only read, and so need not keep the other fields."""
    names = _field_names(cls)
    return body if names.issuperset(body) else {name: body[name] for name in names & body.keys()}


def all_fields(cls: type, body: Json) -> Json:
    """Returns the arguments for a class that has an `_unknown` field."""
    known = known_fields(cls, body)
    return body if known is body else known | {"_unknown": {name: body[name] for name in body.keys() - known.keys()}}


def to_format_1(value: Any) -> Json:
    """Leaves out the fields that are marked `NOT_IN_FORMAT_1`, since nodes of the first release would refuse them."""
    names = (each.name for each in fields(value) if "format" not in each.metadata)
    return {name: getattr(value, name) for name in names if not name.startswith("_")}


def to_stored(value: _HasUnknownFields) -> object:
    """Returns what orjson is to write. It skips a dataclass's fields whose names begin with an underscore."""
    if not value._unknown:
        return value
    # The known fields stay first and in order, because SQL finds a run's status by its place.
    names = (each.name for each in fields(value) if each.name in _field_names(type(value)))
    return {name: getattr(value, name) for name in names} | value._unknown


@dataclass(slots=True)
class Stored:
    """Base class for a dataclass that is stored as JSON under its field names."""

    _unknown: Json | None = field(default=None, kw_only=True)

    @classmethod
    def restore(cls, body: Json) -> Self:
        return cls(**all_fields(cls, body))
