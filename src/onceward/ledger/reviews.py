"""The transitions of an effect that staff must approve after the user has.

    proposed ─► awaiting_review ─► started
                      └─► declined | expired

An effect that staff approve runs outside any turn, under a heartbeat of its own.
"""

from onceward.ledger.effects import EffectRow
from onceward.store.database import Sql

_WAITS = "state = 'awaiting_review' AND deadline > :now"


def hold(sql: Sql, row: EffectRow, now: int) -> bool:
    """Move a proposed effect to `awaiting_review`, and return whether it moved.

    The caller must already have checked its lease in this transaction, with `sessions.advance`.
    """
    return bool(
        sql.change(
            """UPDATE onceward_effects SET state = 'awaiting_review', deadline = :deadline,
                request_key = :key, request_input = :input, exclusion = :exclusion, untold = 1,
                updated_at = :now
            WHERE id = :id AND state = 'proposed'""",
            id=row.id,
            deadline=row.deadline,
            key=row.request_key,
            input=row.request_input,
            exclusion=row.exclusion,
            now=now,
        )
    )


def decline(sql: Sql, effect_id: str, reviewer_id: str, now: int) -> None:
    """Decline an effect, if it still awaits review."""
    sql.change(
        f"""UPDATE onceward_effects
        SET state = 'declined', reviewer = :reviewer, untold = 1, payload = NULL, updated_at = :now
        WHERE id = :id AND {_WAITS}""",
        id=effect_id,
        reviewer=reviewer_id,
        now=now,
    )


def start(sql: Sql, row: EffectRow, lease_ms: int, now: int) -> bool:
    """Claim send number `row.sends`, and return whether this caller won the claim.

    If several reviewers approve at once, only one of them wins.
    """
    origin = _WAITS if row.sends == 1 else "state IN ('started', 'unknown')"
    return bool(
        sql.change(
            f"""UPDATE onceward_effects SET state = 'started', reviewer = :reviewer, sends = :sends,
                running_until = NOW_MS + :ms, first_sent_at = :first, deadline = :deadline,
                untold = 1, updated_at = :now
            WHERE id = :id AND sends = :sends - 1 AND {origin}""",
            id=row.id,
            reviewer=row.reviewer,
            sends=row.sends,
            ms=lease_ms,
            first=row.first_sent_at,
            deadline=row.deadline,
            now=now,
        )
    )
