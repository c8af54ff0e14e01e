"""Removing the details of effects: on erasure, with age, and when their session ends.

A declared effect's row is never deleted. It becomes a *tombstone*, which keeps only the id, the
state and the hashes of the request and of the idempotency key, so that a repeat of that request
still starts nothing, and a late completion still finds it. Its audit trail keeps the moves, without
the user's id.
"""

from collections.abc import Iterable
from typing import Any

from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import audit, effects, limits, transitions
from onceward.ledger.moves import SETTLED, state_in
from onceward.store.database import HERE, Sql

BATCH = 500

_TOMBSTONE = """owner = '', session = '', session_id = NULL, tool = '', frozen = NULL,
    payload = NULL, exclusion = NULL, outcome = NULL, first_sent_at = NULL, deadline = NULL,
    untold = 0, created_at = 0, updated_at = 0, reviewer = NULL, tool_exclusion = NULL,
    fingerprint = NULL, due_at = NULL, ref = NULL, expires_at = NULL, parent = NULL, steps = NULL"""
_IS_SETTLED = state_in(SETTLED)
_IS_OLD = f"{_IS_SETTLED} AND created_at > 0 AND created_at <= :before AND updated_at <= :before"
_UNDECLARED = "exclusion IS NULL AND frozen IS NOT NULL"
_IS_ANONYMOUS = "substr(owner, 1, 7) = 'session'"


def erase(sql: Sql, owners: list[str], now: int) -> None:
    """Turn all the effects of these owners into tombstones.

    Raises:
        OncewardError: TOOL_EXECUTION_UNCERTAIN, which lists them, if any of the effects are open.
    """
    for owner in owners:
        transitions.close_all(sql, owner, now)
    rows = (row for owner in owners for row in effects.outstanding(sql, owner, now))
    if ids := [row.id for row in rows if row.is_open]:
        message = f"These effects of the user must be settled first: {', '.join(ids)}."
        raise OncewardError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, effects=ids)
    for owner in owners:
        _bury(sql, f"{HERE} AND owner = :owner", owner=owner)
        limits.forget_owner(sql, owner)


def anonymous_owners(sql: Sql, session_id: str) -> list[str]:
    """Return the effect owners for all sessions, past or present, with this id and no user."""
    query = f"""SELECT owner, app, environment FROM onceward_ledger
        WHERE session_id = :id AND {_IS_ANONYMOUS}"""
    # The app is compared in an outer query, so that the query planner can only choose the selective
    # index on `session_id`.
    narrowed = f"SELECT DISTINCT owner FROM ({query} LIMIT {2**62}) found WHERE {HERE}"
    return [owner for (owner,) in sql.all(narrowed, id=session_id)]


def age(sql: Sql, before: int) -> int:
    """Turn one batch of effects that settled before `before` into tombstones, and count them.

    An outcome that its user has yet to be told is kept, until `stop_telling` gives that up. So is
    a conflict that staff have yet to see. A saga and its steps go together, once all have settled.
    """
    query = f"""SELECT id FROM onceward_ledger WHERE {HERE} AND {_IS_OLD} AND untold = 0
        AND parent IS NULL AND due_at IS NULL AND conflict <> 1 AND NOT EXISTS (
            SELECT 1 FROM onceward_ledger step WHERE step.parent = onceward_ledger.id
                AND (step.state NOT IN {SETTLED} OR step.conflict = 1)
        ) LIMIT {BATCH}"""
    ids = [effect_id for (effect_id,) in sql.all(query, before=before)]
    for effect_id in ids:
        if _bury(sql, "id = :id AND updated_at <= :before", id=effect_id, before=before):
            _bury(sql, "parent = :id", id=effect_id)
    return len(ids)


def old_and_untold(sql: Sql, before: int) -> list[tuple[str, str]]:
    """Return the id and session of each effect that `age` keeps because its user was not told."""
    query = f"SELECT id, session FROM onceward_ledger WHERE {HERE} AND {_IS_OLD} AND untold = 1"
    return sql.all(query, before=before)


def stop_telling(sql: Sql, effect_ids: Iterable[str]) -> None:
    statement = "UPDATE onceward_ledger SET untold = 0 WHERE id = :id"
    sql.change_each(statement, ({"id": effect_id} for effect_id in effect_ids))


def _bury(sql: Sql, where: str, **values: Any) -> int:
    statement = f"UPDATE onceward_ledger SET {_TOMBSTONE} WHERE {where} AND {_IS_SETTLED}"
    buried = sql.all(f"{statement} RETURNING id", **values)
    audit.anonymize(sql, (effect_id for (effect_id,) in buried))
    return len(buried)


def end_with_session(sql: Sql, session_uid: str) -> None:
    """Delete the rows of a session's calls that have no declared effect.

    A call that is open, or whose outcome has yet to reach the user or a webhook, is only detached
    from the session. `sweep_orphans` deletes it later.
    """
    _delete_finished(sql, session_uid)
    statement = f"UPDATE onceward_ledger SET session = '' WHERE session = :uid AND {_UNDECLARED}"
    sql.change(statement, uid=session_uid)


def sweep_orphans(sql: Sql, now: int) -> None:
    """Delete the calls that `end_with_session` detached, once they are settled and reported."""
    _delete_finished(sql, "")


def _delete_finished(sql: Sql, session_uid: str) -> None:
    sql.change(
        f"""DELETE FROM onceward_ledger WHERE session = :uid AND {_UNDECLARED}
            AND {_IS_SETTLED} AND (untold = 0 OR {_IS_ANONYMOUS})
            AND NOT EXISTS (SELECT 1 FROM onceward_outbox WHERE subject = onceward_ledger.id)""",
        uid=session_uid,
    )
