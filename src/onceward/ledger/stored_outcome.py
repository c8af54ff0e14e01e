"""Writing an outcome into an effect's row, and reading it back."""

from collections.abc import Mapping
from dataclasses import replace

from onceward._base import json_path
from onceward._base.json_values import copied, type_adapter
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome, uncertain


def outcome_of(
    row: EffectRow, tools: Mapping[str, ToolSpec], *, for_operator: bool = False
) -> Outcome:
    """An effect's outcome, ready for its tool's guards to present.

    What was private when it ran stays so, even if the tool has since changed or gone.
    """
    if row.state in ("succeeded", "failed", "unknown") and row.outcome:
        outcome: Outcome = type_adapter(Outcome).validate_python(row.outcome)
        tool, private = tools.get(row.tool), row.outcome.get("private_fields")
        if private is None and not tool and not for_operator:
            return replace(outcome, data=None)  # the first release did not store which they were
        lapsed = [each for each in private or () if not tool or each not in tool.private_fields]
        return replace(outcome, data=json_path.without(outcome.data, lapsed))
    if row.state == "succeeded":
        return Outcome("succeeded")
    if row.state == "failed":
        return Outcome("failed", failure=Failure(ErrorCode.TOOL_FAILED, "The action failed."))
    if row.state == "awaiting_review":
        return Outcome("awaiting_review")
    if row.state == "declined":
        failure = Failure(ErrorCode.CONFIRMATION_DECLINED, "Staff declined it, so it was not run.")
        return Outcome("declined", failure=failure)
    if row.state == "expired":
        failure = Failure(
            ErrorCode.CONFIRMATION_STALE, "Nobody reviewed it in time. It was not run."
        )
        return Outcome("declined", failure=failure)
    return uncertain(row.tool, "It was interrupted.")


def with_outcome(row: EffectRow, outcome: Outcome, tool: ToolSpec | None) -> EffectRow:
    """The row as it is to be stored, with the fields that are private now or were at first."""
    stored = copied(outcome)
    if tool or "private_fields" in row.frozen:
        private = (*row.frozen.get("private_fields", ()), *(tool.private_fields if tool else ()))
        stored["private_fields"] = list(dict.fromkeys(private))
    return row._replace(state=outcome.state, outcome=stored)
