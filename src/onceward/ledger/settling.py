"""Settling an effect by what someone other than its sender says: staff, a webhook or `reconcile`.

A success is proof, and always counts. A false failure would free the effect's twin, and so could
pay twice. A failure therefore counts only if no send can reach the backend any more.
"""

from onceward._base.clock import as_datetime
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import transitions
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome, uncertain
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Sql

MARGIN_MS = 60_000
"""How long after its deadline a send may still reach the backend, as far as we assume."""


def proves_failure(row: EffectRow, observed_at: int) -> bool:
    """Return whether a failure that was seen at this time covers every send of the effect.

    If the backend has accepted the only send, nothing else is on its way, so no margin is needed.
    """
    has_arrived = row.was_pending and row.sends == 1
    return not row.is_running and (has_arrived or observed_at >= _safe_from(row))


def too_early(row: EffectRow, now: int) -> OncewardError:
    """Return the error for a failure that `proves_failure` does not accept."""
    moment = as_datetime(max(_safe_from(row), now)).isoformat()
    when = "once its call has ended" if row.is_running else f"from {moment}"
    message = f"{row.id} may still take effect. It can be resolved as failed {when}."
    return OncewardError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, notBefore=moment)


def by_completion(sql: Sql, row: EffectRow, outcome: Outcome, observed_at: int, now: int) -> bool:
    """Apply a completion to a locked effect. Return False for a failure that came too early."""
    if outcome.state == row.state:
        return True
    if outcome.state == "succeeded" or (row.is_open and proves_failure(row, observed_at)):
        transitions.complete(sql, with_outcome(row, outcome, None), now)
    elif row.state == "succeeded":
        transitions.contradict(sql, row, now)
    elif row.state == "pending":
        reason = "A failure was reported while another send could still arrive."
        transitions.doubt_pending(sql, with_outcome(row, uncertain(row.tool, reason), None), now)
        transitions.note_reported_failure(sql, row.id)
    else:
        return False
    return True


def _safe_from(row: EffectRow) -> int:
    return (row.deadline or 0) + MARGIN_MS
