"""The shared retry policy: how long to wait, and which HTTP failures are worth retrying."""

import random
import time
from collections.abc import Iterator, Mapping
from itertools import count

MAX_WAIT = 60.0
"""The longest wait, in seconds. If a server asks for more, the failure is reported at once."""


def backoff(doublings: int, *, first: float, longest: float) -> float:
    """Return the pause `first`, doubled this many times, but never longer than `longest`."""
    return min(longest, first * 2.0 ** min(doublings, 64))  # A larger power could overflow.


def pauses(*, first: float, longest: float) -> Iterator[float]:
    """Yield pauses without end. Each is twice the one before, until they reach `longest`."""
    return (backoff(doublings, first=first, longest=longest) for doublings in count())


def is_retryable(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def requested_wait(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that `retry-after-ms` or `Retry-After` asks for, or else None."""
    for header, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            return max(0.0, float(headers[header]) / scale)
        except (KeyError, ValueError):
            continue
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return None if date is None else max(0.0, mktime_tz(date) - time.time())


def wait_before(retry: int, requested: float | None) -> float | None:
    """Return the seconds to wait before retry number `retry` (from 1), or None to give up.

    The wait is the one that the server `requested`, or else an exponential backoff with jitter.
    """
    if requested is not None:
        return requested if requested <= MAX_WAIT else None
    return backoff(retry, first=0.25, longest=8) * random.uniform(0.75, 1.0)
