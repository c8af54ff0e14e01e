"""The fields of a turn's result, and an effect's record."""

import uuid
from dataclasses import replace

import orjson

from onceward import results
from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, copied
from onceward.errors import OncewardError
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.stored_outcome import outcome_of
from onceward.results import Result, Status
from onceward.session.model_history import AWAITING_REVIEW
from onceward.session.state import Pause, Progress, State
from onceward.turn.engine import Engine
from onceward.turn.request import CallOptions

_NOT_THE_ACTIONS = ("MODEL_", "RATE_")


def error_of(failure: Failure | OncewardError) -> results.Error:
    return results.Error(code=failure.code, message=failure.message, details=failure.details)


def refused(failure: Failure | OncewardError) -> Json:
    return {"status": Status.ERROR, "error": error_of(failure)}


def turned_away(options: CallOptions, error: OncewardError) -> Result:
    """The result of a call that never reached its session. Its ids may be what was wrong."""
    session_id, request_id = (
        value[:256].encode(errors="replace").decode() if isinstance(value, str) else ""
        for value in (options.get("session_id"), options.get("request_id") or str(uuid.uuid4()))
    )
    return Result(session_id=session_id, request_id=request_id, **refused(error))


def is_named_by(failure: Failure, outcome: Outcome) -> bool:
    """Whether a turn that ends in this failure gives this outcome, by itself or by `despite`."""
    is_success = outcome.state == "succeeded" and failure.code.startswith(_NOT_THE_ACTIONS)
    return is_success or outcome.failure == failure


def despite(started: list[EffectRow], failure: Failure) -> Failure:
    """A model's failure after an action must not read as the action's, or invite a second one."""
    done = [f"{row.tool} has succeeded." for row in started if row.state == "succeeded"]
    if not done or not failure.code.startswith(_NOT_THE_ACTIONS):
        return failure
    details = {name: value for name, value in failure.details.items() if name != "retryable"}
    message = " ".join([*dict.fromkeys(done), "Then:", failure.message])
    return replace(failure, message=message, details=details)


def ended(state: State, failure: Failure | OncewardError | None) -> Json:
    turn = state.turn
    fields: Json = {"status": Status.COMPLETED, "message": _words(turn)}
    if turn.results:
        fields["tool"] = turn.results[-1].tool
    if state.is_handed_off and turn.unseen and not fields["message"]:
        said = turn.unseen[-1].outcome.data
        fields["message"] = said if isinstance(said, str) else "A person will answer you here."
    if failure:
        fields |= refused(failure)
    elif state.pause:
        fields |= asking(state.pause) | {"tool": state.pause.call.tool}
        fields["message"] = turn.reply or state.pause.question.message
    outputs = [(r.tool, r.outcome.data) for r in turn.results if r.outcome.state == "succeeded"]
    has_words = turn.reply or turn.has_asked or state.is_handed_off
    if outputs and not (turn.presentation == "ai" and has_words):
        fields["data"] = copied(outputs[-1][1])
        if len(outputs) > 1 or outputs[-1][0] != fields["tool"]:
            fields["outputs"] = [results.Output(tool=t, data=copied(d)) for t, d in outputs]
    if turn.typed_reply:
        told = [] if turn.presentation == "ai" else outputs
        fields["outputs"] = [results.Output(tool=tool, data=copied(data)) for tool, data in told]
        fields["data"] = orjson.loads(turn.typed_reply)
    return fields


def asking(pause: Pause) -> Json:
    question = pause.question
    if question.kind == "input":
        return {"status": Status.NEEDS_INPUT, "missing": question.missing}
    common = {"id": question.id, "expires_at": as_datetime(question.expires_at or 0)}
    if question.kind == "confirmation":
        arguments = pause.call.arguments if question.arguments is None else question.arguments
        shown = {"preview": question.preview, "arguments": arguments, "warnings": question.warnings}
        confirmation = common | copied(shown)
        return {"status": Status.NEEDS_CONFIRMATION, "confirmation": confirmation}
    options = [{"id": c.id, "label": c.label, "facts": copied(c.facts)} for c in question.choices]
    return {"status": Status.NEEDS_SELECTION, "selection": common | {"options": options}}


def _words(turn: Progress) -> str | None:
    """The model's reply, or else ours where there is no data to speak for itself."""
    if turn.reply or not turn.unseen:
        return turn.reply
    last = turn.unseen[-1]
    if last.outcome.state == "awaiting_review":
        return AWAITING_REVIEW
    if last.outcome.state == "declined":
        return f"Declined. {last.tool} was not run."
    failure = last.outcome.failure
    return failure.message if failure and last.outcome.state == "succeeded" else None


def summary(row: EffectRow) -> results.Effect:
    return results.Effect(id=row.id, tool=row.tool, state=results.EffectState(row.state))


def presented(row: EffectRow, engine: Engine) -> tuple[Outcome, str | None]:
    """An effect's outcome as its user may see it, and the model's view of it if that differs."""
    return engine.guards.present(row.tool, outcome_of(row, engine.definition.tools))


def record(row: EffectRow, engine: Engine) -> results.EffectRecord:
    """An effect as operators see it, which includes the diagnosis of a failure."""
    frozen, outcome, error = row.frozen, None, None
    if frozen and row.state in ("succeeded", "failed", "unknown"):
        stored = outcome_of(row, engine.definition.tools, for_operator=True)
        outcome, _ = engine.guards.present(row.tool, stored)
    if failure := outcome and outcome.failure:
        error = error_of(replace(failure, message=failure.diagnosed))
    return results.EffectRecord(
        id=row.id,
        tool=row.tool,
        state=results.EffectState(row.state),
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
