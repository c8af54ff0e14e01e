"""Session ids for protocols that name their conversations in their own way."""

import re
import secrets

from onceward._base.json_values import digest
from onceward.server.wire import SESSION_PATTERN


def id_for(name: str) -> str:
    """Any name as a session id: itself, if it can be one."""
    return name if re.fullmatch(SESSION_PATTERN, name) else f"ref-{digest(name)}"


def new_id(prefix: str, user_id: str | None, idempotency_key: str | None) -> str:
    """A repeated request must find the session that it made."""
    return f"{prefix}-{digest(user_id, idempotency_key or secrets.token_hex())[:24]}"
