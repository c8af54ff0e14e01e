"""Converts Python values to JSON values, and serializes, merges and hashes JSON values."""

import hashlib
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import orjson
from pydantic import TypeAdapter
from pydantic_core import to_json

from onceward._base import numbers
from onceward._base.redaction import redact

Json = dict[str, Any]

MAX_DEPTH = 64
MAX_SAFE_INTEGER = 2**53
"""Above this value, a 64-bit float cannot represent every integer."""

_LONG_INTEGER = re.compile(rb"\d\d{18}")


def dumps(value: Any) -> str:
    return orjson.dumps(value).decode()


def copied(value: Any) -> Any:
    """Return a deep copy of a JSON value."""
    return orjson.loads(orjson.dumps(value))


def plain(value: Any, secrets: Collection[str] = (), inexact: numbers.Inexact = str) -> Any:
    """Convert a Python value to a JSON value, with `secrets` masked.

    NaN, an infinity or an integer of more than 64 bits is passed to `inexact`, which by default
    keeps the number as text. For a value that will be sent to a tool, pass `numbers.refuse`.

    Raises:
        ValueError: The value cannot be serialized, nests deeper than `MAX_DEPTH`, or holds a number
            that `inexact` refuses.
    """
    text = to_json(value, inf_nan_mode="constants")
    is_usual = not (b"NaN" in text or b"Infinity" in text or _LONG_INTEGER.search(text))
    result = orjson.loads(text) if is_usual else numbers.loads_leniently(text, inexact)
    if nests_too_deep(text, result):
        raise ValueError(f"it nests more than {MAX_DEPTH} deep")
    if any(orjson.dumps(secret)[1:-1] in text for secret in secrets):
        return redact(result, secrets)
    return result


def nests_too_deep(text: bytes, value: Any) -> bool:
    """Return whether `value` nests deeper than `MAX_DEPTH`.

    `text` must be `value` as JSON. Counting its brackets rules out most values without a traversal.
    """
    return text.count(b"[") + text.count(b"{") > MAX_DEPTH and _nests_deeper(value, MAX_DEPTH)


def unsafe_integers(value: Any, above: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Yield the key path of each integer in a JSON value that a float might round."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from unsafe_integers(item, (*above, key))
    elif isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        yield above


def with_safe_integers(value: Any) -> Any:
    """Return a copy of a JSON value with each integer that a float might round as a string."""
    if isinstance(value, dict):
        return {key: with_safe_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_safe_integers(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER else value


def merged(earlier: Json, later: Json) -> Json:
    """Return a deep merge in which `later` wins, except that its nulls overwrite nothing."""
    result = dict(earlier)
    for key, value in later.items():
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        elif value is not None or key not in result:
            result[key] = value
    return result


def digest(*values: Any) -> str:
    """Return a hash that ignores the order of keys and the difference between 50 and 50.0."""
    text = orjson.dumps(_whole_numbers(values), option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()[:32]


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(value)
    return value


def _nests_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_nests_deeper(item, depth - 1) for item in items)


def as_text(value: object) -> str:
    """Return a string unchanged, None as an empty string, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else orjson.dumps(value).decode()


@cache
def type_adapter(kind: Any) -> TypeAdapter[Any]:
    """Return a cached Pydantic adapter for a type."""
    return TypeAdapter(kind)
