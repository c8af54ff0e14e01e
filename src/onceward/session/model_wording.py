"""What a model is told of an action: its outcome, and the arguments that it may see."""

from onceward._base.json_values import Json, dumps
from onceward.ledger.outcome import Outcome

AWAITING_REVIEW = "It has not run yet. It is waiting for a member of staff to approve it."


def visible_arguments(frozen: Json) -> Json:
    """Return the arguments of a stored effect that a model may be shown.

    These are the arguments as the caller gave them. The effect's preview and final arguments are
    not safe, since they can hold context values, private fields and inputs that guards filled in.
    """
    if "given" in frozen:
        return dict(frozen["given"])
    # Earlier releases did not store `given`. Their `shown` has no guard-filled inputs, and a value
    # that differs from the one in `arguments` came from the tool's own validators or defaults.
    sent = frozen.get("arguments", {})
    return {k: v for k, v in frozen.get("shown", {}).items() if k in sent and sent[k] == v}


def describe(outcome: Outcome) -> str:
    """Return an outcome as the text that the model reads."""
    if outcome.state == "awaiting_review":
        return AWAITING_REVIEW
    if outcome.state == "declined":
        return outcome.failure.message if outcome.failure else "Not run: the user declined it."
    if outcome.state in ("scheduled", "pending"):
        advice = "Do not say that it is done, or call the tool again for it."
        return f"{outcome.note}\n\nHow to present this: {advice}"
    if outcome.failure is None:
        data = outcome.data if isinstance(outcome.data, str) else dumps(outcome.data)
        return f"{outcome.note}\n{data}" if outcome.note else data
    if outcome.state == "partial":
        advice = "Tell the user what was and was not done. Do not try it again."
        return f"{outcome.failure.message} {advice}"
    if outcome.state == "unknown":
        return f"{outcome.failure.message} Do not say that it worked or failed, or try it again."
    prefix = "" if outcome.state == "succeeded" else "Error: "
    return prefix + outcome.failure.message
