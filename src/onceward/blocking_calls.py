"""Blocking forms of an object's async methods, for scripts, Flask, Django and Streamlit.

Every call runs on one background event loop, while the calling thread waits for it.
"""

import os
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from onceward._base.threads import block_on
from onceward.errors import config_error

P = ParamSpec("P")
T = TypeVar("T")
Target = TypeVar("Target")
Target_co = TypeVar("Target_co", covariant=True)


class BlockingCalls(Generic[Target_co]):
    """The base of a class that stands in for an async object. Declare methods with `blocking`."""

    def __init__(self, opening: Coroutine[Any, Any, Target_co]) -> None:
        self._pid = os.getpid()
        self._target = block_on(opening)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if os.getpid() != self._pid:  # the threads that would do the work are in the parent
            work.close()
            problem = (
                f"This {type(self._target).__name__.lower()} was opened before the process forked."
            )
            raise config_error([f"{problem} Call open_sync() in each worker process."])
        return block_on(work)


def blocking(
    method: Callable[Concatenate[Target, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[BlockingCalls[Target], P], T]:
    @wraps(method)
    def call(self: BlockingCalls[Target], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(method(self._target, *args, **kwargs))

    return call
