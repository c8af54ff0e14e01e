"""Recognising *twins*: calls that are the same action, however their arguments are spelt.

`50`, `50.0` and `"50.00"` are one amount, and `10:00Z` and `11:00+01:00` are one moment. If it is
unclear whether two values differ, they count as the same. That is the safe mistake, because it only
blocks or warns more often.
"""

import decimal
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv6Address
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from onceward._base.json_schema import Shapes
from onceward._base.json_values import Json, digest, type_adapter
from onceward.definition.specs import ToolSpec

_FORMATS = {
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "ipv6": IPv6Address,
    "decimal": Decimal,
}
_UNROUNDED = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def telling_values(tool: ToolSpec, values: Json) -> Json:
    """Return the tool's extra values that help to tell one action from another.

    Generated and session values are left out. A fresh UUID, or a trace id in the context, must not
    make a repeat look like a new action.
    """
    incidental = ("generated", "session", "result")
    return {
        name: _contents(values.get(name)) if each.source == "attachment" else values.get(name)
        for name, each in tool.values.items()
        if each.source not in incidental
    }


def _contents(files: Any) -> Any:
    """Return attachments' hashes, so that a file which is uploaded again is still the same."""
    return list(map(_contents, files)) if isinstance(files, list) else files and files["sha256"]


def twin_key(tool: ToolSpec, meant: Any, values: Json) -> str:
    """Return a hash that is equal for calls of this tool that would do the same thing."""
    arguments = _canonical(meant, Shapes(tool.input_schema))
    return digest(arguments, _canonical(telling_values(tool, values), Shapes({})))


def _canonical(value: Any, shapes: Shapes) -> Any:
    """Return one JSON form for all the spellings of a value."""
    match _typed(value, shapes) if isinstance(value, str) else value:
        case None | bool() as simple:
            return simple
        case Enum() as member:
            return _canonical(member.value, Shapes({}))
        case dict(fields):
            whole = (shapes.defaults() | {_key(k): v for k, v in fields.items()}).items()
            inner = ((name, _canonical(item, shapes.field(name))) for name, item in whole)
            return {name: item for name, item in inner if item not in (None, [], {})}
        case list() | tuple() | set() | frozenset() as items:
            listed = [_canonical(item, shapes.item(at)) for at, item in enumerate(items)]
            is_set = isinstance(items, set | frozenset) or any(shapes.said("uniqueItems"))
            return sorted(listed, key=digest) if is_set else listed
        case int() | float() | Decimal() as number:
            return ["number", str(Decimal(str(number)).normalize(_UNROUNDED) or 0)]
        case datetime() as moment if moment.tzinfo:
            return ["moment", (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta.resolution]
        case time() as clock if clock.utcoffset() is not None:
            return ["time", str(datetime.combine(date(2000, 1, 2), clock).astimezone(UTC).time())]
        case str(text):
            return unicodedata.normalize("NFC", text)
        case other:
            with suppress(ValueError):
                return to_jsonable_python(other, inf_nan_mode="strings", bytes_mode="hex")
            return type(other).__name__


def _key(key: Any) -> str:
    return key if isinstance(key, str) else str(_canonical(key, Shapes({})))


def _typed(text: str, shapes: Shapes) -> Any:
    """Parse a string as the type that its schema gives. An id such as "007" stays text."""
    formats = shapes.said("format")
    kinds = [_FORMATS[name] for name in formats if name in _FORMATS]
    for kind in [*kinds, Decimal] if shapes.types() & {"number", "integer"} else kinds:
        with suppress(ValueError):
            return type_adapter(kind).validate_python(text)
    return text.casefold() if {"email", "hostname"} & {*formats} else text
