"""Reads each field's description from the docstring below it. pydantic can do this, but would at every startup."""

import ast
import inspect
import itertools
import sys
from functools import cache

from pydantic import BaseModel


def description_of(model: type[BaseModel], field: str) -> str | None:
    declaring_class = next(each for each in model.__mro__ if field in inspect.get_annotations(each))
    return _descriptions(declaring_class.__module__).get((declaring_class.__name__, field))


@cache
def _descriptions(module: str) -> dict[tuple[str, str], str]:
    """Returns the module's field descriptions, by class name and field name."""
    found = {}
    source = ast.parse(inspect.getsource(sys.modules[module]))
    for model in (each for each in source.body if isinstance(each, ast.ClassDef)):
        for statement, following in itertools.pairwise(model.body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[model.name, name] = inspect.cleandoc(text)
    return found
