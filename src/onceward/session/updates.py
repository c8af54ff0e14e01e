"""The stored part of a session's stream that is not in its journal, such as its effects' moves.

An effect can move at any time, in any process, and without its session's lease. So a move gets its
place in the stream when a reader first finds it: after the journal's latest event, under the lock
that the journal's writers also take. Every later reader finds it in that same place.
"""

from collections.abc import Collection
from typing import NamedTuple

from onceward._base.json_values import Json, dumps
from onceward.ledger import audit, effects, transitions
from onceward.ledger.records import effect_view
from onceward.ledger.resources import LedgerResources
from onceward.store import signals
from onceward.store.database import HERE, Sql

FIRST_NUMBER = 10
"""The numbers below this are for the updates that a journal's event gives by itself."""
_PLACED = "SELECT COUNT(*) FROM onceward_updates u WHERE u.session = s.uid AND u.effect = e.id"


class Position(NamedTuple):
    """A place in a stream: the position of a journal's event, and a number within that."""

    seq: int = 0
    number: int = 0


class Version(NamedTuple):
    """Counts that change whenever a session's stream has more to give."""

    uid: str
    user_id: str
    seq: int
    unplaced: int
    """How many moves of the session's effects have no place yet."""
    updates: int


def versions(sql: Sql, session_ids: Collection[str], now: int) -> dict[str, Version]:
    """Return the version of each of these sessions that has begun and has not expired."""
    rows = sql.all(
        f"""SELECT id, uid, user_id, seq,
            (SELECT CAST(COALESCE(SUM({effects.REVISION} - ({_PLACED})), 0) AS BIGINT)
                FROM onceward_ledger e WHERE {HERE} AND session = s.uid AND {effects.OF_A_SESSION}),
            (SELECT COUNT(*) FROM onceward_updates WHERE session = s.uid)
        FROM onceward_sessions s WHERE {HERE} AND id IN LIST(:ids)
            AND seq > 0 AND (expires_at + 0 > :now OR lease_until > NOW_MS)""",
        now=now,
        ids=dumps(list(session_ids)),
    )
    return {id: Version(*rest) for id, *rest in rows}


def place_moves(sql: Sql, uid: str, ledger: LedgerResources) -> None:
    """Give each move of the session's effects a place in the stream, unless it has one."""
    if not (position := _next_position(sql, uid)):
        return
    query = "SELECT effect, COUNT(*) FROM onceward_updates WHERE session = :uid GROUP BY effect"
    placed: dict[str, int] = dict(sql.all(query, uid=uid))
    now = ledger.now()
    for effect_id, (_, revision) in effects.states_in_session(sql, uid, now).items():
        if (done := placed.get(effect_id, 0)) >= revision:
            continue
        row = transitions.current(sql, effect_id, now)
        for number, move in enumerate(audit.trail(sql, effect_id)[done : row.moves], done + 1):
            view = effect_view(row if number == row.moves else row.as_it_was(number, move), ledger)
            _insert(sql, uid, position, effect_id, {"type": "effect", "effect": view.to_dict()})
            position = Position(position.seq, position.number + 1)


def add(sql: Sql, uid: str, session_id: str, update: Json) -> None:
    """Add an update to the end of a session's stream."""
    if position := _next_position(sql, uid):
        _insert(sql, uid, position, None, update)
        sql.announce(signals.of_session(session_id))


def between(sql: Sql, uid: str, after: Position, last_seq: int) -> list[tuple[Position, str]]:
    """Return the updates that follow `after`, up to those of the event at `last_seq`, as JSON."""
    query = """SELECT seq, number, data FROM onceward_updates
        WHERE session = :uid AND (seq, number) > (:seq, :number) AND seq <= :last ORDER BY 1, 2"""
    rows = sql.all(query, uid=uid, last=last_seq, **after._asdict())
    return [(Position(seq, number), data) for seq, number, data in rows]


def _next_position(sql: Sql, uid: str) -> Position | None:
    """Lock a session's row, and return the next free place. Return None if the session is gone."""
    lock = "UPDATE onceward_sessions SET fence = fence WHERE uid = :uid RETURNING seq"
    if not (locked := sql.one(lock, uid=uid)):
        return None
    query = "SELECT MAX(number) FROM onceward_updates WHERE session = :uid AND seq = :seq"
    [(last,)] = sql.all(query, uid=uid, seq=locked[0])
    return Position(locked[0], last + 1 if last else FIRST_NUMBER)


def _insert(sql: Sql, uid: str, position: Position, effect_id: str | None, update: Json) -> None:
    statement = "INSERT INTO onceward_updates VALUES (:uid, :seq, :number, :effect, :data)"
    sql.change(statement, uid=uid, effect=effect_id, data=dumps(update), **position._asdict())
