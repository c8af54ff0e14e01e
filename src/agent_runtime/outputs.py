"""What a tool returned, as JSON. Work that it only described, and never did, is not a success."""

import inspect
from collections.abc import AsyncIterable, Collection, Iterator
from concurrent.futures import Future
from typing import Any

from agent_runtime.errors import ErrorCode, ToolFault
from agent_runtime.values import MAX_DEPTH, plain


def output_of(value: Any, secrets: Collection[str] = ()) -> Any:
    """A tool's return value as JSON without `secrets`. Raises a ToolFault if it cannot be that."""
    try:
        return plain(value, secrets)
    except ValueError as error:
        if work := _unfinished_work(value, MAX_DEPTH, set()):
            message = f"It returned a {type(work[0]).__name__} that had not run to its end."
            raise ToolFault(message, diagnosis=str(error)) from None
        raise ToolFault(
            f"it cannot be written as JSON that nests {MAX_DEPTH} deep at most.",
            code=ErrorCode.TOOL_OUTPUT_INVALID,
            diagnosis=str(error),
        ) from None


def _unfinished_work(value: Any, depth: int, seen: set[int]) -> list[Any]:
    """The coroutines, generators, futures and functions anywhere inside a value."""
    if inspect.isawaitable(value) or isinstance(value, Iterator | AsyncIterable | Future):
        return [value]
    if callable(value) and not isinstance(value, type):
        return [value]
    if not depth or id(value) in seen:
        return []
    seen.add(id(value))
    if isinstance(value, dict | list | tuple | set):
        inner = value.values() if isinstance(value, dict) else value
        return [work for item in inner for work in _unfinished_work(item, depth - 1, seen)]
    return []
