"""Writing an outcome into an effect's row, and reading it back."""

from collections.abc import Mapping
from dataclasses import replace

from onceward._base import json_path
from onceward._base.json_values import copied, type_adapter
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.ledger import wording
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome, uncertain


def outcome_of(
    row: EffectRow, tools: Mapping[str, ToolSpec], *, for_operator: bool = False
) -> Outcome:
    """Return an effect's outcome, ready for the tool's guards to present.

    The guards remove the fields that are private now. This function removes those that were private
    when the effect ran, so that they stay hidden even if the tool has changed or gone.
    """
    if row.state in ("scheduled", "pending") or (row.is_saga and row.state == "started"):
        note = " ".join(filter(None, [f"It {wording.ending(row)}", wording.steps_text(row)]))
        return Outcome("scheduled" if row.state == "scheduled" else "pending", note=note)
    if row.steps and (row.is_open or not row.resolved):
        return _of_saga(row)
    if row.state in ("succeeded", "failed", "unknown") and row.outcome:
        outcome: Outcome = type_adapter(Outcome).validate_python(row.outcome)
        tool, private = tools.get(row.tool), row.outcome.get("private_fields")
        if private is None and not tool and not for_operator:
            # The first release did not store which fields were private, so withhold them all.
            return replace(outcome, data=None)
        once_private = [
            each for each in private or () if not tool or each not in tool.private_fields
        ]
        return replace(outcome, data=json_path.without(outcome.data, once_private))
    if row.state == "succeeded":
        return Outcome("succeeded")
    if row.state == "failed":
        return Outcome("failed", failure=Failure(ErrorCode.TOOL_FAILED, "The action failed."))
    if row.state == "awaiting_review":
        return Outcome("awaiting_review")
    if row.state == "declined":
        failure = Failure(ErrorCode.CONFIRMATION_DECLINED, "Staff declined it, so it was not run.")
        return Outcome("declined", failure=failure)
    if row.state == "cancelled":
        failure = Failure(ErrorCode.CONFIRMATION_DECLINED, "It was cancelled, so it was not run.")
        return Outcome("declined", failure=failure)
    if row.state == "expired":
        why = "It was not sent" if row.reviewer or "run_at" in row.frozen else "Nobody reviewed it"
        failure = Failure(ErrorCode.CONFIRMATION_STALE, f"{why} in time. It was not run.")
        return Outcome("declined", failure=failure)
    if row.was_pending:
        return uncertain(row.tool, "Its backend accepted it, and reported no outcome in time.")
    return uncertain(row.tool, "It was interrupted.")


def _of_saga(saga: EffectRow) -> Outcome:
    steps = wording.steps_text(saga)
    if saga.state == "succeeded":
        data = json_path.without((saga.outcome or {})["data"], saga.frozen["private_fields"])
        return Outcome("succeeded", data, note=steps)
    if saga.state == "unknown":
        return uncertain(saga.tool, steps or "")
    message = f"{saga.tool} {wording.ending(saga)} {steps}"
    if saga.state == "partial":
        return Outcome("partial", failure=Failure(ErrorCode.TOOL_EXECUTION_PARTIAL, message))
    return Outcome("failed", failure=Failure(ErrorCode.TOOL_FAILED, message))


def with_outcome(row: EffectRow, outcome: Outcome, tool: ToolSpec | None) -> EffectRow:
    """Return the row with this outcome, ready to be stored.

    The outcome lists the fields that are private now, and those that were at the proposal.
    """
    stored = copied(outcome)
    if tool or "private_fields" in row.frozen:
        private = (*row.frozen.get("private_fields", ()), *(tool.private_fields if tool else ()))
        stored["private_fields"] = list(dict.fromkeys(private))
    return row._replace(state=outcome.state, outcome=stored)
