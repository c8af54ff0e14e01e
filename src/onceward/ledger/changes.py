"""The changes that an app reports: every move of an effect, each hand-off and each act of staff.

Moves are rows of the audit trail. All the others are *acts*, which have a table of their own.
"""

import secrets
from heapq import merge
from itertools import islice
from typing import NamedTuple

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.ledger import audit, outbox
from onceward.store.database import HERE, Sql

_MOVES = """SELECT at, effect, number, 'effect.' || to_state, actor, session_id,
        CASE WHEN substr(owner, 1, 5) = 'user:' THEN substr(owner, 6) END,
        tool, from_state, to_state, reason, release
    FROM (SELECT * FROM onceward_audit WHERE {}) moves JOIN onceward_ledger ON id = effect"""
_ACTS = """SELECT at, id, 0, type, actor, session_id, user_id, NULL, NULL, NULL, reason, release
    FROM onceward_acts WHERE {}"""
_ANONYMOUS = "session_id = NULL, user_id = NULL, reason = NULL"


class ChangeRow(NamedTuple):
    """A move or an act. The first three fields order all changes."""

    at: int
    subject: str = ""
    """The id of the effect, or of the act."""
    number: int = 0
    """Which of the effect's moves this is, counting from 1. It is 0 for an act."""
    type: str = ""
    actor: str = ""
    session_id: str | None = None
    user_id: str | None = None
    tool: str | None = None
    from_state: str | None = None
    to_state: str | None = None
    reason: str | None = None
    release: str | None = None

    def to_dict(self) -> Json:
        """Return the fields of `Change`, other than `effect`, with camelCase keys."""
        return {
            "id": f"{self.subject}-{self.number}" if self.number else self.subject,
            "at": as_datetime(self.at).isoformat(timespec="milliseconds"),
            "type": self.type,
            "role": audit.role_of(self.actor),
            "by": audit.name_of(self.actor),
            "userId": self.user_id,
            "sessionId": self.session_id,
            "effectId": self.subject if self.number else None,
            "tool": self.tool or None,
            "revision": self.number or None,
            "fromState": self.from_state,
            "toState": self.to_state,
            "reason": self.reason,
            "release": self.release,
        }


def record_act(
    sql: Sql,
    type: str,
    actor: str,
    now: int,
    *,
    session_id: str | None = None,
    user_id: str | None = None,
    reason: str | None = None,
) -> None:
    """Record a change that is not a move. Call it in the transaction that makes the change."""
    sql.change(
        """INSERT INTO onceward_acts VALUES (:id, :app, :environment, :now, :type, :actor,
            :session_id, :user_id, :reason, :app_release)""",
        id=(id := f"act_{secrets.token_hex(12)}"),
        now=now,
        type=type,
        actor=actor,
        session_id=session_id,
        user_id=user_id or None,
        reason=reason,
    )
    outbox.add(sql, id, 0, now)


def find(sql: Sql, subject: str, number: int) -> ChangeRow | None:
    query = (
        _MOVES.format("effect = :id AND number = :number") if number else _ACTS.format("id = :id")
    )
    row = sql.one(query, id=subject, number=number)
    return ChangeRow(*row) if row else None


def page(sql: Sql, after: ChangeRow, until: int, limit: int) -> list[ChangeRow]:
    """Return the changes that follow `after` and were made before `until`, oldest first."""

    def following(query: str, key: str, cursor: str) -> list[ChangeRow]:
        where = f"{HERE} AND ({key}) > ({cursor}) AND at < :until ORDER BY {key} LIMIT :most"
        values = {"at": after.at, "id": after.subject, "number": after.number}
        ordered = query.format(where) + " ORDER BY 1, 2, 3" * (query is _MOVES)
        return [ChangeRow(*row) for row in sql.all(ordered, until=until, most=limit, **values)]

    moves = following(_MOVES, "at, effect, number", ":at, :id, :number")
    acts = following(_ACTS, "at, id", ":at, :id")
    return list(islice(merge(acts, moves, key=lambda row: row[:3]), limit))


def forget_user(sql: Sql, user_id: str) -> None:
    """Keep the acts that concern a user, and remove what says whom they concern."""
    sql.change(f"UPDATE onceward_acts SET {_ANONYMOUS} WHERE {HERE} AND user_id = :id", id=user_id)


def forget_session(sql: Sql, session_id: str) -> None:
    """Do what `forget_user` does for a session that has no user."""
    where = f"{HERE} AND user_id IS NULL AND session_id = :id"
    sql.change(f"UPDATE onceward_acts SET {_ANONYMOUS} WHERE {where}", id=session_id)


def age(sql: Sql, before: int) -> None:
    """Do what `forget_user` does for the acts in sessions that were made before `before`."""
    where = f"{HERE} AND session_id IS NOT NULL AND at <= :before"
    sql.change(f"UPDATE onceward_acts SET {_ANONYMOUS} WHERE {where}", before=before)
