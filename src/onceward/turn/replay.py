"""Answering a repeated request or confirmation from the records, without running it again."""

from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import wording
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome
from onceward.ledger.records import effect_summary, presented
from onceward.results import Result, Status
from onceward.session.model_wording import AWAITING_REVIEW
from onceward.store.journal import RequestRow
from onceward.turn import notices
from onceward.turn.engine import Engine
from onceward.turn.open_session import OpenSession
from onceward.turn.recovery import is_news
from onceward.turn.request import Chat, Confirm, Invoke
from onceward.turn.result import Draft, error_of


def replay(session: OpenSession, engine: Engine) -> Draft | None:
    """Return the result to give again, or None if the request is new.

    Raises:
        OncewardError: `INPUT_INVALID` if the request id was used for something else, or
            `CONFIRMATION_STALE` if the confirmation belongs to another session.
    """
    request = session.request
    if session.earlier and session.earlier.input != request.fingerprint:
        message = "This request_id has already been used with other input."
        raise OncewardError(ErrorCode.INPUT_INVALID, message)
    rows = [row for row in session.effects.values() if _was_started_by(session, row, engine)]
    if session.earlier or rows:
        stored = _stored_result(session.earlier, rows)
        if stored or rows:
            return Draft.replay_of(stored) if stored else _from_rows(rows, session, engine)
    asked = request.input
    row = session.effects.get(asked.confirmation_id) if isinstance(asked, Confirm) else None
    if not row or not row.was_approved or row.owner != session.owner:
        return None
    if row.session != session.journal.lease.uid:
        message = f"That confirmation belongs to another session. Its action is {row.state}."
        raise OncewardError(ErrorCode.CONFIRMATION_STALE, message, state=row.state)
    stored = _stored_result(session.confirmed, [row])
    # If the first result asked a further question, repeat it only while that question is pending.
    pause = session.journal.state.pause
    question = stored and (stored.confirmation or stored.selection)
    is_pending = question and pause and question.id == pause.question.id
    if stored and (is_pending or stored.status is Status.COMPLETED):
        return Draft.replay_of(stored)
    return _from_rows([row], session, engine)


def _was_started_by(session: OpenSession, row: EffectRow, engine: Engine) -> bool:
    """Return whether this request started the effect. Raise `INPUT_INVALID` if that is unclear.

    A request id is kept on the effects that it started, and so outlives its session. Once the
    session has gone, the same id may be a retry, or may come from a client that numbers the
    requests of each conversation from 1.
    """
    asked = session.request.input
    if row.request_key != session.request_key:
        return False
    if row.session == session.journal.lease.uid:
        return True  # `replay` has already compared the input with the session's record.
    if row.request_input:
        if row.request_input != session.request_input:
            return False
        # In the middle of a new conversation, the same words can mean something else.
        if session.earlier or not (isinstance(asked, Chat) and session.had_begun):
            return True
    elif isinstance(asked, Confirm):  # The first release stored no hash of the input.
        return row.id == asked.confirmation_id
    elif (tool := engine.definition.tools.get(row.tool)) and tool.needs_confirmation:
        return False
    elif asked == Invoke(row.tool, row.frozen.get("arguments", {})):
        return True
    message = (
        "This request_id was used in an earlier conversation, so nothing was done now. "
        f"{notices.notice_of(row, is_earlier=True).text} Give a new request another id."
    )
    raise OncewardError(ErrorCode.INPUT_INVALID, message, effects=[row.id])


def _stored_result(request: RequestRow | None, rows: list[EffectRow]) -> Result | None:
    """Return a request's stored result, unless an outcome that it reported has since changed."""
    if not request or not request.result:
        return None
    result = Result.model_validate_json(request.result)
    states = {row.id: row.state for row in rows}
    is_true = all(states.get(effect.id, effect.state) == effect.state for effect in result.effects)
    return result if is_true else None


def _from_rows(rows: list[EffectRow], session: OpenSession, engine: Engine) -> Draft:
    """Build a result from the effects' rows, for when no stored result is still accurate."""
    row = next((row for row in rows if row.is_open), rows[-1])
    outcome, _ = presented(row, engine.ledger)
    draft = Draft(tool=row.tool or None, effects=list(map(effect_summary, rows)), replayed=True)
    if row.state == "started":  # Staff or the worker are sending it just now.
        draft.message = wording.state_text(row, wording.name_of(row))
    elif outcome.failure and outcome.state != "succeeded":
        draft.status, draft.error = Status.ERROR, error_of(outcome.failure)
    else:
        draft.message = _message(row, outcome)
        first = row.frozen.get("presentation", engine.definition.presentation)
        draft.data = None if (session.request.presentation or first) == "ai" else outcome.data
    is_here = row.session == session.journal.lease.uid
    unnamed = [each for each in rows if each is not row or not is_here or is_news(each)]
    told = [notices.notice_of(each, is_earlier=True) for each in unnamed]
    notices.add_notices(draft, told, after_reply=True)
    return draft


def _message(row: EffectRow, outcome: Outcome) -> str:
    if outcome.state == "awaiting_review":
        return AWAITING_REVIEW
    if outcome.note:
        return wording.state_text(row, wording.name_of(row))
    return f"{row.tool or 'The action'} has succeeded."
