"""The shared retry policy: which HTTP failures are worth retrying, and how long to wait."""

import random
import time
from collections.abc import Mapping

MAX_WAIT = 60.0
"""The longest wait, in seconds. If a server asks for more, the failure is reported at once."""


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
    return min(8.0, 0.25 * 2.0 ** min(retry, 5)) * random.uniform(0.75, 1.0)
