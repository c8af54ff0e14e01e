"""The sentences in which Onceward itself tells a user about an effect. No model writes them."""

from onceward._base.json_values import Json, as_text
from onceward.errors import ErrorCode
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure
from onceward.result_text import beyond_preview, one_line

MAX_VALUE = 200
"""The most characters of one argument that a sentence quotes."""
REPEATED = "The same action has already succeeded in the last 24 hours."

_ENDINGS = {
    "proposed": "has not run yet. It is waiting for the user's approval.",
    "awaiting_review": "has not run yet. It is waiting for a member of staff to approve it.",
    "scheduled": "has been approved by staff, and has not run yet.",
    "started": "has started, and is still running.",
    "succeeded": "has succeeded.",
    "failed": "has failed.",
    "unknown": "has an unknown outcome: it may or may not have taken effect.",
    "declined": "was declined, and did not run.",
    "expired": "expired, and did not run.",
    "cancelled": "was cancelled, and did not run.",
}
_ENDINGS_OF_A_REVIEW = {
    "declined": "was declined by staff, and did not run.",
    "expired": "expired before staff reviewed it, and did not run.",
}
_WAITING_FOR = {"awaiting_review": "is waiting for staff", "scheduled": "is about to run"}


def name_of(row: EffectRow) -> str:
    """Describe an effect by its tool and the arguments that its user was shown."""
    return call_text(row.tool, row.frozen)


def call_text(tool: str, frozen: Json) -> str:
    """Describe a call on one line, as in `transfer (to: Gym, amount: 40)`."""
    preview = frozen.get("preview", {})
    facts = preview | beyond_preview(preview, frozen.get("shown", {}))
    listed = ", ".join(f"{name}: {_short(as_text(value))}" for name, value in facts.items())
    return one_line(f"{tool} ({listed})" if listed else tool)


def state_text(row: EffectRow, subject: str) -> str:
    """Say what state an effect is in, in sentences that begin with `subject`."""
    ended_in_review = row.was_approved and not (row.state == "expired" and row.reviewer)
    ending = (ended_in_review and _ENDINGS_OF_A_REVIEW.get(row.state)) or _ENDINGS[row.state]
    failure = (row.outcome or {}).get("failure") if row.state == "failed" else None
    sentences = [
        f"{subject} {ending}",
        failure and one_line(failure["message"]).rstrip(".") + ".",
        "Earlier reports of it disagree with this." if row.conflict else None,
        f"Reference: {row.id}.",
    ]
    return " ".join(filter(None, sentences))


def warnings(still_open: list[EffectRow], *, is_repeat: bool) -> list[str]:
    """Return the warnings for a proposal: a recent identical success, and each open action."""
    return [REPEATED] * is_repeat + [
        f"An earlier action, {name_of(row)}, "
        f"{_WAITING_FOR.get(row.state, 'may also have taken effect')}. Reference: {row.id}."
        for row in still_open
    ]


def blocked(tool: str, twins: list[EffectRow]) -> Failure:
    """Return why a call was not run while its `twins` are open."""
    reason = _WAITING_FOR.get(twins[0].state if twins else "", "may already have taken effect")
    message = (
        f"{tool} was not run, because an earlier one {reason}. That one must be settled first."
    )
    details = {"effects": [twin.id for twin in twins]}
    return Failure(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, details)


def _short(text: str) -> str:
    return text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}…"
