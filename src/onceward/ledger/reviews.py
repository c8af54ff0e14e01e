"""Effects that wait for staff. One that they approve runs outside any session, under its own lease.

proposed ─► awaiting_review ─► started
                  └─► declined | expired
"""

from onceward.ledger.effects import EffectRow
from onceward.store.database import Sql

_WAITS = "state = 'awaiting_review' AND deadline > :now"


def hold(sql: Sql, row: EffectRow, now: int) -> bool:
    """The caller has passed the fence in this transaction."""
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
    sql.change(
        f"""UPDATE onceward_effects
        SET state = 'declined', reviewer = :reviewer, untold = 1, payload = NULL, updated_at = :now
        WHERE id = :id AND {_WAITS}""",
        id=effect_id,
        reviewer=reviewer_id,
        now=now,
    )


def start(sql: Sql, row: EffectRow, lease_ms: int, now: int) -> bool:
    """Claim send number `row.sends`. Of several reviewers, one wins."""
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
