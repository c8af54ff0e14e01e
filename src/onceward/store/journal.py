"""Reads and writes a session's rows: its events, its latest snapshot and its requests' results.

`uid` is the key of the session's row in `onceward_sessions`, not the id that the caller chose.
"""

from collections.abc import Iterable
from typing import NamedTuple

from onceward.store.database import Sql


class Entry(NamedTuple):
    """One stored event: its position, its time, its class name, its format version and its JSON."""

    seq: int
    at: int
    kind: str
    version: int
    data: str


class Snapshot(NamedTuple):
    """A session's serialized state after the event at position `seq`."""

    seq: int
    version: int
    data: str


class RequestRow(NamedTuple):
    """The record of a request, which lets a repeat of that request get the same result."""

    input: str
    result: str | None
    """None while the request runs. The value stays None if the request's process died."""


def append(sql: Sql, uid: str, entries: Iterable[Entry]) -> None:
    sql.change_each(
        "INSERT INTO onceward_journal VALUES (:uid, :seq, :at, :kind, :version, :data)",
        ({"uid": uid, **entry._asdict()} for entry in entries),
    )


def entries(sql: Sql, uid: str, after: int = 0, limit: int = 2**62) -> list[Entry]:
    """Return up to `limit` events whose position is greater than `after`, oldest first."""
    rows = sql.all(
        """SELECT seq, at, kind, version, data FROM onceward_journal
        WHERE session = :uid AND seq > :after ORDER BY seq LIMIT :most""",
        uid=uid,
        after=after,
        most=limit,
    )
    return [Entry(*row) for row in rows]


def latest(sql: Sql, uid: str, kind: str, seq: int) -> int | None:
    """Return the position of the last event of a kind at or before `seq`, if there is one."""
    query = """SELECT seq FROM onceward_journal
        WHERE session = :uid AND seq <= :seq AND kind = :kind ORDER BY seq DESC LIMIT 1"""
    row = sql.one(query, uid=uid, seq=seq, kind=kind)
    return row[0] if row else None


def snapshot(sql: Sql, uid: str) -> Snapshot | None:
    """Return the session's latest snapshot, or None if there is none."""
    row = sql.one("SELECT seq, version, data FROM onceward_snapshots WHERE session = :uid", uid=uid)
    return Snapshot(*row) if row else None


def save_snapshot(sql: Sql, uid: str, latest: Snapshot) -> None:
    """Store a snapshot in place of the session's previous snapshot."""
    sql.add(
        """INSERT INTO onceward_snapshots VALUES (:uid, :seq, :version, :data)
        ON CONFLICT (session) DO UPDATE
        SET seq = excluded.seq, version = excluded.version, data = excluded.data""",
        uid=uid,
        **latest._asdict(),
    )


def request(sql: Sql, uid: str, key: str | None) -> RequestRow | None:
    """Return the record of the request with this key, or None if there is none."""
    row = sql.one(
        "SELECT input, result FROM onceward_requests WHERE session = :uid AND request_key = :key",
        uid=uid,
        key=key,
    )
    return RequestRow(*row) if row else None


def save_request(sql: Sql, uid: str, key: str, row: RequestRow) -> None:
    """Insert a request's record. If the record exists, update only its result."""
    sql.add(
        """INSERT INTO onceward_requests VALUES (:uid, :key, :input, :result)
        ON CONFLICT (session, request_key) DO UPDATE SET result = excluded.result""",
        uid=uid,
        key=key,
        **row._asdict(),
    )
