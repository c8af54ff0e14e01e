"""The audit trail, which has one row for each move of an effect.

An *actor* is written `user:ID`, `staff:ID` or `system`. The user of a session that has no user id
is `session:UID`, as in an effect's `owner`.
"""

from collections.abc import Iterable
from typing import Literal

from onceward._base.clock import as_datetime
from onceward.ledger import outbox
from onceward.results import AuditEntry
from onceward.store.database import Sql

SYSTEM = "system"
ITS_USER = "its user"
"""Stands for the owner of whichever effect is moved."""


def staff(name: str | None) -> str:
    """Return the actor for a member of staff, whose name the caller may not have given."""
    return f"staff:{name or ''}"


def append(
    sql: Sql,
    effect_id: str,
    number: int,
    at: int,
    actor: str,
    origin: str | None,
    target: str,
    reason: str,
) -> None:
    sql.add(
        """INSERT INTO onceward_audit VALUES (:effect, :number, :at, :actor, :origin, :target,
            :reason, :app_release, :app, :environment)""",
        effect=effect_id,
        number=number,
        at=at,
        actor=actor,
        origin=origin,
        target=target,
        reason=reason,
    )
    outbox.add(sql, effect_id, number, at)


def trail(sql: Sql, effect_id: str) -> list[AuditEntry]:
    """Return an effect's moves, oldest first."""
    rows = sql.all(
        """SELECT at, actor, from_state, to_state, reason, release FROM onceward_audit
        WHERE effect = :effect ORDER BY number""",
        effect=effect_id,
    )
    return [
        AuditEntry(
            at=as_datetime(at),
            role=role_of(actor),
            by=name_of(actor),
            from_state=origin,
            to_state=target,
            reason=reason,
            release=release,
        )
        for at, actor, origin, target, reason, release in rows
    ]


def anonymize(sql: Sql, effect_ids: Iterable[str]) -> None:
    """Keep the moves of these effects, and remove their user's id and every reason.

    A reason that staff wrote can be about the user.
    """
    sql.change_each(
        """UPDATE onceward_audit SET reason = NULL, actor = CASE
            WHEN actor = 'system' OR substr(actor, 1, 6) = 'staff:' THEN actor ELSE 'user:' END
        WHERE effect = :effect""",
        ({"effect": effect_id} for effect_id in effect_ids),
    )


def role_of(actor: str) -> Literal["user", "staff", "system"]:
    return "system" if actor == SYSTEM else "staff" if actor.startswith("staff:") else "user"


def name_of(actor: str) -> str | None:
    kind, _, name = actor.partition(":")
    return name if name and kind != "session" else None
