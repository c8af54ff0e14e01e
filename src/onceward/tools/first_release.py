"""How the first release described a registered function.

That release tied an approval to the tool's description and to its whole schema. It read neither the
text in `Annotated` nor what a partial binds, so its approvals are matched against this description.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import docstring_parser
from pydantic import PydanticUserError

from onceward._base.json_values import Json
from onceward.tools.parameters import model_of, schema_of


def descriptions(function: Callable[..., Any], description: str) -> list[tuple[str, Json]]:
    """Return the function's schema, with its docstring and with the tool's own `description`."""
    try:
        docstring, schema = _described(function)
    except (NameError, TypeError, ValueError, PydanticUserError):  # that release refused it
        return []
    return [(docstring, schema), (description, schema)]


def _described(function: Callable[..., Any]) -> tuple[str, Json]:
    source = function.func if isinstance(function, partial) else function
    hints = get_type_hints(source, include_extras=True) if inspect.isroutine(source) else {}
    parameters = inspect.signature(function).parameters.values()
    for each in (
        each for each in parameters if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ):
        hints.pop(each.name, None)
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    schema = schema_of(model_of(parameters, hints), doc, reads_annotated=False)
    return (doc.description or "").strip(), schema
