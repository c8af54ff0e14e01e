"""The fields of a result: from a turn that has ended, or from the record of an earlier one."""

import uuid

import orjson

from agent_core.types import Json
from agent_runtime import results
from agent_runtime.clock import as_datetime
from agent_runtime.errors import AgentRuntimeError, ErrorCode
from agent_runtime.results import Result, Status
from agent_runtime.store.effects import EffectRow
from agent_runtime.store.journal import RequestRow
from agent_runtime.turn.engine import OpenSession
from agent_runtime.turn.events import Failure, Question
from agent_runtime.turn.ports import Guards
from agent_runtime.turn.request import CallOptions, Confirm, Request
from agent_runtime.turn.sending import outcome_of
from agent_runtime.turn.state import Progress, State
from agent_runtime.turn.thread import AWAITING_REVIEW
from agent_runtime.values import copied


def error_of(failure: Failure | AgentRuntimeError) -> results.Error:
    return results.Error(code=failure.code, message=failure.message, details=failure.details)


def refused(failure: Failure | AgentRuntimeError) -> Json:
    return {"status": Status.ERROR, "error": error_of(failure)}


def turned_away(options: CallOptions, error: AgentRuntimeError) -> Result:
    """The result of a call that never reached its session. Its ids may be what was wrong."""
    session_id, request_id = (
        value[:256].encode(errors="replace").decode() if isinstance(value, str) else ""
        for value in (options.get("session_id"), options.get("request_id") or str(uuid.uuid4()))
    )
    return Result(session_id=session_id, request_id=request_id, **refused(error))


def despite(started: list[EffectRow], failure: Failure) -> Failure:
    """A model's failure after an action must not read as the action's, or invite a second one."""
    done = [f"{row.tool} has succeeded." for row in started if row.state == "succeeded"]
    if not done or not failure.code.startswith(("MODEL_", "RATE_")):
        return failure
    details = {name: value for name, value in failure.details.items() if name != "retryable"}
    return Failure(
        failure.code, " ".join([*dict.fromkeys(done), "Then:", failure.message]), details
    )


def ended(state: State, failure: Failure | AgentRuntimeError | None) -> Json:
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
        fields |= asking(state.pause.question) | {"tool": state.pause.call.tool}
        fields["message"] = turn.reply or state.pause.question.message
    outputs = [(r.tool, r.outcome.data) for r in turn.results if r.outcome.state == "succeeded"]
    if outputs and not (turn.presentation == "ai" and (turn.reply or turn.has_asked)):
        fields["data"] = copied(outputs[-1][1])
        if len(outputs) > 1 or outputs[-1][0] != fields["tool"]:
            fields["outputs"] = [results.Output(tool=t, data=copied(d)) for t, d in outputs]
    if turn.typed_reply:
        told = [] if turn.presentation == "ai" else outputs
        fields["outputs"] = [results.Output(tool=tool, data=copied(data)) for tool, data in told]
        fields["data"] = orjson.loads(turn.typed_reply)
    return fields


def asking(question: Question) -> Json:
    if question.kind == "input":
        return {"status": Status.NEEDS_INPUT, "missing": question.missing}
    common = {"id": question.id, "expires_at": as_datetime(question.expires_at or 0)}
    if question.kind == "confirmation":
        confirmation = common | {"preview": copied(question.preview)}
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


def replay(request: Request, session: OpenSession, guards: Guards) -> Json | None:
    """What came of this request or confirmation before, if it has come before."""
    if session.earlier and session.earlier.input != request.fingerprint:
        message = "This request_id has already been used with other input."
        raise AgentRuntimeError(ErrorCode.INPUT_INVALID, message)
    rows = [row for row in session.effects.values() if row.request_key == session.request_key]
    if session.earlier or rows:
        stored = _stored(session.earlier, rows)
        return _again(stored) if stored else _from_rows(rows, guards)
    asked = request.input
    row = session.effects.get(asked.confirmation_id) if isinstance(asked, Confirm) else None
    if not row or not row.was_approved:
        return None
    if row.session != session.journal.lease.uid:
        message = f"That confirmation belongs to another session. Its action is {row.state}."
        raise AgentRuntimeError(ErrorCode.CONFIRMATION_STALE, message, state=row.state)
    stored = _stored(session.confirmed, [row])
    # An answer that went on to ask something else is repeated only while that question stands.
    pause = session.journal.state.pause
    question = stored and (stored.confirmation or stored.selection)
    stands = question and pause and question.id == pause.question.id
    if stored and (stands or stored.status is Status.COMPLETED):
        return _again(stored)
    return _from_rows([row], guards)


def _stored(request: RequestRow | None, rows: list[EffectRow]) -> Result | None:
    """A request's result, unless an outcome that it reported has changed since."""
    if not request or not request.result:
        return None
    result = Result.model_validate_json(request.result)
    states = {row.id: row.state for row in rows}
    is_true = all(states.get(effect.id, effect.state) == effect.state for effect in result.effects)
    return result if is_true else None


def _again(result: Result) -> Json:
    return {name: value for name, value in result if name != "request_id"} | {"replayed": True}


def _from_rows(rows: list[EffectRow], guards: Guards) -> Json:
    row = next((row for row in rows if row.is_open), rows[-1])
    outcome, _ = guards.present(row.tool, outcome_of(row))
    fields: Json = {"tool": row.tool or None, "effects": list(map(summary, rows)), "replayed": True}
    if outcome.failure and outcome.state != "succeeded":
        return fields | refused(outcome.failure)
    is_held = outcome.state == "awaiting_review"
    message = AWAITING_REVIEW if is_held else f"{row.tool or 'The action'} has succeeded."
    return fields | {"status": Status.COMPLETED, "data": outcome.data, "message": message}


def summary(row: EffectRow) -> results.Effect:
    return results.Effect(id=row.id, tool=row.tool, state=results.EffectState(row.state))


def record(row: EffectRow, guards: Guards) -> results.EffectRecord:
    frozen, context = row.frozen, row.frozen.get("context", {})
    has_ended = row.state in ("succeeded", "failed", "unknown") and frozen
    outcome = guards.present(row.tool, outcome_of(row))[0] if has_ended else None
    return results.EffectRecord(
        id=row.id,
        tool=row.tool,
        state=results.EffectState(row.state),
        session_id=context.get("sessionId"),
        user_id=context.get("userId"),
        arguments=frozen.get("arguments"),
        preview=frozen.get("preview"),
        idempotency_key=frozen.get("idempotency_key"),
        data=outcome and outcome.data,
        error=error_of(outcome.failure) if outcome and outcome.failure else None,
        sends=row.sends,
        resolved=row.resolved,
        conflict=row.conflict,
        reviewer_id=row.reviewer,
        created_at=as_datetime(row.created_at) if frozen else None,
        updated_at=as_datetime(row.updated_at) if frozen else None,
    )
