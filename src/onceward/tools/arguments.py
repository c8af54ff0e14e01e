"""Compares a Python tool's validated arguments with the JSON that they came from.

Throughout this module, `value` is validated data as `unpacked` returns it, and `given` is the
corresponding part of the caller's JSON.
"""

import dataclasses
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any, cast

from pydantic import BaseModel, RootModel

from onceward._base.json_values import Json, plain, unsafe_integers

_ABSENT = object()


@dataclasses.dataclass(frozen=True)
class _FromFactory:
    """Marks the value of a field with a `default_factory`, which made it unless it was given."""

    value: Any


def unpacked(value: Any) -> Any:
    """Return validated data with each model and dataclass as a dict, keyed by its input names."""
    if isinstance(value, RootModel):
        return unpacked(value.root)
    if isinstance(value, BaseModel):
        fields = {
            _input_name(name, field.validation_alias): _field(value, name, field.default_factory)
            for name, field in type(value).model_fields.items()
        }
        return fields | (value.model_extra or {})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            each.name: _field(value, each.name, each.default_factory is not dataclasses.MISSING)
            for each in dataclasses.fields(value)
            if each.init
        }
    if isinstance(value, dict):
        return {key: unpacked(item) for key, item in value.items()}
    return [unpacked(item) for item in value] if isinstance(value, list | tuple) else value


def _input_name(name: str, alias: object) -> str:
    return alias if isinstance(alias, str) else name


def _field(holder: object, name: str, has_factory: object) -> Any:
    value = unpacked(getattr(holder, name))
    return _FromFactory(value) if has_factory else value


def meant(value: Any, given: Any) -> Any:
    """Return the validated values without those that a `default_factory` generated."""
    if isinstance(value, dict):
        return {
            key: meant(item, given_item)
            for key, item, given_item, is_generated in _fields(value, given)
            if not is_generated
        }
    if isinstance(value, list):
        return [meant(item, given_item) for item, given_item in _items(value, given)]
    return value


def frozen(value: Any, given: Any) -> Any:
    """Return the given JSON plus the values that factories generated, so that none runs twice."""
    if isinstance(value, dict) and isinstance(given, dict):
        return given | {
            key: shown(item, given_item) if is_generated else frozen(item, given_item)
            for key, item, given_item, is_generated in _fields(value, given)
            if given_item is not _ABSENT or (is_generated and item not in (None, [], {}, set()))
        }
    if isinstance(value, list) and isinstance(given, list) and len(value) == len(given):
        return [frozen(item, given_item) for item, given_item in _items(value, given)]
    return given


def shown(value: Any, given: Any) -> Any:
    """Return the validated values as JSON, including defaults. A number stays as it was given."""
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else str(plain(key)): shown(item, given_item)
            for key, item, given_item, _ in _fields(value, given)
            if item is not None or given_item is not _ABSENT
        }
    if isinstance(value, list):
        return [shown(item, given_item) for item, given_item in _items(value, given)]
    if _is_number(value) and _is_number(given) and Decimal(str(value)) == Decimal(str(given)):
        return given
    try:
        return plain(value)
    except ValueError:
        return f"({type(value).__name__})" if given is _ABSENT else given


def rounded(value: Any, given: Json) -> Iterator[tuple[Any, ...]]:
    """Yield the path of each given integer that lost precision when it became a float."""
    floats = {leaf for leaf in _leaves(value) if isinstance(leaf, float)}
    for keys in unsafe_integers(given):
        number = reduce(getitem, keys, cast(Any, given))
        if float(number) != number and float(number) in floats:
            yield keys


def _leaves(value: Any) -> Iterator[Any]:
    value = value.value if isinstance(value, _FromFactory) else value
    if isinstance(value, dict | list | set | frozenset | deque):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(unpacked(item))
    else:
        yield value


def _fields(value: Json, given: Any) -> Iterator[tuple[Any, Any, Any, bool]]:
    """Yield each field's name, value and given value, and whether a factory generated the value."""
    for key, item in value.items():
        given_item = given.get(key, _ABSENT) if isinstance(given, dict) else _ABSENT
        has_factory = isinstance(item, _FromFactory)
        yield (
            key,
            item.value if has_factory else item,
            given_item,
            has_factory and given_item is _ABSENT,
        )


def _items(value: list[Any], given: Any) -> Iterator[tuple[Any, Any]]:
    is_parallel = isinstance(given, list) and len(given) == len(value)
    return zip(value, given if is_parallel else [_ABSENT] * len(value), strict=True)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float, Decimal)
