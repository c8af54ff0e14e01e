"""Time inside the runtime is whole milliseconds since 1970. Outside it is an aware datetime."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

Clock = Callable[[], int]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def clock_from(now: Callable[[], datetime] | None) -> Clock:
    if now is None:
        return lambda: time.time_ns() // 1_000_000
    return lambda: round(now().timestamp() * 1000)


def zone(name: str) -> tzinfo:
    """UTC needs no time zone database."""
    return UTC if name == "UTC" else ZoneInfo(name)


def as_datetime(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)
