"""The sentences in which Onceward itself tells a user about an effect. No model writes them."""

from datetime import datetime

from onceward._base.json_values import Json, as_text
from onceward.errors import ErrorCode
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.result_text import beyond_preview, one_line

MAX_VALUE = 200
"""The most characters of one argument that a sentence quotes."""
REPEATED = "The same action has already succeeded in the last 24 hours."

_ENDINGS = {
    "proposed": "has not run yet. It is waiting for the user's approval.",
    "awaiting_review": "has not run yet. It is waiting for a member of staff to approve it.",
    "scheduled": "has been approved by staff, and has not run yet.",
    "started": "has started, and is still running.",
    "pending": "is under way, and has not finished yet.",
    "partial": "is only partly done, and a member of staff must look into it.",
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
_WAITING_FOR = {
    "awaiting_review": "is waiting for staff",
    "scheduled": "is scheduled",
    "pending": "is still under way",
    "partial": "is partly done",
}
_OF_A_STEP = {
    "started": "is running",
    "pending": "is under way",
    "succeeded": "was done",
    "failed": "failed",
    "unknown": "may or may not have taken effect",
}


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
    failure = (row.outcome or {}).get("failure") if row.state == "failed" else None
    sentences = [
        f"{subject} {ending(row)}",
        failure and one_line(failure["message"]).rstrip(".") + ".",
        steps_text(row),
        "Earlier reports of it disagree with this." if row.conflict else None,
        f"Reference: {row.id}.",
    ]
    return " ".join(filter(None, sentences))


def ending(row: EffectRow) -> str:
    """Say what state an effect is in, as the rest of a sentence that begins with its name."""
    if (when := row.frozen.get("when")) and row.state == "scheduled":
        return f"is scheduled for {when}, and has not run yet."
    if when and row.state == "expired" and row.was_approved:
        return f"could not be started in time for {when}. It has expired, and did not run."
    ended_in_review = row.was_approved and not (row.state == "expired" and row.reviewer)
    return (ended_in_review and _ENDINGS_OF_A_REVIEW.get(row.state)) or _ENDINGS[row.state]


def moment(time: datetime) -> str:
    """Write a time in its own zone, as in `2030-01-31 09:00 CET`."""
    clock = f"{time:%H:%M:%S}".removesuffix(":00")
    return f"{time:%Y-%m-%d} {clock} {(time.tzname() or '').replace('+00:00', 'UTC')}"


def steps_text(saga: EffectRow) -> str | None:
    """Say what became of each step of a saga, unless there is nothing to add to its state."""
    steps = saga.current_steps
    is_evident = saga.state == "succeeded" and len(steps) == len(saga.frozen.get("steps", ()))
    if not steps or (is_evident and all(each["state"] == "succeeded" for each in steps)):
        return None
    if saga.resolved and not saga.is_open:
        return "A member of staff settled it."
    parts = []
    for position, planned in enumerate(saga.frozen["steps"]):
        own = [each for each in steps if each["position"] == position]
        tries = [_step_text(e) for e in own if not _was_retried(e, own)]
        is_to_come = saga.due_at or saga.state in ("started", "pending")
        not_run = "has not run yet" if is_to_come else "was not run"
        parts.append(f"{planned['tool']} {', and then '.join(tries) or not_run}")
    return one_line(f"Its steps: {'; '.join(parts)}.")


def step_change(step: Json) -> str:
    """Say what has just happened to a step, for its saga's audit trail."""
    return (
        f"The {'undo' if step['is_undo'] else 'step'} {step['tool']} {_OF_A_STEP[step['state']]}."
    )


def _was_retried(step: Json, among: list[Json]) -> bool:
    later = among[among.index(step) + 1 :]
    return step["state"] == "failed" and any(e["is_undo"] == step["is_undo"] for e in later)


def _step_text(step: Json) -> str:
    reason = f" ({_short(step['reason']).rstrip('.')})" if step["reason"] else ""
    if not step["is_undo"]:
        return _OF_A_STEP[step["state"]] + reason
    is_done = step["state"] == "succeeded"
    return "undone" if is_done else f"its undo {_OF_A_STEP[step['state']]}{reason}"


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


def not_run(tool: str, outcome: Outcome, *, is_only_call: bool) -> str:
    """Say that a call was not run. Why it was invalid is for the model, and is left out."""
    subject = tool if is_only_call else f"One call of {tool}"
    if outcome.state == "declined":
        return f"{subject} {_ENDINGS['declined']}"
    reason = outcome.failure.message if outcome.failure and outcome.state == "failed" else ""
    return one_line(f"{subject} was not run. {reason}".strip())


def dropped(tool: str, state: str) -> str:
    """Say that a proposal has ended without the user's answer."""
    how = "expired" if state == "expired" else "was replaced"
    return f"The earlier request to approve {tool} {how}, and did not run."


def _short(text: str) -> str:
    return text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}…"
