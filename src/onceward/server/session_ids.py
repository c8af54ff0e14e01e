"""Derives session ids for protocols that have their own names for conversations."""

import re
import secrets

from onceward._base.json_values import digest
from onceward.server.wire import SESSION_PATTERN


def id_for(name: str) -> str:
    """Return `name` if it is a valid session id, or else an id made from its hash."""
    return name if re.fullmatch(SESSION_PATTERN, name) else hashed(name)


def hashed(name: str) -> str:
    """Return the session id that is made from the hash of a name."""
    return f"ref-{digest(name)}"


def new_id(prefix: str, user_id: str | None, idempotency_key: str | None) -> str:
    """Return an id for a new session.

    The same user and idempotency key give the same id, so a repeated request finds its session.
    """
    return f"{prefix}-{digest(user_id, idempotency_key or secrets.token_hex())[:24]}"
