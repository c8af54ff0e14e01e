"""Lists sessions for operators, one page at a time, newest first."""

from collections.abc import Sequence
from typing import NamedTuple

from onceward.store.database import HERE, Sql
from onceward.store.paging import Cursor


class Listed(NamedTuple):
    """The summary of one session in a listing."""

    id: str
    user_id: str
    is_handed_off: bool
    created_at: int
    expires_at: int
    handed_off_at: int | None
    """When staff were last asked for. The first release did not store this."""


class Filter(NamedTuple):
    """Which sessions to list. The defaults match every one."""

    user_id: str | None = None
    is_handed_off: bool = False
    since: int | None = None
    """With `until`, the period in which the session was last used."""
    until: int | None = None
    terms: Sequence[int] = ()
    """The terms that the index must have for the session."""


def sessions(
    sql: Sql, only: Filter, after: Cursor, limit: int, now: int, ttl_ms: int
) -> list[Listed]:
    """Return a page of unexpired sessions, with the latest expiry first."""
    terms = {f"term{number}": term for number, term in enumerate(only.terms)}
    conditions = ["user_id = :user"] * bool(only.user_id) + [
        "is_handed_off = 1"
    ] * only.is_handed_off
    conditions += [
        f"EXISTS (SELECT 1 FROM onceward_terms WHERE term = :{name} AND session = uid)"
        for name in terms
    ]
    source = "onceward_sessions"
    if terms and not only.user_id:  # SQLite reads the left table of a CROSS JOIN first.
        source = "onceward_terms first CROSS JOIN onceward_sessions"
        conditions[-len(terms)] = "first.term = :term0 AND uid = first.session"
    # A user or a term has few sessions, so its index finds them fastest. Adding 0 keeps the query
    # planner from scanning every session through the index by expiry instead.
    expiry = "expires_at + 0" if only.user_id or terms else "expires_at"
    if only.until is not None:
        after = min(after, Cursor(only.until + ttl_ms))
    rows = sql.all(
        f"""SELECT id, user_id, is_handed_off = 1, created_at, expires_at, handed_off_at
        FROM {source}
        WHERE {" AND ".join([HERE, *conditions])}
            AND {expiry} > :earliest AND ({expiry}, id) < (:time, :id)
        ORDER BY {expiry} DESC, id DESC LIMIT :most""",
        earliest=now if only.since is None else max(now, only.since + ttl_ms - 1),
        user=only.user_id,
        most=limit,
        **terms,
        **after._asdict(),
    )
    return [Listed(*row) for row in rows]
