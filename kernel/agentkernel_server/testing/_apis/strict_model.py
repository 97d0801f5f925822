"""The base of the request models, which refuse unknown fields and do not coerce types."""

from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    ignored: ClassVar[frozenset[str]] = frozenset()
    """Fields that the API accepts and that this server does not check."""

    @model_validator(mode="before")
    @classmethod
    def _drop_ignored(cls, value: Any) -> Any:
        if isinstance(value, dict) and not cls.ignored.isdisjoint(value):
            return {key: item for key, item in value.items() if key not in cls.ignored}
        return value


def names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


def or_string(expand: Callable[[str], Any]) -> BeforeValidator:
    """Lets a list field be a string, which `expand` turns into the list's only item."""
    return BeforeValidator(lambda value: ([expand(value)] if value else []) if isinstance(value, str) else value)


OR_TEXT = or_string(lambda text: {"type": "text", "text": text})
