"""The sessions table, and the leases that let one worker at a time write to a session.

A session gets a new `uid` each time it is created, even if its id is reused. Each lease on it gets
a higher `fence`, which is a fencing token. A write names both, and changes nothing unless both are
current. So a worker that stalls and loses its lease cannot overwrite its successor.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

from onceward._base.json_values import dumps
from onceward.definition.settings import SessionSettings
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import retention, transitions
from onceward.store.database import HERE, Sql

SWEEP_BATCH = 200


@dataclass(frozen=True, slots=True)
class Lease:
    """One worker's right to write to a session."""

    uid: str
    fence: int


@dataclass(frozen=True, slots=True)
class SessionRow:
    """A stored session. `seq` counts its events, and `is_busy` means that it is leased."""

    uid: str
    user_id: str
    seq: int
    expires_at: int
    is_busy: bool


def find(sql: Sql, session_id: str) -> SessionRow | None:
    row = sql.one(
        f"""SELECT uid, user_id, seq, expires_at, lease_until > NOW_MS
        FROM onceward_sessions WHERE {HERE} AND id = :id""",
        id=session_id,
    )
    return SessionRow(*row) if row else None


def is_held(sql: Sql, lease: Lease) -> bool:
    """Return whether a lease is still live."""
    query = """SELECT 1 FROM onceward_sessions
        WHERE uid = :uid AND fence = :fence AND lease_until > NOW_MS"""
    return bool(sql.one(query, uid=lease.uid, fence=lease.fence))


def lock(sql: Sql, lease: Lease) -> bool:
    """Keep a lease from changing hands until the commit. Return False if it already has."""
    statement = "UPDATE onceward_sessions SET fence = fence WHERE uid = :uid AND fence = :fence"
    return bool(sql.change(statement, uid=lease.uid, fence=lease.fence))


def exists(sql: Sql, uid: str) -> bool:
    return bool(sql.one("SELECT 1 FROM onceward_sessions WHERE uid = :uid", uid=uid))


def check_owner(owner: str, user_id: str | None) -> None:
    """Raise `AUTH_REJECTED` unless a session whose `user_id` is `owner` belongs to this user."""
    if owner != (user_id or ""):
        raise OncewardError(ErrorCode.AUTH_REJECTED, "This session is not yours to use.")


def acquire(
    sql: Sql, session_id: str, user_id: str | None, now: int, settings: SessionSettings
) -> tuple[Lease, int] | None:
    """Lease a session, creating it if it does not exist or has expired.

    Returns:
        The lease and the number of events in the journal, or None if the session is busy.

    Raises:
        OncewardError: `AUTH_REJECTED` if the session belongs to another user.
    """
    values = {"id": session_id, "user": user_id or "", "now": now, "ms": settings.lease_ms}
    if row := sql.one(
        f"""UPDATE onceward_sessions SET fence = fence + 1, lease_until = NOW_MS + :ms
        WHERE {HERE} AND id = :id AND user_id = :user
            AND lease_until <= NOW_MS AND expires_at > :now
        RETURNING uid, fence, seq""",
        **values,
    ):
        return Lease(row[0], row[1]), row[2]
    found = find(sql, session_id)
    if found and not _expire(sql, found.uid, now):
        check_owner(found.user_id, user_id)
        return None
    uid = secrets.token_hex(12)
    made = sql.change(
        """INSERT INTO onceward_sessions
            (uid, app, environment, id, user_id, seq, fence, lease_until, created_at, expires_at)
        VALUES (:uid, :app, :environment, :id, :user, 0, 1, NOW_MS + :ms, :now, :expires)
        ON CONFLICT DO NOTHING""",
        uid=uid,
        expires=now + settings.ttl_ms,
        **values,
    )
    return (Lease(uid, 1), 0) if made else None


