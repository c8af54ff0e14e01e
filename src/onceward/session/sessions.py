"""Sessions and their leases.

Each creation of a session has a new `uid`, and each lease on it a higher `fence`. A write that
names a pair which is no longer current changes nothing.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from onceward.definition.settings import SessionSettings
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects, retention
from onceward.store.database import HERE, Sql

SWEEP_BATCH = 200


@dataclass(frozen=True, slots=True, order=True)
class Lease:
    uid: str
    fence: int


@dataclass(frozen=True, slots=True)
class SessionRow:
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


def check_owner(session: SessionRow, user_id: str | None) -> None:
    if session.user_id != (user_id or ""):
        raise OncewardError(ErrorCode.AUTH_REJECTED, "This session is not yours to use.")


def acquire(
    sql: Sql, session_id: str, user_id: str | None, now: int, settings: SessionSettings
) -> tuple[Lease, int] | None:
    """Lease the session, making it if need be. Return the lease and its length, or None if busy."""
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
        check_owner(found, user_id)
        return None
    uid = secrets.token_hex(12)
    made = sql.change(
        """INSERT INTO onceward_sessions
        VALUES (:uid, :app, :environment, :id, :user, 0, 1, NOW_MS + :ms, :now, :expires, 0)
        ON CONFLICT DO NOTHING""",
        uid=uid,
        expires=now + settings.ttl_ms,
        **values,
    )
    return (Lease(uid, 1), 0) if made else None


def advance(sql: Sql, lease: Lease, seq: int, expires_at: int, lease_ms: int | None) -> bool:
    """The fence. Note the journal's new length, and renew the lease or with None release it."""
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


def mark_handed_off(sql: Sql, uid: str, is_handed_off: bool) -> None:
    statement = "UPDATE onceward_sessions SET is_handed_off = :flag WHERE uid = :uid"
    sql.change(statement, uid=uid, flag=int(is_handed_off))


def release(sql: Sql, lease: Lease) -> None:
    """Give up a lease without writing to the session. One that holds nothing is not kept."""
    mine = "WHERE uid = :uid AND fence = :fence"
    values = {"uid": lease.uid, "fence": lease.fence}
    if not sql.change(f"DELETE FROM onceward_sessions {mine} AND seq = 0", **values):
        sql.change(f"UPDATE onceward_sessions SET lease_until = 0 {mine}", **values)


def renew(sql: Sql, leases: Iterable[Lease], lease_ms: int) -> None:
    """Extend each lease that was neither released nor taken, even if it has run out."""
    sql.change_each(
        """UPDATE onceward_sessions SET lease_until = NOW_MS + :ms
        WHERE uid = :uid AND fence = :fence AND lease_until > 0""",
        ({"uid": lease.uid, "fence": lease.fence, "ms": lease_ms} for lease in sorted(leases)),
    )


def clear(sql: Sql, found: SessionRow, user_id: str | None, now: int) -> bool:
    """Delete a session, unless a turn is running in it. Return whether it is gone."""
    if user_id is not None:
        check_owner(found, user_id)
    idle = "DELETE FROM onceward_sessions WHERE uid = :uid AND lease_until <= NOW_MS"
    if cleared := bool(sql.change(idle, uid=found.uid)):
        effects.close_proposal(sql, found.uid, "declined", now)
        retention.end_with_session(sql, found.uid)
    return cleared


def erase(sql: Sql, user_id: str) -> list[str]:
    """Delete a user's sessions, which fences out any turn running in them. Return their uids."""
    statement = f"DELETE FROM onceward_sessions WHERE {HERE} AND user_id = :user RETURNING uid"
    return [uid for (uid,) in sql.all(statement, user=user_id)]


def erase_anonymous(sql: Sql, session_id: str) -> list[str]:
    """The same for one session that has no user."""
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
        effects.close_proposal(sql, uid, "expired", now)
        retention.end_with_session(sql, uid)
    return bool(expired)
