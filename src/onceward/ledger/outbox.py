"""The changes that have yet to reach the app's webhook or its `on_change`, which are *targets*.

A process that has a target subscribes it in the database. From then on, every process writes a row
for that target in the transaction that makes a change, so neither exists without the other.
"""

from collections.abc import Iterable
from typing import NamedTuple

from onceward.store import signals
from onceward.store.database import HERE, Sql

SUBSCRIPTION_MS = 7 * 86_400_000
"""A target that no process has had for this long is dropped, with what it has not been sent."""

_ONE = "subject = :subject AND number = :number AND target = :target"


class Undelivered(NamedTuple):
    """One change for one target. `subject` and `number` are those of its `ChangeRow`."""

    subject: str
    number: int
    target: str
    attempts: int


def subscribe(sql: Sql, targets: Iterable[str]) -> None:
    """Start or extend the subscription of each target."""
    sql.change_each(
        """INSERT INTO onceward_subscriptions VALUES (:app, :environment, :target, NOW_MS + :ms)
        ON CONFLICT (app, environment, target) DO UPDATE SET expires_at = excluded.expires_at""",
        ({"target": target, "ms": SUBSCRIPTION_MS} for target in sorted(targets)),
    )


def sweep(sql: Sql, now: int) -> None:
    """Drop the targets whose subscription has run out."""
    ended = f"DELETE FROM onceward_subscriptions WHERE {HERE} AND expires_at <= NOW_MS"
    for (target,) in sql.all(f"{ended} RETURNING target"):
        sql.change(f"DELETE FROM onceward_outbox WHERE {HERE} AND target = :target", target=target)


def add(sql: Sql, subject: str, number: int, at: int) -> None:
    """Queue a change for every target."""
    sql.add(
        f"""INSERT INTO onceward_outbox
        SELECT :subject, :number, target, app, environment, :at, 0, 0
        FROM onceward_subscriptions WHERE {HERE}""",
        subject=subject,
        number=number,
        at=at,
    )
    sql.announce(signals.CHANGES)


def due(sql: Sql, target: str, most: int) -> list[Undelivered]:
    """Return the changes to send now. Those that have never been tried come first, in order."""
    query = f"""SELECT subject, number, target, attempts FROM onceward_outbox
        WHERE {HERE} AND target = :target AND due_at <= NOW_MS
        ORDER BY due_at, at, number LIMIT :most"""
    return [Undelivered(*row) for row in sql.all(query, target=target, most=most)]


def claim(sql: Sql, row: Undelivered, lease_ms: int) -> bool:
    """Count an attempt and keep others off for `lease_ms`. Return False if another was first."""
    statement = f"""UPDATE onceward_outbox SET attempts = attempts + 1, due_at = NOW_MS + :ms
        WHERE {_ONE} AND attempts = :attempts"""
    return bool(sql.change(statement, ms=lease_ms, **row._asdict()))


def postpone(sql: Sql, row: Undelivered, milliseconds: int) -> None:
    statement = f"UPDATE onceward_outbox SET due_at = NOW_MS + :ms WHERE {_ONE}"
    sql.change(statement, ms=milliseconds, **row._asdict())


def remove(sql: Sql, row: Undelivered) -> None:
    sql.change(f"DELETE FROM onceward_outbox WHERE {_ONE}", **row._asdict())


def backlog(sql: Sql) -> dict[str, int]:
    """Return how many changes each subscribed target has yet to be sent."""
    query = f"""SELECT target,
            (SELECT COUNT(*) FROM onceward_outbox WHERE {HERE} AND target = s.target)
        FROM onceward_subscriptions s WHERE {HERE}"""
    return dict(sql.all(query))
