"""The legal changes of an effect's state, and the one function that makes them.

Every move is a compare-and-set: an UPDATE whose WHERE clause names the states that the move may
start from. If two workers race, only one changes the row. The same transaction appends the move to
the effect's audit trail.
"""

from enum import Enum
from functools import cache
from typing import Any

from onceward.ledger import audit
from onceward.store import signals
from onceward.store.database import HERE, Sql

WAITING = ("proposed", "awaiting_review", "scheduled")
"""The states in which nothing has been sent yet. Each has a deadline."""
IN_DOUBT = ("started", "unknown")
"""The states in which a send may have arrived, and the backend has not said so."""
OPEN = ("awaiting_review", "scheduled", "started", "pending", "unknown", "partial")
"""The states in which an effect blocks its twins, and the erasure of its user."""
PARKED = ("scheduled", "pending")
"""The open states that can last for long with nothing in doubt. They block only identical calls."""
NOT_DONE = ("failed", "declined", "expired", "cancelled")
"""The states in which it is certain that an effect has not happened, and will not be sent."""
SETTLED = ("succeeded", *NOT_DONE)
RESOLVABLE = ("pending", "unknown", "partial")
"""The states from which staff can settle an effect."""
_BEGUN = ("started", "pending", "unknown", "partial", "succeeded", "failed")


class Move(Enum):
    """Each move: the states that it starts from, the state that it ends in, and why it is made."""

    PROPOSE = (), "proposed", "It was proposed."
    REFUSE = WAITING, "failed", "A guard refused it before anything was sent."
    DECLINE = ("proposed",), "declined", "The user declined it, or went on without it."
    HOLD = ("proposed",), "awaiting_review", "It needs a review by staff."
    REJECT = ("awaiting_review",), "declined", "Staff declined it."
    SCHEDULE = ("proposed", "awaiting_review"), "scheduled", "It was approved, to be sent later."
    CANCEL = WAITING, "cancelled", "It was cancelled."
    EXPIRE = WAITING, "expired", "Its deadline passed."

    START = ("proposed",), "started", "The user approved it."
    START_REVIEWED = ("awaiting_review",), "started", "Staff approved it."
    START_SCHEDULED = ("scheduled",), "started", "It was due, and a worker took it up."
    RESEND = IN_DOUBT, "started", "It was sent again with the same idempotency key."

    # A success is proof, so it also overrides what an operator has recorded.
    SUCCEED = (*IN_DOUBT, "pending", "failed", "succeeded"), "succeeded", "The tool returned."
    FAIL = IN_DOUBT, "failed", "The tool reported that nothing happened."
    DOUBT = IN_DOUBT, "unknown", "The call ended without proof either way."
    LAPSE = ("started",), "unknown", "Its sender was lost before an outcome was stored."
    CONTRADICT = ("succeeded",), "succeeded", "A late result says that it failed."

    ACCEPT = (*IN_DOUBT, "failed"), "pending", "The backend accepted it, and will finish it later."
    OVERDUE = ("pending",), "unknown", "No outcome arrived in time."
    COMPLETE = (*IN_DOUBT, "pending", "failed"), "succeeded", "The backend reported a success."
    COMPLETE_FAILED = ("pending", "unknown"), "failed", "The backend reported a failure."

    RESOLVE_SUCCEEDED = RESOLVABLE, "succeeded", "It was found to have taken effect."
    RESOLVE_FAILED = RESOLVABLE, "failed", "It was found not to have taken effect."

    # A saga sends nothing itself. Once it has begun, its state follows those of its steps.
    SAGA_BEGIN = WAITING, "pending", "It was approved, and its first step is due."
    SAGA_STARTED = _BEGUN, "started", "One of its steps is running."
    SAGA_PENDING = _BEGUN, "pending", "One of its steps is due, or under way."
    SAGA_UNKNOWN = _BEGUN, "unknown", "The outcome of one of its steps is unknown."
    SAGA_PARTIAL = _BEGUN, "partial", "It can neither go on nor be undone."
    SAGA_SUCCEEDED = _BEGUN, "succeeded", "All the steps that it needs have succeeded."
    SAGA_FAILED = _BEGUN, "failed", "A step failed, and none of the others stands."

    def __init__(self, origins: tuple[str, ...], target: str, reason: str) -> None:
        self.origins = origins
        self.target = target
        self.reason = reason


FOLLOWING = {move.target: move for move in Move if move.origins == _BEGUN}
"""The move that takes a saga to each state."""

# A late result can reopen a settled effect after its twin has started. The unique index must not
# refuse that, since the result would then be lost.
_EXCLUSION_ON_REOPENING = f"""CASE WHEN state IN {SETTLED} AND EXISTS (
        SELECT 1 FROM onceward_ledger twin
        WHERE {HERE} AND twin.exclusion = onceward_ledger.exclusion AND twin.state IN {OPEN}
    ) THEN exclusion || id ELSE exclusion END"""


def make(
    sql: Sql,
    move: Move,
    now: int,
    *,
    where: str,
    setting: str = "",
    by: str = audit.SYSTEM,
    reason: str | None = None,
    **values: Any,
) -> list[str]:
    """Make a move on each effect that it is legal for, and return the states that those left.

    Args:
        sql: The transaction.
        move: What to do.
        now: The runtime's clock. The SQL can read it as `:now`.
        where: An SQL condition that picks the effects.
        setting: More SQL assignments to make on them.
        by: Who makes the move, as `audit` writes actors.
        reason: Why, if there is more to say than the move's own reason.
        **values: The parameters of `where` and `setting`.
    """
    moved = sql.all(
        f"""UPDATE onceward_ledger SET {_changes(move)} {setting and f", {setting}"}
        WHERE {where} AND {state_in(move.origins)}
        RETURNING id, moves, previous_state, owner, session_id""",
        now=now,
        **values,
    )
    for effect_id, number, origin, owner, session_id in moved:
        actor = owner if by == audit.ITS_USER else by
        audit.append(sql, effect_id, number, now, actor, origin, move.target, reason or move.reason)
        if session_id:
            sql.announce(signals.of_session(session_id))
    return [origin for _, _, origin, *_ in moved]


@cache
def _changes(move: Move) -> str:
    """Return the SQL assignments that a move always makes."""
    changes = [
        f"previous_state = state, state = '{move.target}'",
        "moves = moves + 1, updated_at = :now, taken_until = 0",
    ]
    if move.target in SETTLED and move not in FOLLOWING.values():  # Nothing is left to send.
        changes.append("payload = NULL, due_at = NULL")
    if move.target in PARKED:
        changes.append("tool_exclusion = NULL")
    if move.target in OPEN and "failed" in move.origins:
        changes.append(f"exclusion = {_EXCLUSION_ON_REOPENING}")
    return ", ".join(changes)


def state_in(states: tuple[str, ...]) -> str:
    """Return an SQL condition on the stored state, spelt as the partial indexes spell it."""
    return f"state IN {states}" if len(states) > 1 else f"state = '{states[0]}'"
