"""Converts between the runtime's time, in whole milliseconds since 1970, and aware datetimes."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

Clock = Callable[[], int]
"""Returns the current time in milliseconds since 1970."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def clock_from(now: Callable[[], datetime] | None) -> Clock:
    """Return a clock that reads `now`, or the system's clock if `now` is None."""
    if now is None:
        return lambda: time.time_ns() // 1_000_000

    def read() -> int:
        if not isinstance(moment := now(), datetime):
            raise TypeError(f"The option now must return a datetime, not {moment!r}.")
        return round(moment.timestamp() * 1000)

    return read


def zone(name: str) -> tzinfo:
    """Return the time zone with this IANA name. `UTC` works without a time zone database."""
    return UTC if name == "UTC" else ZoneInfo(name)


def as_datetime(milliseconds: int) -> datetime:
    """Return the UTC datetime for a time in milliseconds since 1970."""
    return _EPOCH + timedelta(milliseconds=milliseconds)
