"""The text that asks a user to approve an action, or says that an action is blocked."""

from onceward.errors import ErrorCode
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.turn.notices import name_of
from onceward.turn.ports import Action

RECENT_MS = 24 * 3_600_000
"""For this long after an action has succeeded, a proposal of the same action carries a warning."""
_REPEATED = "The same action has already succeeded in the last 24 hours."


def warnings(still_open: list[EffectRow], *, is_repeat: bool) -> list[str]:
    """Return the warnings for a proposal: a recent identical success, and each open action."""
    return [_REPEATED] * is_repeat + [
        f"An earlier action, {name_of(row)}, {_status_text(row, 'may also have taken effect')}. "
        f"Reference: {row.id}."
        for row in still_open
    ]


def prompt(action: Action, warned: list[str], *, has_just_run: bool) -> str:
    """Return the question that asks for approval, followed by the warnings.

    `has_just_run` means that the same action succeeded in this very turn, as happens when a small
    model repeats itself. The question then says so first.
    """
    question = f"Do you approve {action.tool.title or action.tool.name}?"
    if has_just_run:
        question = f"That has succeeded. {question[:-1]} a second time?"
        warned = [each for each in warned if each != _REPEATED]
    return " ".join([question, *["Staff will then review it."] * action.is_reviewed, *warned])


def blocked(tool: str, blockers: list[EffectRow]) -> Outcome:
    """Return the outcome of a call that was not run because `blockers` are still open."""
    reason = "may already have taken effect"
    reason = _status_text(blockers[0], reason) if blockers else reason
    message = (
        f"{tool} was not run, because an earlier one {reason}. That one must be settled first."
    )
    details = {"effects": [other.id for other in blockers]}
    return Outcome("blocked", failure=Failure(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, details))


def _status_text(row: EffectRow, otherwise: str) -> str:
    return "is waiting for staff" if row.state == "awaiting_review" else otherwise
