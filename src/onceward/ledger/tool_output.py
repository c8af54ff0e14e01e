"""Converting a tool's return value to JSON.

A value that holds a coroutine, generator or future describes work that may never have run, so it
does not count as a success.
"""

import inspect
from collections import deque
from collections.abc import AsyncIterable, Collection, Generator, Iterator
from concurrent.futures import Future
from typing import Any

from onceward._base.json_values import MAX_DEPTH, plain
from onceward.errors import ErrorCode, ToolError, ToolFault
from onceward.ledger.findings import Failed, Finding, Pending, Succeeded

_DEPTH_IN_OBJECTS = 3


def output_of(value: Any, secrets: Collection[str] = ()) -> Any:
    """Return a tool's return value as JSON data with `secrets` masked, or else its `Pending`.

    Raises:
        ToolError: If the value is a `Failed`.
        ToolFault: If the value holds unfinished work, or cannot be written as JSON.
    """
    if isinstance(value, Pending):
        return value
    if isinstance(value, Failed):
        raise ToolError(value.reason)
    value = value.data if isinstance(value, Succeeded) else value
    try:
        return plain(value, secrets)
    except ValueError as error:
        if work := _unfinished_work(value, MAX_DEPTH, set()):
            flaw = (
                "inside other data"
                if isinstance(work[0], Finding)
                else "that had not run to its end"
            )
            message = f"It returned a {type(work[0]).__name__} {flaw}."
            raise ToolFault(message, diagnosis=str(error)) from None
        raise ToolFault(
            f"it cannot be written as JSON, in UTF-8 and nested {MAX_DEPTH} deep at most.",
            code=ErrorCode.TOOL_OUTPUT_INVALID,
            diagnosis=str(error),
        ) from None


def _unfinished_work(value: Any, depth: int, seen: set[int], in_object: bool = False) -> list[Any]:
    """Return the coroutines, generators, futures and findings that are anywhere inside a value.

    Functions and iterators count too, unless they are inside an object's attributes.
    """
    if inspect.isawaitable(value) or isinstance(
        value, AsyncIterable | Generator | Future | Finding
    ):
        return [value]
    is_function = callable(value) and not isinstance(value, type)
    if not in_object and (is_function or isinstance(value, Iterator)):
        return [value]
    if not depth or id(value) in seen or callable(value):
        return []
    seen.add(id(value))
    if isinstance(value, dict | list | tuple | set | frozenset | deque):
        inner = value.values() if isinstance(value, dict) else value
    else:  # An object's own functions and open files are not unfinished work.
        slots = (getattr(value, name, None) for name in getattr(value, "__slots__", ()))
        inner, in_object = [*getattr(value, "__dict__", {}).values(), *slots], True
        depth = min(depth, _DEPTH_IN_OBJECTS)
    return [work for item in inner for work in _unfinished_work(item, depth - 1, seen, in_object)]
