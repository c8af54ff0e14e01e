"""State that each event loop has its own copy of."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerLoop(Generic[T]):
    """Holds one value for each event loop, which `make` creates when that loop first needs it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def here(self) -> T:
        """Return the running loop's value. Making one also drops those of closed loops."""
        if (loop := asyncio.get_running_loop()) not in self._values:
            for closed in [each for each in self._values.copy() if each.is_closed()]:
                self._values.pop(closed, None)
            self._values[loop] = self._make()
        return self._values[loop]

    def all(self) -> list[T]:
        """Return the values of all loops."""
        return list(self._values.copy().values())
