"""Serialises lists and objects for a query, a form, a path or a header."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any
from urllib.parse import quote

from onceward._base.json_values import Json, as_text
from onceward.errors import ToolError
from onceward.tools.http.operation import Style

_SEPARATORS = {"comma": ",", "space": " ", "pipe": "|", "tab": "\t"}
_encoded = partial(quote, safe="")


def joined(value: Any, style: Style | None = None) -> str:
    """Return a value as text for a path or a header. By default, a list is joined with commas."""
    if style == "json" or not isinstance(value, list | dict):
        return as_text(value)
    if isinstance(value, dict) and style == "fields":
        return ",".join(f"{name}={as_text(item)}" for name, item in value.items())
    separator = _SEPARATORS.get(style or "", ",")
    return _listed(value, separator, str) if style or isinstance(value, list) else as_text(value)


def form(fields: Json, styles: Mapping[str, Style | None], taken: set[str]) -> str:
    """Encode fields as a query string or a form body.

    `taken` holds the names that the operation itself sets. An object in the `fields` style that
    tries to set one of them raises a ToolError.
    """
    pairs: list[str] = []
    for name, value in fields.items():
        style = styles.get(name) if isinstance(value, list | dict) else None
        if style in _SEPARATORS:
            separator = quote(_SEPARATORS[style], safe=",")
            pairs.append(f"{_encoded(name)}={_listed(value, separator, _encoded)}")
            continue
        named = {name: as_text(value) if style == "json" else value}
        if style == "fields" and isinstance(value, dict):
            named = value
            for key in (taken - {name}) & named.keys():
                raise ToolError(f"Nothing was sent: {name} cannot set the parameter {key}.")
        flat = (pair for item in named.items() for pair in _pairs(*item, style == "indexed"))
        pairs += (f"{_encoded(key)}={_encoded(text)}" for key, text in flat)
    return "&".join(pairs)


def _listed(value: list[Any] | Json, separator: str, encode: Callable[[str], str]) -> str:
    items = chain(*value.items()) if isinstance(value, dict) else value
    return separator.join(encode(as_text(item)) for item in items)


def _pairs(name: str, value: Any, is_indexed: bool) -> Iterator[tuple[str, str]]:
    """Flatten a value into pairs of a name and a text.

    A list repeats its name unless it is indexed or nested, and an object's keys become `name[key]`.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _pairs(f"{name}[{key}]", item, is_indexed)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            has_index = is_indexed or isinstance(item, dict | list)
            yield from _pairs(f"{name}[{position}]" if has_index else name, item, is_indexed)
    elif value is not None:
        yield name, as_text(value)
