"""How long effects are kept: erasing an owner's, ageing settled ones, and ending with a session.

What remains of a declared effect is a tombstone: its id, its state and the hashes of its request,
so that a repeat of that request still starts nothing.
"""

from onceward.store.database import HERE, Sql

BATCH = 500

_TOMBSTONE = """owner = '', session = '', session_id = NULL, tool = '', frozen = NULL,
    payload = NULL, exclusion = NULL, outcome = NULL, first_sent_at = NULL, deadline = NULL,
    untold = 0, created_at = 0, updated_at = 0, reviewer = NULL"""
_SETTLED = "('succeeded', 'failed', 'declined', 'expired')"
_UNDECLARED = "exclusion IS NULL AND frozen IS NOT NULL"
_IS_ANONYMOUS = "substr(owner, 1, 7) = 'session'"


def erase(sql: Sql, owner: str) -> None:
    """Leave only tombstones of an owner's effects. The caller has seen that none is open."""
    sql.change(
        f"""UPDATE onceward_effects SET {_TOMBSTONE},
            state = CASE WHEN state = 'proposed' THEN 'declined'
                WHEN state = 'awaiting_review' THEN 'expired' ELSE state END
        WHERE {HERE} AND owner = :owner""",
        owner=owner,
    )


def anonymous_owners(sql: Sql, session_id: str) -> list[str]:
    """The owners of the effects of every session with this id and no user, past or present."""
    query = f"""SELECT owner, app, environment FROM onceward_effects
        WHERE session_id = :id AND {_IS_ANONYMOUS}"""
    # The app is compared outside, so that the planner has only the narrow index to choose.
    narrowed = f"SELECT DISTINCT owner FROM ({query} LIMIT {2**62}) found WHERE {HERE}"
    return [owner for (owner,) in sql.all(narrowed, id=session_id)]


def age(sql: Sql, before: int) -> int:
    """Turn one batch of the effects that were settled before this time into tombstones.

    An outcome that its user has not been told is kept for as long as its session is.
    """
    return sql.change(
        f"""UPDATE onceward_effects SET {_TOMBSTONE} WHERE state IN {_SETTLED} AND id IN (
            SELECT id FROM onceward_effects WHERE {HERE} AND state IN {_SETTLED}
                AND created_at > 0 AND created_at <= :before AND updated_at <= :before
                AND NOT (untold = 1 AND EXISTS (
                    SELECT 1 FROM onceward_sessions s WHERE s.uid = onceward_effects.session))
            LIMIT {BATCH}) AND updated_at <= :before""",
        before=before,
    )


def end_with_session(sql: Sql, session_uid: str) -> None:
    """Delete a session's calls that have no declared effect.

    One that is open, or whose outcome its user is still to be told, is left for `sweep_orphans`.
    """
    _delete_finished(sql, session_uid)
    statement = f"UPDATE onceward_effects SET session = '' WHERE session = :uid AND {_UNDECLARED}"
    sql.change(statement, uid=session_uid)


def sweep_orphans(sql: Sql, now: int) -> None:
    _delete_finished(sql, "")


def _delete_finished(sql: Sql, session_uid: str) -> None:
    sql.change(
        f"""DELETE FROM onceward_effects WHERE session = :uid AND {_UNDECLARED}
            AND state IN {_SETTLED} AND (untold = 0 OR {_IS_ANONYMOUS})""",
        uid=session_uid,
    )
