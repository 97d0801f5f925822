"""Makes a schema from a function's parameters, and the function's arguments from a call's input."""

import copy
import json
from collections.abc import Hashable, Iterator
from inspect import Parameter
from typing import Annotated, Any

from pydantic import Field, PydanticUserError, ValidationError, create_model

from agentkernel_client._tools.calls import ToolCall
from agentkernel_client._tools.numbers import changed_number
from agentkernel_client._tools.schemas import schema_of
from agentkernel_client._tools.signatures import Signature


class InvalidInput(Exception):
    """The input matched the schema, but not the function's type hints."""


class Arguments:
    def __init__(self, tool_name: str, signature: Signature, descriptions: dict[str, str]) -> None:
        fields: dict[str, Any] = {}
        self._call_parameters = []
        for parameter in signature.parameters:
            name, hint = parameter.name, _type_of(tool_name, signature, parameter)
            if hint in (ToolCall, ToolCall | None):
                self._call_parameters.append(name)
                continue
            # Use an alias, because a parameter may have a name that a pydantic field cannot, such as `schema` or `_id`.
            info = Field(alias=name, description=descriptions[name]) if name in descriptions else Field(alias=name)
            fields[f"given_{name}"] = (Annotated[hint, info], _default_of(parameter))
        try:
            self._model = create_model("Input", **fields)
            self.schema = schema_of(self._model)
        except (NameError, PydanticUserError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            fix = "use JSON or pydantic types, or bind the parameter with functools.partial"
            raise TypeError(f"No schema can be made for {tool_name} ({reason}); {fix}.") from error

    def of(self, call: ToolCall) -> dict[str, Any]:
        try:
            # A strict type takes a date, an enum or a tuple in its JSON form only from JSON text.
            given = self._model.model_validate_json(json.dumps(call.input))
            arguments = {name.removeprefix("given_"): value for name, value in given}
            for name in arguments.keys() & call.input.keys():
                arguments[name] = _checked(name, call.input[name], arguments[name])
        except ValidationError as error:
            raise InvalidInput(describe_errors(error)) from None
        return arguments | dict.fromkeys(self._call_parameters, call)


def _checked(name: str, written: Any, value: Any) -> Any:
    # Pydantic validates the items of an `Iterable` only when they are read.
    is_lazy = isinstance(value, Iterator) and isinstance(written, list)
    whole = list(value) if is_lazy else value
    if (number := changed_number(written, whole)) is not None:
        raise InvalidInput(f"{name}: this parameter's type cannot hold {number} exactly")
    return iter(whole) if is_lazy else whole


def _default_of(parameter: Parameter) -> Any:
    if parameter.default is parameter.empty:
        return ...
    try:
        # Pydantic copies an unhashable default for each call, which fails if it holds a lock or a connection.
        if not isinstance(parameter.default, Hashable):
            copy.deepcopy(parameter.default)
    except (TypeError, copy.Error):
        return Field(default_factory=lambda: parameter.default)
    return parameter.default


def _type_of(tool_name: str, signature: Signature, parameter: Parameter) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"A tool's parameters are given by name, and {parameter} cannot be; use Tool(...).")
    try:
        return signature.type_of(parameter)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise TypeError(
            f"The type of the parameter {parameter.name} of {tool_name} cannot be resolved ({error}); "
            "define or import it at the top of the module, outside `if TYPE_CHECKING`."
        ) from error


def describe_errors(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors())
