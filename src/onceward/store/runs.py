"""Stores the queue of runs that were accepted for execution in the background.

A worker leases a run while working on it, and a run is deleted with its session. A run stays
`is_due` until it has a result and its callback, if any, has been delivered or abandoned.
"""

from collections.abc import Iterable
from typing import NamedTuple

from onceward.store.database import HERE, Sql

_FIELDS = "id, request, callback, status, reply, attempts"


class RunRow(NamedTuple):
    """A stored run. `reply` is None until the run has finished."""

    id: str
    request: str
    callback: str | None
    status: str
    reply: str | None
    attempts: int


def add(sql: Sql, id: str, session_uid: str, request: str, callback: str | None) -> None:
    """Queue a run behind its session's earlier runs. Do nothing if the id already exists."""
    sql.change(
        """INSERT INTO onceward_runs VALUES (:id, :app, :environment, :session,
            (SELECT COALESCE(MAX(position), 0) + 1 FROM onceward_runs WHERE session = :session),
            :request, :callback, 'pending', NULL, 0, 0, 1)
        ON CONFLICT DO NOTHING""",
        id=id,
        session=session_uid,
        request=request,
        callback=callback,
    )


def find(sql: Sql, id: str) -> RunRow | None:
    row = sql.one(f"SELECT {_FIELDS} FROM onceward_runs WHERE {HERE} AND id = :id", id=id)
    return RunRow(*row) if row else None


def free(sql: Sql, limit: int) -> list[str]:
    """Return the ids of due, unleased runs with no unfinished run ahead in their session."""
    rows = sql.all(
        f"""SELECT id FROM onceward_runs r WHERE {HERE} AND is_due = 1 AND lease_until <= NOW_MS
            AND NOT EXISTS (SELECT 1 FROM onceward_runs ahead WHERE ahead.session = r.session
                AND ahead.position < r.position AND ahead.reply IS NULL)
        LIMIT :most""",
        most=limit,
    )
    return [id for (id,) in rows]


def claim(sql: Sql, id: str, lease_ms: int) -> RunRow | None:
    """Lease a run and count the attempt. Return None if the run is leased or no longer due."""
    row = sql.one(
        f"""UPDATE onceward_runs SET lease_until = NOW_MS + :ms, attempts = attempts + 1,
            status = CASE WHEN reply IS NULL THEN 'running' ELSE status END
        WHERE id = :id AND is_due = 1 AND lease_until <= NOW_MS RETURNING {_FIELDS}""",
        id=id,
        ms=lease_ms,
    )
    return RunRow(*row) if row else None


def renew(sql: Sql, ids: Iterable[str], ms: int) -> None:
    """Set these runs' leases to end in `ms`, unless they have been released."""
    statement = (
        "UPDATE onceward_runs SET lease_until = NOW_MS + :ms WHERE id = :id AND lease_until > 0"
    )
    sql.change_each(statement, ({"id": id, "ms": ms} for id in sorted(ids)))


def finish(sql: Sql, id: str, status: str, reply: str) -> None:
    """Store a run's result and release its lease, unless the run already has a result.

    A run with a callback stays due, and `attempts` restarts from 0 to count the deliveries.
    """
    sql.change(
        """UPDATE onceward_runs SET status = :status, reply = :reply, attempts = 0, lease_until = 0,
            is_due = CASE WHEN callback IS NULL THEN 0 ELSE 1 END
        WHERE id = :id AND reply IS NULL""",
        id=id,
        status=status,
        reply=reply,
    )


def called_back(sql: Sql, id: str) -> None:
    """Record that a run's callback was delivered or abandoned, and delete the callback."""
    sql.change("UPDATE onceward_runs SET is_due = 0, callback = NULL WHERE id = :id", id=id)


def unsealed_callbacks(sql: Sql) -> list[tuple[str, str]]:
    """Return the id and callback of each due run whose callback is stored unencrypted."""
    query = f"""SELECT id, callback FROM onceward_runs
        WHERE {HERE} AND is_due = 1 AND substr(callback, 1, 1) = '{{'"""
    return [(id, callback) for id, callback in sql.all(query)]


def replace_callback(sql: Sql, id: str, callback: str) -> None:
    statement = "UPDATE onceward_runs SET callback = :callback WHERE id = :id AND is_due = 1"
    sql.change(statement, id=id, callback=callback)
