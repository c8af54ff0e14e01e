"""Joining what a backend reports later to the effect that it is about.

A completion can arrive before the tool's `Pending` has been stored. Both writes therefore lock one
row of `onceward_completions`, for that tool and ref, so that whichever comes second sees the other.
The row names the effect once that is known, and until then keeps the completion.
"""

from typing import NamedTuple

import orjson

from onceward._base.json_values import digest, dumps, type_adapter
from onceward.ledger import effects, sagas, settling, transitions
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome, uncertain
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import HERE, Row, Sql

_ONE = f"{HERE} AND id = :id"


class Completion(NamedTuple):
    """A completion that has not found its effect."""

    id: str
    tool: str
    ref: str
    at: int
    outcomes: list[Outcome]
    """What was reported. There are two if the reports disagree."""


def complete(
    sql: Sql, tool: str, ref: str, outcome: Outcome, observed_at: int, now: int
) -> EffectRow | None:
    """Apply a completion and return its effect, or else keep the completion and return None.

    Raises:
        OncewardError: TOOL_EXECUTION_UNCERTAIN for a failure of an `unknown` effect that came too
            early to be proof.
    """
    id = _id(tool, ref)
    effect_id, early = _lock(sql, id, tool, ref, observed_at)
    row = effects.find(sql, effect_id, now) if effect_id else _sent_with_key(sql, tool, ref, now)
    if row:
        with sagas.following(sql, row, now):
            row = transitions.current(sql, row.id, now)
            if is_applied := settling.by_completion(sql, row, outcome, observed_at, now):
                _apply_kept(sql, id, row.id, now)
        if is_applied:
            if not effect_id:
                sql.change(f"DELETE FROM onceward_completions WHERE {_ONE}", id=id)
            return effects.existing(sql, row.id, now)
        if row.state != "started":  # Otherwise its `Pending` may be about to be stored.
            raise settling.too_early(row, now)
    if all(each.state != outcome.state for each in early):
        statement = f"UPDATE onceward_completions SET outcomes = :outcomes WHERE {_ONE}"
        sql.change(statement, id=id, outcomes=dumps([*early, outcome]))
    return None


def record_pending(sql: Sql, row: EffectRow, now: int) -> None:
    """Store that the backend has accepted a send, and apply the completions that came first."""
    key = row.frozen["idempotency_key"]
    id = _id(row.tool, row.ref or key)
    linked_to, _ = _lock(sql, id, row.tool, row.ref or key, now)
    if linked_to == row.id:  # This write, or another send of the effect, has been stored before.
        return
    with sagas.following(sql, row, now):
        transitions.accept(sql, row._replace(ref=None) if linked_to else row, now)
        if linked_to:
            reason = "The backend gave it the ref of another action, so reports cannot be matched."
            transitions.doubt_pending(
                sql, with_outcome(row, uncertain(row.tool, reason), None), now
            )
        for own in dict.fromkeys([*[id] * (not linked_to), _id(row.tool, key)]):
            _link(sql, own, row.id, now)


def unmatched(sql: Sql, before: int, limit: int) -> list[Completion]:
    """Return the oldest completions that arrived before `before`, and have found no effect."""
    return _unmatched(sql, "at <= :before ORDER BY at LIMIT :most", before=before, most=limit)


def count_unmatched(sql: Sql, before: int) -> int:
    query = f"""SELECT COUNT(*) FROM onceward_completions
        WHERE {HERE} AND effect IS NULL AND at <= :before"""
    return int(sql.all(query, before=before)[0][0])


def dismiss(sql: Sql, id: str) -> bool:
    """Delete an unmatched completion, and return whether there was one with this id."""
    statement = f"DELETE FROM onceward_completions WHERE {_ONE} AND effect IS NULL"
    return bool(sql.change(statement, id=id))


def age(sql: Sql, before: int) -> None:
    """Delete the unmatched completions that arrived before `before`."""
    statement = (
        f"DELETE FROM onceward_completions WHERE {HERE} AND effect IS NULL AND at <= :before"
    )
    sql.change(statement, before=before)


def _id(tool: str, ref: str) -> str:
    """A hash, so that a ref still finds its effect after the ref itself has been erased."""
    return f"cmp_{digest(tool, ref)}"


def _lock(sql: Sql, id: str, tool: str, ref: str, now: int) -> tuple[str | None, list[Outcome]]:
    """Create or lock a ref's row. Return its effect's id, and the completions that it keeps."""
    [(effect_id, outcomes)] = sql.all(
        """INSERT INTO onceward_completions (app, environment, id, tool, ref, at, outcomes)
        VALUES (:app, :environment, :id, :tool, :ref, :now, '[]')
        ON CONFLICT (app, environment, id) DO UPDATE SET at = onceward_completions.at
        RETURNING effect, outcomes""",
        id=id,
        tool=tool,
        ref=ref,
        now=now,
    )
    return effect_id, _outcomes(outcomes)


def _link(sql: Sql, id: str, effect_id: str, now: int) -> None:
    """Give a ref's row to an effect, and apply what the row has kept."""
    _apply_kept(sql, id, effect_id, now)
    sql.change(
        f"""UPDATE onceward_completions SET effect = :effect, ref = '', outcomes = '[]'
        WHERE {_ONE} AND effect IS NULL""",
        id=id,
        effect=effect_id,
    )


def _apply_kept(sql: Sql, id: str, effect_id: str, now: int) -> None:
    for early in _unmatched(sql, "id = :id", id=id):
        for outcome in early.outcomes:
            row = transitions.current(sql, effect_id, now)
            settling.by_completion(sql, row, outcome, early.at, now)


def _sent_with_key(sql: Sql, tool: str, key: str, now: int) -> EffectRow | None:
    """Return the effect that was sent with this idempotency key. A tombstone names no tool."""
    condition = "key_hash = :hash AND tool IN (:tool, '') AND sends > 0 AND steps IS NULL"
    return next(iter(effects.select(sql, condition, now, hash=digest(key), tool=tool)), None)


def _unmatched(sql: Sql, condition: str, **values: object) -> list[Completion]:
    rows: list[Row] = sql.all(
        f"""SELECT id, tool, ref, at, outcomes FROM onceward_completions
        WHERE {HERE} AND effect IS NULL AND {condition}""",
        **values,
    )
    return [Completion(id, tool, ref, at, _outcomes(text)) for id, tool, ref, at, text in rows]


def _outcomes(text: str) -> list[Outcome]:
    outcomes: list[Outcome] = type_adapter(list[Outcome]).validate_python(orjson.loads(text))
    return outcomes
