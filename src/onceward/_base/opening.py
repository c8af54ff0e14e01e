"""A resource that is being opened, which can be awaited or used in `async with`."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Opening(Generic[T]):
    """What `App.open` and `Ledger.open` return. Use it in `async with`, or await it."""

    def __init__(
        self, start: Callable[[], Coroutine[Any, Any, T]], close: Callable[[T], Awaitable[None]]
    ) -> None:
        self.start = start
        self._close = close
        self._open: list[T] = []

    def __await__(self) -> Generator[Any, None, T]:
        return self.start().__await__()

    async def __aenter__(self) -> T:
        self._open.append(resource := await self)
        return resource

    async def __aexit__(self, *_: object) -> None:
        await self._close(self._open.pop())
