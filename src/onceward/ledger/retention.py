"""Removing the details of effects: on erasure, with age, and when their session ends.

A declared effect's row is never deleted. It becomes a *tombstone*, which keeps only the id, the
state and the hashes of the request, so that a repeat of that request still starts nothing.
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
    """Turn all of an owner's effects into tombstones. The caller checks that none is open."""
    sql.change(
        f"""UPDATE onceward_effects SET {_TOMBSTONE},
            state = CASE WHEN state = 'proposed' THEN 'declined'
                WHEN state = 'awaiting_review' THEN 'expired' ELSE state END
        WHERE {HERE} AND owner = :owner""",
        owner=owner,
    )


def anonymous_owners(sql: Sql, session_id: str) -> list[str]:
    """Return the effect owners for all sessions, past or present, with this id and no user."""
    query = f"""SELECT owner, app, environment FROM onceward_effects
        WHERE session_id = :id AND {_IS_ANONYMOUS}"""
    # The app is compared in an outer query, so that the query planner can only choose the selective
    # index on `session_id`.
    narrowed = f"SELECT DISTINCT owner FROM ({query} LIMIT {2**62}) found WHERE {HERE}"
    return [owner for (owner,) in sql.all(narrowed, id=session_id)]


def age(sql: Sql, before: int) -> int:
    """Turn one batch of effects that settled before `before` into tombstones, and count them.

    An outcome that its user has not been told is kept for as long as its session exists.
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
    """Delete the rows of a session's calls that have no declared effect.

    A call that is open, or whose outcome the user has yet to be told, is only detached from the
    session. `sweep_orphans` deletes it later.
    """
    _delete_finished(sql, session_uid)
    statement = f"UPDATE onceward_effects SET session = '' WHERE session = :uid AND {_UNDECLARED}"
    sql.change(statement, uid=session_uid)


def sweep_orphans(sql: Sql, now: int) -> None:
    """Delete the calls that `end_with_session` detached, once they are settled and reported."""
    _delete_finished(sql, "")


def _delete_finished(sql: Sql, session_uid: str) -> None:
    sql.change(
        f"""DELETE FROM onceward_effects WHERE session = :uid AND {_UNDECLARED}
            AND state IN {_SETTLED} AND (untold = 0 OR {_IS_ANONYMOUS})""",
        uid=session_uid,
    )
