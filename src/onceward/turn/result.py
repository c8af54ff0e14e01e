"""Building a turn's result from the session's state, or from the error that ended the turn."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from onceward._base.json_values import as_text, copied
from onceward._base.logs import log
from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.results import (
    Confirmation,
    Effect,
    Error,
    Meta,
    Notice,
    Output,
    Result,
    Selection,
    Status,
)
from onceward.session.model_wording import AWAITING_REVIEW
from onceward.session.questions import confirmation_of, selection_of
from onceward.session.state import Pause, Progress, State
from onceward.session.transcript import declined_text
from onceward.turn.request import CallOptions

_NOT_CAUSED_BY_AN_ACTION = ("MODEL_", "RATE_")
_ABOUT_THE_SET_UP = (
    ErrorCode.MODEL_NOT_CONFIGURED,
    ErrorCode.MODEL_UNAVAILABLE,
    ErrorCode.MODEL_REJECTED,
    ErrorCode.MODEL_AGENT_FAILED,
    ErrorCode.MODEL_OUTPUT_INVALID,
)
"""The errors whose messages are for developers, and can quote a provider."""
NO_REPLY = "The assistant could not write a reply."


@dataclass(kw_only=True)
class Draft:
    """A `Result` that is still being put together. The fields mean the same as there."""

    status: Status = Status.COMPLETED
    message: str | None = None
    data: Any = None
    outputs: Sequence[Output] = ()
    missing: Sequence[str] = ()
    selection: Selection | None = None
    confirmation: Confirmation | None = None
    error: Error | None = None
    tool: str | None = None
    effects: Sequence[Effect] = ()
    notices: Sequence[Notice] = ()
    replayed: bool = False
    meta: Meta | None = None
    """Only a replay has this already, because it reports the first call's figures."""

    def finish(self, session_id: str, request_id: str, meta: Meta | None = None) -> Result:
        ids = {"session_id": session_id, "request_id": request_id}
        return Result.model_validate(vars(self) | ids | {"meta": self.meta or meta or Meta()})

    @classmethod
    def replay_of(cls, result: Result) -> "Draft":
        ids = ("session_id", "request_id")
        return replace(cls(**{k: v for k, v in result if k not in ids}), replayed=True)


def failure_of(error: OncewardError, scope: TurnContext) -> Failure:
    """Return an error as the turn's caller may see it. Staff can read its `diagnosis` too."""
    message, details, diagnosis = error.message, error.details, error.diagnosis
    if scope.for_customer and error.code in _ABOUT_THE_SET_UP:
        message, diagnosis = NO_REPLY, " ".join(filter(None, (message, diagnosis)))
        details = {name: value for name, value in details.items() if name == "retryable"}
        log.warning("No reply could be written in %s. %s", scope.place, diagnosis)
    return Failure(error.code, scope.with_diagnosis(message, diagnosis), details, diagnosis)


def error_of(failure: Failure | OncewardError) -> Error:
    return Error(code=failure.code, message=failure.message, details=failure.details)


def error_draft(failure: Failure | OncewardError) -> Draft:
    return Draft(status=Status.ERROR, error=error_of(failure))


def rejected_call(options: CallOptions, error: OncewardError) -> Result:
    """Return the result of a call that never reached its session. Its ids may be invalid."""
    session_id, request_id = (
        value[:256].encode(errors="replace").decode() if isinstance(value, str) else ""
        for value in (options.get("session_id"), options.get("request_id") or str(uuid.uuid4()))
    )
    return error_draft(error).finish(session_id, request_id)


def is_named_by(failure: Failure, outcome: Outcome) -> bool:
    """Whether a turn that ends in this failure tells the user of this outcome."""
    is_success = outcome.state == "succeeded" and failure.code.startswith(_NOT_CAUSED_BY_AN_ACTION)
    return is_success or outcome.failure == failure


def with_successes(failure: Failure, started: list[EffectRow]) -> Failure:
    """Put the actions that succeeded in front of a later failure of the model or a rate limit.

    Otherwise the failure would read as the action's own, and invite the user to try again.
    """
    done = [f"{row.tool} has succeeded." for row in started if row.state == "succeeded"]
    if not done or not failure.code.startswith(_NOT_CAUSED_BY_AN_ACTION):
        return failure
    details = {name: value for name, value in failure.details.items() if name != "retryable"}
    message = " ".join([*dict.fromkeys(done), "Then:", failure.message])
    return replace(failure, message=message, details=details)


def draft_of(state: State, failure: Failure | None) -> Draft:
    """Return the result of a turn that has ended in this state."""
    turn = state.turn
    draft = Draft(message=_message(turn), tool=turn.results[-1].tool if turn.results else None)
    if state.is_handed_off and turn.unseen and not draft.message:
        said = turn.unseen[-1].outcome.data
        draft.message = said if isinstance(said, str) else "A person will answer you here."
    if failure:
        draft.status, draft.error = Status.ERROR, error_of(failure)
    elif state.pause:
        _add_question(draft, state.pause)
        draft.message = turn.reply or state.pause.question.message
    outputs = [(r.tool, r.outcome.data) for r in turn.results if r.outcome.state == "succeeded"]
    has_words = turn.reply or turn.has_asked or state.is_handed_off
    if outputs and not (turn.presentation == "ai" and has_words):
        draft.data = copied(outputs[-1][1])
        if len(outputs) > 1 or outputs[-1][0] != draft.tool:
            draft.outputs = [Output(tool=tool, data=copied(data)) for tool, data in outputs]
    if turn.typed_reply:
        shown = [] if turn.presentation == "ai" else outputs
        draft.outputs = [Output(tool=tool, data=copied(data)) for tool, data in shown]
        draft.data = orjson.loads(turn.typed_reply)
    return draft


def withhold_data(draft: Draft, turn: Progress, tools: Mapping[str, ToolSpec]) -> None:
    """Remove the tool data that stands in for a model's reply under the presentation `ai`.

    What a `return_direct` tool gives is meant for the user, and stays. The draft gets a message,
    because the history of a turn that has none shows the data.
    """
    given = [tools.get(each.tool) for each in turn.results if each.outcome.state == "succeeded"]
    is_direct = [bool(tool and tool.return_direct) for tool in given]
    if turn.presentation != "ai" or turn.typed_reply or all(is_direct):
        return
    draft.data, draft.outputs = draft.data if is_direct[-1] else None, ()
    words = draft.error.message if draft.error else as_text(draft.data)
    draft.message = draft.message or words or NO_REPLY


def _add_question(draft: Draft, pause: Pause) -> None:
    question, draft.tool = pause.question, pause.call.tool
    if question.kind == "input":
        draft.status, draft.missing = Status.NEEDS_INPUT, question.missing
    elif question.kind == "confirmation":
        draft.status = Status.NEEDS_CONFIRMATION
        draft.confirmation = confirmation_of(question, pause.call.arguments)
    else:
        draft.status, draft.selection = Status.NEEDS_SELECTION, selection_of(question)


def _message(turn: Progress) -> str | None:
    """Return the agent's reply, or else our own sentence if there is no data to show."""
    if turn.reply or not turn.unseen:
        return turn.reply
    last = turn.unseen[-1]
    if last.outcome.state == "awaiting_review":
        return AWAITING_REVIEW
    if last.outcome.state == "declined":
        return declined_text(last.tool)
    failure = last.outcome.failure
    return failure.message if failure and last.outcome.state == "succeeded" else None
