"""An effect's row as a user, a model and an operator each see it."""

from collections.abc import Mapping
from datetime import datetime

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.definition.specs import ToolSpec
from onceward.ledger import wording
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import WAITING
from onceward.ledger.outcome import Outcome
from onceward.ledger.resources import LedgerResources
from onceward.ledger.stored_outcome import outcome_of
from onceward.results import (
    Effect,
    EffectRecord,
    EffectState,
    EffectView,
    Error,
    StepRecord,
    StepView,
)


def effect_summary(row: EffectRow) -> Effect:
    return Effect(id=row.id, tool=row.tool, state=EffectState(row.state))


def presented(row: EffectRow, ledger: LedgerResources) -> tuple[Outcome, str | None]:
    """Return the outcome as its user may see it, and the model's view of it if that differs."""
    return ledger.toolbox.present(row.tool, outcome_of(row, ledger.tools))


def effect_record(row: EffectRow, ledger: LedgerResources) -> EffectRecord:
    """Return the effect as operators see it, which includes the diagnosis of a failure."""
    frozen, outcome, error = row.frozen, None, None
    if frozen and row.state in ("succeeded", "failed", "unknown", "partial"):
        stored = outcome_of(row, ledger.tools, for_operator=True)
        outcome, _ = ledger.toolbox.present(row.tool, stored)
    if failure := outcome and outcome.failure:
        error = Error(code=failure.code, message=failure.diagnosed, details=failure.details)
    return EffectRecord(
        id=row.id,
        tool=row.tool,
        state=EffectState(row.state),
        summary=wording.state_text(row, wording.name_of(row) or "An earlier action"),
        key=row.key,
        session_id=row.session_id,
        user_id=row.user_id,
        arguments=frozen.get("arguments"),
        shown_arguments=frozen.get("shown"),
        preview=frozen.get("preview"),
        warnings=frozen.get("warnings", []),
        idempotency_key=frozen.get("idempotency_key"),
        data=outcome and outcome.data,
        error=error,
        sends=row.sends,
        resolved=row.resolved,
        conflict=row.conflict,
        reviewer_id=row.reviewer,
        created_at=as_datetime(row.created_at) if frozen else None,
        updated_at=as_datetime(row.updated_at) if frozen else None,
        expires_at=_expiry(row),
        run_at=as_datetime(frozen["run_at"]) if "run_at" in frozen else None,
        ref=row.ref,
        steps=[_step_record(each, row) for each in row.current_steps],
        saga_id=row.parent,
        revision=row.revision,
    )


def effect_view(row: EffectRow, ledger: LedgerResources) -> EffectView:
    """Return the effect as its user may see it."""
    frozen, tool, data, error = row.frozen, ledger.tools.get(row.tool), None, None
    if (row.outcome or row.steps) and row.state in ("succeeded", "failed", "unknown", "partial"):
        outcome, _ = presented(row, ledger)
        # A result that binds can be about somebody else, and only its turn can check that.
        is_withheld = frozen.get("presentation", ledger.presentation) == "ai" or (
            tool and tool.rules.binds
        )
        data = None if is_withheld or outcome.failure else outcome.data
        if failure := outcome.failure:
            error = Error(code=failure.code, message=failure.message)
    steps = (_step_record(each, row) for each in row.current_steps)
    return EffectView(
        id=row.id,
        tool=row.tool,
        state=EffectState(row.state),
        title=title_of(row.tool, ledger.tools),
        summary=wording.state_text(row, wording.name_of(row) or "An earlier action"),
        session_id=row.session_id,
        preview=frozen.get("preview", {}),
        arguments=frozen.get("shown", {}),
        data=data,
        error=error,
        steps=[StepView(**dict(each), title=title_of(each.tool, ledger.tools)) for each in steps],
        can_cancel=row.state in WAITING,
        run_at=as_datetime(frozen["run_at"]) if "run_at" in frozen else None,
        expires_at=_expiry(row),
        updated_at=as_datetime(row.updated_at) if frozen else None,
        revision=row.revision,
    )


def title_of(tool: str, tools: Mapping[str, ToolSpec]) -> str:
    """Return what a user calls a tool: its title, or else its name in words."""
    return (tool in tools and tools[tool].title) or tool.replace("_", " ")


def _expiry(row: EffectRow) -> datetime | None:
    expires_at = row.deadline if row.state in WAITING else row.state == "pending" and row.expires_at
    return as_datetime(expires_at) if expires_at else None


def _step_record(step: Json, saga: EffectRow) -> StepRecord:
    undoes = saga.frozen["steps"][step["position"]]["tool"] if step["is_undo"] else None
    return StepRecord(id=step["id"], tool=step["tool"], state=step["state"], undoes=undoes)
