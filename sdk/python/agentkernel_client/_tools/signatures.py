"""Finds the parameters that a callable leaves open, through partials, methods and decorators."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, cast, get_type_hints

from agentkernel_client._tools.calls import ToolCall

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    docstring: str
    parameters: list[Parameter]
    namespace: dict[str, Any]
    """The globals of the module in which the type hints were written."""

    def type_of(self, parameter: Parameter) -> Any:
        """Evaluates one hint, since the return type and the types of bound parameters need not exist at run time."""
        if parameter.annotation is parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        # Linters move the import of `ToolCall`, or of this package, under `TYPE_CHECKING`.
        aliases = re.findall(r"(\w+)\.ToolCall\b", str(parameter.annotation))
        imports = {"ToolCall": ToolCall, **dict.fromkeys(aliases, SimpleNamespace(ToolCall=ToolCall))}
        return get_type_hints(holder, imports | self.namespace, include_extras=True)["hint"]


def read_signature(function: Callable[..., Any]) -> Signature:
    """`inspect.signature` keeps bound keywords open, and after `update_wrapper` also bound positional arguments."""
    if inspect.ismethod(function):
        inner = read_signature(function.__func__)
        return replace(inner, parameters=_without(inner.parameters, 1))
    if isinstance(function, partial):
        if sys.version_info >= (3, 14) and any(each is functools.Placeholder for each in function.args):
            raise TypeError("A tool's parameters are given by name, and a Placeholder cannot be; bind by keyword.")
        inner = read_signature(function.func)
        return replace(
            inner,
            name=getattr(function, "__name__", inner.name),
            docstring=inspect.cleandoc(vars(function).get("__doc__") or inner.docstring),
            parameters=_left_open(inner.parameters, len(function.args), function.keywords),
        )
    # A `partialmethod` that is read from its class is a plain function. Python 3.13 renamed the attribute.
    if method := getattr(function, "__partialmethod__", getattr(function, "_partialmethod", None)):
        inner = read_signature(method.func)
        rest = _left_open(inner.parameters[1:], len(method.args), method.keywords)
        return replace(inner, parameters=[*inner.parameters[:1], *rest])
    name, docstring = getattr(function, "__name__", ""), inspect.getdoc(function) or ""
    if getattr(function, "__signature__", None) is None:
        if hasattr(function, "__wrapped__"):
            inner = read_signature(function.__wrapped__)
            # `wraps` copies the docstring of the class `partial` from a partial, and no name.
            is_of_partial = function.__doc__ == partial.__doc__
            return inner if is_of_partial else replace(inner, name=name, docstring=docstring)
        if callable(function) and not (inspect.isroutine(function) or inspect.isclass(function)):
            inner = read_signature(cast(Any, function).__call__)
            return replace(inner, name=name, docstring=docstring)
    source = inspect.unwrap(function)
    module = sys.modules.get(getattr(source, "__module__", ""))
    namespace = getattr(source, "__globals__", vars(module) if module else {})
    return Signature(name, docstring, list(_signature(function).parameters.values()), namespace)


def _without(parameters: list[Parameter], count: int) -> list[Parameter]:
    return [each for place, each in enumerate(parameters) if place >= count or each.kind not in _POSITIONAL]


def _left_open(parameters: list[Parameter], count: int, keywords: Collection[str]) -> list[Parameter]:
    """A partial's `*args` and `**kwargs` get only the bound values, so the model cannot override one through them."""
    return [each for each in _without(parameters, count) if each.name not in keywords and each.kind not in _VARIADIC]
