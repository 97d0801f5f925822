"""A field's description is the string below it. pydantic can read those itself, but would do so at every start."""

import ast
import inspect
import itertools
import sys
from functools import cache

from pydantic import BaseModel


def describe_fields(base: type[BaseModel]) -> None:
    """In all its subclasses, before any schema is made of them."""
    models = list(dict.fromkeys(_family(base)))
    for model in models:
        for name, field in model.model_fields.items():
            declarer = next(each for each in model.__mro__ if name in inspect.get_annotations(each))
            field.description = _descriptions(declarer.__module__).get((declarer.__name__, name), field.description)
    for model in models:
        model.model_rebuild(force=True)


def _family(model: type[BaseModel]) -> list[type[BaseModel]]:
    own = (each for each in model.__subclasses__() if each.__module__.startswith(f"{__package__}."))
    return [model, *(member for each in own for member in _family(each))]


@cache
def _descriptions(module: str) -> dict[tuple[str, str], str]:
    """By class and field."""
    found = {}
    source = ast.parse(inspect.getsource(sys.modules[module]))
    for model in (each for each in source.body if isinstance(each, ast.ClassDef)):
        for statement, following in itertools.pairwise(model.body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[model.name, name] = inspect.cleandoc(text)
    return found
