"""An effect's row as a user, a model and an operator each see it."""

from dataclasses import replace

from onceward._base.clock import as_datetime
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome
from onceward.ledger.stored_outcome import outcome_of
from onceward.results import Effect, EffectRecord, EffectState
from onceward.turn.engine import Engine
from onceward.turn.result import error_of


def effect_summary(row: EffectRow) -> Effect:
    return Effect(id=row.id, tool=row.tool, state=EffectState(row.state))


def presented(row: EffectRow, engine: Engine) -> tuple[Outcome, str | None]:
    """Return the outcome as its user may see it, and the model's view of it if that differs."""
    return engine.guards.present(row.tool, outcome_of(row, engine.definition.tools))


def effect_record(row: EffectRow, engine: Engine) -> EffectRecord:
    """Return the effect as operators see it, which includes the diagnosis of a failure."""
    frozen, outcome, error = row.frozen, None, None
    if frozen and row.state in ("succeeded", "failed", "unknown"):
        stored = outcome_of(row, engine.definition.tools, for_operator=True)
        outcome, _ = engine.guards.present(row.tool, stored)
    if failure := outcome and outcome.failure:
        error = error_of(replace(failure, message=failure.diagnosed))
    return EffectRecord(
        id=row.id,
        tool=row.tool,
        state=EffectState(row.state),
        session_id=row.session_id,
        user_id=row.user_id,
        arguments=frozen.get("arguments"),
        preview=frozen.get("preview"),
        idempotency_key=frozen.get("idempotency_key"),
        data=outcome and outcome.data,
        error=error,
        sends=row.sends,
        resolved=row.resolved,
        conflict=row.conflict,
        reviewer_id=row.reviewer,
        created_at=as_datetime(row.created_at) if frozen else None,
        updated_at=as_datetime(row.updated_at) if frozen else None,
    )
