"""Validating session ids."""

import re

from onceward.errors import ErrorCode, OncewardError

_SESSION_ID = re.compile(r"[A-Za-z0-9_-]{1,200}")


def check_session_id(value: object) -> str:
    """Return the value if it is a valid session id, or raise `SESSION_ID_INVALID`."""
    if isinstance(value, str) and _SESSION_ID.fullmatch(value):
        return value
    message = "session_id must be 1 to 200 letters, digits, hyphens or underscores."
    raise OncewardError(ErrorCode.SESSION_ID_INVALID, message)
