"""What the typed classes share: errors for misspelt arguments, and durations."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from datetime import timedelta
from typing import TYPE_CHECKING

from onceward._base.suggestions import unknown_name


class Options:
    """The base of a dataclass whose error for an unknown argument suggests the one meant."""

    if not TYPE_CHECKING:  # so that type checkers go by the dataclass's own signature

        def __new__(cls, *_, **given):
            check_names(f"argument of {cls.__name__}", given, [f.name for f in fields(cls)])
            return super().__new__(cls)


def check_names(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        raise TypeError(unknown_name(kind, name, known))


def milliseconds(name: str, duration: timedelta | None) -> int | None:
    """Convert a duration. A bare number is refused, because its unit would be a guess."""
    if duration is None:
        return None
    if not isinstance(duration, timedelta):
        raise TypeError(f"{name} must be a timedelta, such as timedelta(seconds=30).")
    return round(duration / timedelta(milliseconds=1))


def texts(name: str, given: Iterable[str] | None) -> list[str] | None:
    """Convert a list of strings. One bare string is refused, not split into its letters."""
    if isinstance(given, str):
        raise TypeError(f"{name} must be a list, such as [{given!r}].")
    return None if given is None else list(given)
