"""The legal changes of an effect's state, and the one function that makes them.

Every move is a compare-and-set: an UPDATE whose WHERE clause names the states that the move may
start from. If two workers race, only one changes the row. The same transaction appends the move to
the effect's audit trail.
"""

from collections import defaultdict
from enum import Enum
from typing import Any

from onceward.ledger import audit
from onceward.store.database import Sql

WAITING = ("proposed", "awaiting_review", "scheduled")
"""The states in which nothing has been sent yet. Each has a deadline."""
IN_DOUBT = ("started", "unknown")
"""The states in which a send may have taken effect."""
OPEN = ("awaiting_review", "scheduled", *IN_DOUBT)
"""The states in which an effect blocks its twins, and the erasure of its user."""
SETTLED = ("succeeded", "failed", "declined", "expired", "cancelled")


class Move(Enum):
    """Each move: the states that it starts from, the state that it ends in, and why it is made."""

    PROPOSE = (), "proposed", "It was proposed."
    REFUSE = ("proposed",), "failed", "A guard refused it before anything was sent."
    DECLINE = ("proposed",), "declined", "The user declined it, or went on without it."
    HOLD = ("proposed",), "awaiting_review", "It needs a review by staff."
    REJECT = ("awaiting_review",), "declined", "Staff declined it."
    SCHEDULE = ("awaiting_review",), "scheduled", "Staff approved it, for another process to send."
    CANCEL = WAITING, "cancelled", "It was cancelled."
    EXPIRE = WAITING, "expired", "Its deadline passed."

    START = ("proposed",), "started", "The user approved it."
    START_REVIEWED = ("awaiting_review",), "started", "Staff approved it."
    START_SCHEDULED = ("scheduled",), "started", "A process that has the tool took it up."
    RESEND = IN_DOUBT, "started", "It was sent again with the same idempotency key."

    # A success is proof, so it also overrides what an operator has recorded.
    SUCCEED = (*IN_DOUBT, "failed", "succeeded"), "succeeded", "The tool returned."
    FAIL = IN_DOUBT, "failed", "The tool reported that nothing happened."
    DOUBT = IN_DOUBT, "unknown", "The call ended without proof either way."
    LAPSE = ("started",), "unknown", "Its sender was lost before an outcome was stored."
    CONTRADICT = ("succeeded",), "succeeded", "A late result says that it failed."

    RESOLVE_SUCCEEDED = ("unknown",), "succeeded", "It was found to have taken effect."
    RESOLVE_FAILED = ("unknown",), "failed", "It was found not to have taken effect."

    def __init__(self, origins: tuple[str, ...], target: str, reason: str) -> None:
        self.origins = origins
        self.target = target
        self.reason = reason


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
    changes = f"previous_state = state, state = '{move.target}', moves = moves + 1"
    if move.target in SETTLED:  # only a send needs the payload
        changes += ", payload = NULL"
    moved = sql.all(
        f"""UPDATE onceward_ledger SET {changes}, updated_at = :now {setting and f", {setting}"}
        WHERE {where} AND {state_in(move.origins)}
        RETURNING id, moves, previous_state, owner""",
        now=now,
        **values,
    )
    for effect_id, number, origin, owner in moved:
        actor = owner if by == audit.ITS_USER else by
        audit.append(sql, effect_id, number, now, actor, origin, move.target, reason or move.reason)
    return [origin for _, _, origin, _ in moved]


def state_in(states: tuple[str, ...]) -> str:
    """Return an SQL condition on the stored state, spelt as the partial indexes spell it."""
    return f"state IN {states}" if len(states) > 1 else f"state = '{states[0]}'"


def diagram() -> str:
    """Return the moves as the Mermaid diagram in the docs."""
    labels = defaultdict(list)
    for move in Move:
        for origin in move.origins or ("[*]",):
            labels[origin, move.target].append(move.name.lower().replace("_", " "))
    arrows = (f"    {a} --> {b}: {', '.join(names)}" for (a, b), names in labels.items() if a != b)
    return "\n".join(["stateDiagram-v2", *arrows])
