"""Lists sessions for operators, one page at a time, newest first."""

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


def sessions(
    sql: Sql, after: Cursor, limit: int, now: int, user_id: str | None, is_handed_off: bool
) -> list[Listed]:
    """Return a page of unexpired sessions, with the latest expiry first.

    `user_id` limits the page to one user, and `is_handed_off` to sessions handed off to staff.
    """
    only = " AND user_id = :user" * bool(user_id) + " AND is_handed_off = 1" * is_handed_off
    # A user has few sessions, so the index by user finds them fastest. Adding 0 keeps the query
    # planner from scanning every user's sessions through the index by expiry instead.
    expiry = "expires_at + 0" if user_id else "expires_at"
    rows = sql.all(
        f"""SELECT id, user_id, is_handed_off = 1, created_at, expires_at FROM onceward_sessions
        WHERE {HERE} AND {expiry} > :now AND ({expiry}, id) < (:time, :id) {only}
        ORDER BY {expiry} DESC, id DESC LIMIT :most""",
        now=now,
        user=user_id,
        most=limit,
        **after._asdict(),
    )
    return [Listed(*row) for row in rows]
