"""Reads a value that its schema refuses, where it is plain what was meant."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from onceward._base import numbers
from onceward._base.json_schema import Shapes
from onceward._base.json_values import MAX_DEPTH, Json, nests_too_deep, plain, type_adapter

_TIMES = {"date-time": datetime, "time": time, "duration": timedelta}
_TYPES = _TIMES | {"date": date, "uuid": UUID, "integer": int, "number": float, "boolean": bool}


def _is_valid(kind: type, text: str) -> bool:
    with suppress(ValueError):
        type_adapter(kind).validate_strings(text, strict=True)
        return True
    return False


TIME_FORMATS: dict[str, Callable[[str], bool]] = {
    name: partial(_is_valid, kind) for name, kind in _TIMES.items()
}
"""Checks of times as Python has them: with or without an offset, and with fractions of seconds."""


def decoded(value: Any, shapes: Shapes) -> Any:
    """Return a value with JSON text read, wherever the schema wants a list or an object."""

    def decode(text: Any, types: set[str], _: Shapes) -> Any:
        if isinstance(text, str) and "string" not in types and types & {"array", "object"}:
            with suppress(ValueError):
                data = numbers.loads_leniently(text.encode(), numbers.refuse)
                if isinstance(data, list | dict) and not nests_too_deep(text.encode(), data):
                    return data
        return text

    return _mapped(value, shapes, decode)


def converted(schema: Json, name: str, value: Any) -> Any:
    """Return an input with its numbers, booleans and times read as Pydantic reads them.

    This serves a function that runs elsewhere, of which only the schema is at hand.
    """

    def convert(leaf: Any, types: set[str], shapes: Shapes) -> Any:
        names = {*shapes.said("format")} or types - {"null"}
        if len(names) == 1 and (kind := _TYPES.get(names.pop())) and not isinstance(leaf, int):
            with suppress(ValueError):
                return plain(type_adapter(kind).validate_python(leaf), inexact=numbers.refuse)
        return leaf

    return _mapped(value, Shapes(schema).field(name), convert)


def _mapped(
    value: Any, shapes: Shapes, change: Callable[[Any, set[str], Shapes], Any], depth: int = 0
) -> Any:
    """Return a value with `change` applied to each leaf, given the types that it may have."""
    if not isinstance(value, list | dict):
        value = change(value, shapes.types(), shapes)
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [_mapped(v, shapes.item(at), change, depth + 1) for at, v in enumerate(value)]
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {k: _mapped(v, shapes.field(k), change, depth + 1) for k, v in value.items()}
    return value
