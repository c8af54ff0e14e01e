"""Checking the ids, tokens and JSON that callers pass. A bad value raises `INPUT_INVALID`."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from onceward._base import numbers
from onceward._base.json_values import Json, dumps, plain
from onceward._base.redaction import redact
from onceward._base.suggestions import unknown_name
from onceward.errors import input_error

MAX_JSON = 1024 * 1024
"""The largest size, as JSON text, of a request's arguments, context or metadata."""
MAX_REASON = 2000

_REASON = re.compile(rf"[^\0\ud800-\udfff]{{1,{MAX_REASON}}}")
_NAME = re.compile(r"[^\0\ud800-\udfff]{1,256}")
_TOKEN = re.compile(r"[ -~]{1,16384}")


def check_token(auth: object) -> str | None:
    """Return the token in an `auth` option, if any. Raise `INPUT_INVALID` if it is malformed."""
    auth = auth or {}
    token = auth.get("token") if isinstance(auth, Mapping) and auth.keys() <= {"token"} else False
    if token in (None, ""):
        return None
    if isinstance(token, str) and _TOKEN.fullmatch(token):
        return token
    raise input_error('auth must be {"token": ...}, with a token of printable ASCII.')


def is_name(value: str) -> bool:
    return bool(_NAME.fullmatch(value))


def check_name(what: str, value: object) -> str:
    """Return a valid id or name, or raise `INPUT_INVALID`. `what` names it in the message."""
    if isinstance(value, str) and is_name(value):
        return value
    raise input_error(f"{what} must be text of 1 to 256 characters.")


def check_approve(approve: object) -> bool:
    if not isinstance(approve, bool):  # The string "no" would otherwise approve.
        raise input_error(f"approve must be True or False, not {approve!r}.")
    return approve


def check_member(what: str, value: object, members: Iterable[str]) -> str:
    if value not in (known := list(map(str, members))):
        raise input_error(unknown_name(what, str(value), known))
    return str(value)


def check_moment(what: str, value: object) -> int:
    """Return an aware datetime as milliseconds since 1970."""
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise input_error(f"{what} must be a datetime with a time zone.")
    return round(value.timestamp() * 1000)


def check_period(since: object, until: object) -> tuple[int | None, int | None]:
    """Apply `check_moment` to the two ends of a period, either of which may be None."""
    first = None if since is None else check_moment("since", since)
    last = None if until is None else check_moment("until", until)
    if first is not None and last is not None and first > last:
        raise input_error("since is later than until.")
    return first, last


def check_reason(reason: object, secrets: Collection[str]) -> str | None:
    """Return the reason for a decision, if one is given, with `secrets` masked."""
    if reason is None or reason == "":
        return None
    if isinstance(reason, str) and _REASON.fullmatch(reason):
        return str(redact(reason, secrets))
    raise input_error(f"reason must be text of at most {MAX_REASON:,} characters.")


def check_data(data: object, secrets: Collection[str]) -> Any:
    """Return an action's reported result as JSON that can be stored, with `secrets` masked."""
    return check_document("data", {"data": data}, secrets, str)["data"]


def check_document(
    what: str, value: object, secrets: Collection[str], inexact: numbers.Inexact = numbers.refuse
) -> Json:
    """Return a mapping as JSON that can be stored, with `secrets` masked."""
    if not isinstance(value, Mapping):
        raise input_error(f"{what} must be a dict, not {type(value).__name__}.")
    try:
        document: Json = plain(dict(value), secrets, inexact)
    except ValueError as error:
        raise input_error(f"{what} cannot be stored: {error}") from None
    if len(dumps(document)) > MAX_JSON:
        raise input_error(f"{what} is larger than {MAX_JSON // 2**20} MB.")
    return document
