"""Command-line flags made from the kernel's settings, so that each is declared once."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar, get_origin

from cyclopts import Parameter

from agentkernel_server.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

# A flag's value is visible in the process list, so the kernel's own secrets have no flags.
ALL_SETTINGS = [name for name in Settings.model_fields if name not in ("profiles", "token", "secret_key")]


def with_settings(names: Iterable[str]) -> Callable[[F], F]:
    """Replaces a command's `**flags` with one flag for each named setting. `load_settings` validates the values."""

    def add_flags(command: F) -> F:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        flags = [_flag(name) for name in names]
        command.__signature__ = signature.replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
        command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
        return command

    return add_flags


def _flag(name: str) -> inspect.Parameter:
    field = Settings.model_fields[name]
    is_list = get_origin(field.annotation) is list
    default = "" if is_list or field.default in (None, "") else f" Default: {str(field.default).lower()}."
    kind: Any = list[str] if is_list else bool if field.annotation is bool else str
    options = Parameter(
        help=f"{field.description}{default}",
        negative=None if field.default is True else (),
        allow_leading_hyphen=name == "system_prompt",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, options]
    )
