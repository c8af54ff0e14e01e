"""Stores the queue of runs that were accepted for execution in the background.

A worker leases a run while working on it, and a run is deleted with its session. A run stays
`is_due` until it has a result and its callback, if any, has been delivered or abandoned.

Only the first unfinished run of a session is due. Those behind it have `is_due = 2`, so that a long
line costs nothing to look past.

A run's `kind` is `execute` for the Execute API, and `call` for a conversation's call that was
answered with 202. A `sync` run is made by the request that asked for it, and is stored only so that
it has a status.
"""

from collections.abc import Iterable
from typing import NamedTuple

from onceward._base.json_values import dumps
from onceward.store.database import HERE, Sql

_FIELDS = """id, request, callback, status, reply, attempts, kind, session, token, is_stopped = 1,
    lease_until > NOW_MS"""
_SESSION = (
    f"SELECT uid FROM onceward_sessions WHERE {HERE} AND id = :session_id AND user_id = :user"
)
_IN_LINE = (
    "SELECT id FROM onceward_runs WHERE session = :session AND reply IS NULL AND position > 0"
)


class RunRow(NamedTuple):
    """A stored run. `reply` is None until the run has finished."""

    id: str
    request: str
    callback: str | None
    status: str
    reply: str | None
    attempts: int
    kind: str
    session: str
    token: str | None
    """The user's token for the call's tools, encrypted. It is deleted when the run has finished."""
    is_stopped: bool
    is_leased: bool


class NewRun(NamedTuple):
    id: str
    session: str
    kind: str
    request: str
    callback: str | None = None
    token: str | None = None


def add(sql: Sql, run: NewRun) -> bool:
    """Queue a run behind its session's earlier runs. Return False if it was queued before."""
    sql.change("DELETE FROM onceward_runs WHERE id = :id AND kind = 'sync'", id=run.id)
    _lock_line(sql, run.session)
    is_new = sql.change(
        f"""INSERT INTO onceward_runs VALUES (:id, :app, :environment, :session,
            (SELECT COALESCE(MAX(position), 0) + 1 FROM onceward_runs WHERE session = :session),
            :request, :callback, 'pending', NULL, 0, 0,
            CASE WHEN EXISTS ({_IN_LINE}) THEN 2 ELSE 1 END, :kind, :token, 0)
        ON CONFLICT DO NOTHING""",
        **run._asdict(),
    )
    return bool(is_new)


def _lock_line(sql: Sql, session: str) -> None:
    """Keep a run from joining the line unseen while the one ahead of it finishes."""
    sql.add("UPDATE onceward_sessions SET fence = fence WHERE uid = :session", session=session)


def note_sync(
    sql: Sql,
    id: str,
    ids: tuple[str, str | None],
    request: str,
    status: str,
    reply: str | None,
    is_outcome: bool,
    lease_ms: int,
) -> None:
    """Store the status of a `sync` run, if the session with these ids exists.

    A repeat of the request replaces a success only if its reply `is_outcome`, and no refusal.
    """
    sql.change(
        f"""INSERT INTO onceward_runs AS r SELECT :id, :app, :environment, uid, 0,
            :request, NULL, :status, :reply, 0, NOW_MS + :ms, 0, 'sync', NULL, 0
        FROM ({_SESSION}) found WHERE 1 = 1
        ON CONFLICT (id) DO UPDATE SET status = :status, reply = :reply, lease_until = NOW_MS + :ms
        WHERE r.kind = 'sync' AND (r.status <> 'success' OR :is_outcome = 1)""",
        id=id,
        session_id=ids[0],
        user=ids[1] or "",
        request=request,
        status=status,
        reply=reply,
        is_outcome=int(is_outcome),
        ms=lease_ms,
    )


def stop(sql: Sql, session_id: str, user_id: str | None) -> int:
    """Ask for a session's unfinished runs of the kind `call` to stop, and count them."""
    statement = f"""UPDATE onceward_runs SET is_stopped = 1
        WHERE session = ({_SESSION}) AND kind = 'call' AND reply IS NULL"""
    return sql.change(statement, session_id=session_id, user=user_id or "")


def find(sql: Sql, id: str, user_id: str | None = None) -> RunRow | None:
    """Return a run. With a `user_id`, it must be in one of that user's sessions."""
    own = "AND EXISTS (SELECT 1 FROM onceward_sessions WHERE uid = session AND user_id = :user)"
    query = f"SELECT {_FIELDS} FROM onceward_runs WHERE {HERE} AND id = :id {own * bool(user_id)}"
    row = sql.one(query, id=id, user=user_id)
    return RunRow(*row) if row else None


def unfinished(sql: Sql, user_id: str) -> int:
    """Count the queued runs in a user's sessions that have no result yet."""
    query = f"""SELECT COUNT(*) FROM onceward_runs WHERE is_due > 0 AND reply IS NULL
        AND session IN (SELECT uid FROM onceward_sessions WHERE {HERE} AND user_id = :user)"""
    [(count,)] = sql.all(query, user=user_id)
    return int(count)


def free(sql: Sql, limit: int) -> list[str]:
    """Return the ids of due, unleased runs with no unfinished run ahead in their session."""
    rows = sql.all(
        f"""SELECT id FROM onceward_runs r WHERE {HERE} AND is_due = 1 AND lease_until <= NOW_MS
            AND NOT EXISTS (SELECT 1 FROM onceward_runs ahead WHERE ahead.session = r.session
                AND ahead.position BETWEEN 1 AND r.position - 1 AND ahead.reply IS NULL)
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
    statement = """UPDATE onceward_runs SET lease_until = NOW_MS + :ms
        WHERE id IN LIST(:ids) AND lease_until > 0"""
    sql.add(statement, ids=dumps(list(ids)), ms=ms)


def finish(sql: Sql, run: RunRow, status: str, reply: str, request: str) -> bool:
    """Store a run's result and release its lease. Return False if the run already has a result.

    A run with a callback stays due, and `attempts` restarts from 0 to count the deliveries.
    """
    statement = """UPDATE onceward_runs SET status = :status, reply = :reply, request = :request,
            token = NULL, attempts = 0, lease_until = 0,
            is_due = CASE WHEN callback IS NULL THEN 0 ELSE 1 END
        WHERE id = :id AND reply IS NULL"""
    _lock_line(sql, run.session)
    is_first = sql.change(statement, id=run.id, status=status, reply=reply, request=request)
    next_run = (
        f"UPDATE onceward_runs SET is_due = 1 WHERE id = ({_IN_LINE} ORDER BY position LIMIT 1)"
    )
    sql.add(next_run, session=run.session)
    return bool(is_first)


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
