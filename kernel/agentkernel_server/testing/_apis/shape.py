"""The base of the request shapes: no unknown field and no coerced type."""

from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    unread: ClassVar[frozenset[str]] = frozenset()
    """Fields that the API knows and that no rule here looks at."""

    @model_validator(mode="before")
    @classmethod
    def _drop_unread(cls, value: Any) -> Any:
        if isinstance(value, dict) and not cls.unread.isdisjoint(value):
            return {key: item for key, item in value.items() if key not in cls.unread}
        return value


def names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


def or_string(expand: Callable[[str], Any]) -> BeforeValidator:
    """For a list that may be given as a string, which stands for the one item that `expand` makes of it."""
    return BeforeValidator(lambda value: ([expand(value)] if value else []) if isinstance(value, str) else value)


OR_TEXT = or_string(lambda text: {"type": "text", "text": text})