def advance(sql: Sql, lease: Lease, seq: int, expires_at: int, lease_ms: int | None) -> bool:
    """Check the fence and store the journal's new length. Return False if the lease was lost.

    The lease is renewed for `lease_ms`, or released if that is None. Call this first in a
    transaction: it locks the session's row, so the lease cannot change hands before the commit.
    """
    until = "0" if lease_ms is None else "NOW_MS + :ms"
    return bool(
        sql.change(
            f"""UPDATE onceward_sessions
            SET seq = :seq, expires_at = :expires, lease_until = {until}
            WHERE uid = :uid AND fence = :fence""",
            uid=lease.uid,
            fence=lease.fence,
            seq=seq,
            expires=expires_at,
            ms=lease_ms,
        )
    )


def mark_handed_off(sql: Sql, uid: str, is_handed_off: bool, now: int) -> None:
    statement = """UPDATE onceward_sessions SET is_handed_off = :flag,
        handed_off_at = CASE WHEN is_handed_off = 1 THEN handed_off_at ELSE :now END
        WHERE uid = :uid"""
    sql.change(statement, uid=uid, now=now, flag=int(is_handed_off))


def release(sql: Sql, lease: Lease) -> None:
    """Release a lease without storing events. A session that has no events is deleted."""
    mine = "WHERE uid = :uid AND fence = :fence"
    values = {"uid": lease.uid, "fence": lease.fence}
    if not sql.change(f"DELETE FROM onceward_sessions {mine} AND seq = 0", **values):
        sql.change(f"UPDATE onceward_sessions SET lease_until = 0 {mine}", **values)


def renew(sql: Sql, leases: Collection[Lease], lease_ms: int) -> None:
    """Extend each lease, even an expired one, unless it was released or another worker took it."""
    sql.add(
        """UPDATE onceward_sessions SET lease_until = NOW_MS + :ms
        WHERE uid IN LIST(:uids) AND (uid || '/' || fence) IN LIST(:leases) AND lease_until > 0""",
        uids=dumps([lease.uid for lease in leases]),
        leases=dumps([f"{lease.uid}/{lease.fence}" for lease in leases]),
        ms=lease_ms,
    )


def clear(sql: Sql, found: SessionRow, user_id: str | None, now: int) -> bool:
    """Delete a session, unless a turn is running in it. Return whether it is gone."""
    if user_id is not None:
        check_owner(found.user_id, user_id)
    idle = "DELETE FROM onceward_sessions WHERE uid = :uid AND lease_until <= NOW_MS"
    if cleared := bool(sql.change(idle, uid=found.uid)):
        transitions.close_proposal(sql, found.uid, "declined", now)
        retention.end_with_session(sql, found.uid)
    return cleared


def erase(sql: Sql, user_id: str) -> list[str]:
    """Delete a user's sessions, which fences out any turn running in them. Return their uids."""
    statement = f"DELETE FROM onceward_sessions WHERE {HERE} AND user_id = :user RETURNING uid"
    return [uid for (uid,) in sql.all(statement, user=user_id)]


def erase_anonymous(sql: Sql, session_id: str) -> list[str]:
    """Delete a session that has no user, as `erase` does. Return its uid in a list, if found."""
    statement = f"DELETE FROM onceward_sessions WHERE {HERE} AND id = :id AND user_id = ''"
    return [uid for (uid,) in sql.all(f"{statement} RETURNING uid", id=session_id)]


def sweep(sql: Sql, now: int) -> int:
    """Delete one batch of expired sessions, and return how many."""
    rows = sql.all(
        f"""SELECT uid FROM onceward_sessions
        WHERE {HERE} AND expires_at <= :now AND lease_until <= NOW_MS LIMIT {SWEEP_BATCH}""",
        now=now,
    )
    return sum(_expire(sql, uid, now) for (uid,) in sorted(rows))


def _expire(sql: Sql, uid: str, now: int) -> bool:
    expired = sql.change(
        """DELETE FROM onceward_sessions
        WHERE uid = :uid AND expires_at <= :now AND lease_until <= NOW_MS""",
        uid=uid,
        now=now,
    )
    if expired:
        transitions.close_proposal(sql, uid, "expired", now)
        retention.end_with_session(sql, uid)
    return bool(expired)
