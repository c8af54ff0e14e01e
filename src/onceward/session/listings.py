"""Lists sessions for operators, one page at a time, newest first."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from onceward.store.database import HERE, Row, Sql
from onceward.store.paging import Cursor

FIRST_WORDS = 120
"""The most characters of a session's first message that a listing gives."""
_FIELDS = """id, user_id, is_handed_off = 1, created_at, expires_at, handed_off_at,
    (SELECT data FROM onceward_journal j WHERE j.session = uid AND j.seq <= 20
        AND kind IN ('UserSaid', 'CallAdded') ORDER BY j.seq LIMIT 1)"""


class Listed(NamedTuple):
    """The summary of one session in a listing."""

    id: str
    user_id: str
    is_handed_off: bool
    created_at: int
    expires_at: int
    handed_off_at: int | None
    """When staff were last asked for. The first release did not store this."""
    opening: str | None
    """The stored event with which the user began: a message, or a call of a tool."""

    @property
    def first_words(self) -> str | None:
        if not self.opening:
            return None
        event = orjson.loads(self.opening)
        text: str = event["text"] if "text" in event else event["call"]["tool"].replace("_", " ")
        return " ".join(text[: 2 * FIRST_WORDS].split())[:FIRST_WORDS]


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
        f"""SELECT uid FROM {source}
        WHERE {" AND ".join([HERE, *conditions])}
            AND {expiry} > :earliest AND ({expiry}, id) < (:time, :id)
        ORDER BY {expiry} DESC, id DESC LIMIT :most""",
        earliest=now if only.since is None else max(now, only.since + ttl_ms - 1),
        user=only.user_id,
        most=limit,
        **terms,
        **after._asdict(),
    )
    return _listed(sql, rows)


def handed_off(sql: Sql, limit: int, now: int) -> tuple[list[Listed], int]:
    """Return the sessions that have waited longest for staff, and how many wait in all."""
    rows = sql.all(
        f"""SELECT uid, COUNT(*) OVER () FROM onceward_sessions
        WHERE {HERE} AND is_handed_off = 1 AND expires_at > :now
        ORDER BY COALESCE(handed_off_at, created_at), id LIMIT :most""",
        now=now,
        most=limit,
    )
    return _listed(sql, rows), rows[0][1] if rows else 0


def one(sql: Sql, uid: str) -> Listed | None:
    return next(iter(_listed(sql, [(uid,)])), None)


def _listed(sql: Sql, rows: list[Row]) -> list[Listed]:
    """Read the summaries of the sessions whose uids begin these rows, in the same order."""
    uids = {f"uid{number}": row[0] for number, row in enumerate(rows)}
    marks = ", ".join(f":{name}" for name in uids) or "NULL"
    query = f"SELECT uid, {_FIELDS} FROM onceward_sessions WHERE uid IN ({marks})"
    found = {uid: Listed(*rest) for uid, *rest in sql.all(query, **uids)}
    return [found[uid] for uid in uids.values() if uid in found]
