"""Keeps what has been worked out from a list that usually only grows, such as a conversation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from operator import contains
from typing import Any, TypeVar

from onceward._base.json_values import Json

T = TypeVar("T")
Item = TypeVar("Item")


class Memo:
    """Lets each piece of work go on from where it stopped, if the list still starts as it did.

    The list's items must be replaced and never edited. Checking the start then costs next to
    nothing, because Python takes an object to equal itself without looking inside.
    """

    def __init__(self) -> None:
        self._kept: dict[str, tuple[object, list[Any], Any]] = {}

    @contextmanager
    def resumed(
        self, name: str, items: list[Item], start: Callable[[], T], basis: object = None
    ) -> Iterator[tuple[list[Item], T]]:
        """Yield the items that the work `name` has not yet seen, and what it has made so far.

        The block must add those items to what it is given. The work starts afresh if an earlier
        item or the `basis` has changed, or if the block raised the last time.
        """
        old_basis, seen, made = self._kept.pop(name, (None, [], None))
        if not seen or old_basis != basis or items[: len(seen)] != seen:
            seen, made = [], start()
        yield items[len(seen) :], made
        self._kept[name] = basis, list(items), made


def any_has(items: Sequence[Json], key: str) -> bool:
    """Return whether any of the items has a key. It takes a fraction of a Python loop's time."""
    return any(map(contains, items, repeat(key)))
