"""Turning a request into the first events of its turn, or refusing it with nothing changed."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from onceward._base.json_values import Json, merged
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import Definition, Presentation
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.session import events as e
from onceward.session.state import Pause, State
from onceward.turn.request import CancelSelection, Confirm, Invoke, Request, Select
from onceward.turn.typed_choices import typed_ids
from onceward.validate import check_document


def call_id() -> str:
    """Return a new random id for a tool call."""
    return f"call_{secrets.token_hex(8)}"


def continued(call: e.Call, state: State) -> e.Call:
    """Merge in the arguments of the paused call, if that call waits for input to the same tool."""
    pause = state.pause
    if pause and pause.question.kind == "input" and pause.call.tool == call.tool:
        agent = pause.call.agent if call.origin == "host" else call.agent
        return replace(call, arguments=merged(pause.call.arguments, call.arguments), agent=agent)
    return call


def lapsed(state: State, now: int) -> bool:
    """Return whether the session's pending question has expired."""
    expires_at = state.pause and state.pause.question.expires_at
    return bool(expires_at and expires_at <= now)


def ids_in_context(definition: Definition, session_id: str, user_id: str | None) -> Json:
    """Return the ids that the runtime adds to every context. A caller cannot override them."""
    return {"userId": user_id, "sessionId": session_id, "appId": definition.app_id}


def context_of(request: Request, state: State, definition: Definition) -> Json:
    """Return the turn's context: the request's, or else the session's, with the ids added."""
    ids = ids_in_context(definition, request.session_id, request.user_id)
    return (state.context if request.context is None else request.context) | ids


def check_bindings(given: Json, definition: Definition) -> None:
    """Raise INPUT_INVALID unless the app has each of these bindings, and each has a value."""
    known = definition.binding_names
    for name, value in given.items():
        if name not in known:
            raise input_error(unknown_name("binding", name, known))
        if value in (None, ""):
            raise input_error(f"The binding {name} has no value.")


def host_bindings(request: Request, state: State, definition: Definition) -> list[e.Event]:
    """Return the event that stores a request's new bindings. Raise if one is in conflict."""
    check_bindings(request.bindings, definition)
    for name, value in request.bindings.items():
        if state.bindings.get(name, value) != value:
            message = f"This conversation is bound to another {name}."
            raise OncewardError(ErrorCode.AUTH_REJECTED, message)
    new = {name: value for name, value in request.bindings.items() if name not in state.bindings}
    return [e.Bound(new)] if new else []


def kept_metadata(request: Request, state: State) -> list[e.MetadataKept]:
    """Return the event that stores a request's `session_metadata`, if that changes anything."""
    if (whole := state.metadata | request.session_metadata) == state.metadata:
        return []
    return [e.MetadataKept(check_document("The session's metadata", whole, ()))]


def first_events(
    request: Request, said: e.UserSaid | None, state: State, definition: Definition, now: int
) -> list[e.Event]:
    """Return the events that open the turn. `said` is a chat message that has been admitted.

    A message that only names options answers a pending selection. No message ever approves an
    action: only `Confirm` does.

    Raises:
        OncewardError: If the request answers a question that is no longer pending, or makes an
            invalid choice.
    """
    asked, pause = request.input, state.pause
    context = context_of(request, state, definition)
    has_new_context = context != state.context
    change = _invalidating_change(pause, definition, has_new_context) if pause else None

    def started(presentation: Presentation) -> e.Event:
        return e.TurnStarted(request.id, now, request.presentation or presentation)

    if said and pause and not change and (ids := typed_ids(said, pause.question)):
        asked = Select(pause.question.id, ids)
    if isinstance(asked, Select):
        pause = _pending(pause, "selection", asked.selection_id, change)
        return [started(pause.presentation), *_chosen(pause.question, asked.choice)]
    if isinstance(asked, Confirm):
        # Declining runs nothing, so it is accepted even if the tool or the context has changed.
        pause = _pending(pause, "confirmation", asked.confirmation_id, asked.approve and change)
        answer = "approved" if asked.approve else "declined"
        return [started(pause.presentation), e.Answered(pause.question.id, answer)]
    if isinstance(asked, CancelSelection):
        _pending(pause, "selection", asked.selection_id, change=None)

    events: list[e.Event] = [e.Dropped("expired")] if change else []
    if has_new_context:
        events.append(e.ContextReplaced(context))
    if said:
        return [*events, started(definition.presentation), said]
    if isinstance(asked, Invoke):
        call = e.Call(call_id(), asked.tool, dict(asked.arguments), "host")
        return [*events, started("raw"), e.CallAdded(continued(call, state))]
    return [started("raw"), e.Dropped("cancelled"), *events]


def _invalidating_change(pause: Pause, definition: Definition, has_new_context: bool) -> str | None:
    """Describe any change since the user was asked that would make their answer invalid."""
    tool = definition.tools.get(pause.call.tool)
    if tool and pause.question.kind == "input":
        return None if pause.call.agent in definition.agents else "its agent is gone"
    if not tool or not tool.matches(pause.question.fingerprint):
        return f"the definition of {pause.call.tool} has changed"
    return "the context has changed" if has_new_context else None


def _pending(pause: Pause | None, kind: str, question_id: str, change: str | bool | None) -> Pause:
    """Return the pause that an answer is for, or raise if that question is no longer valid."""
    if not pause or (pause.question.kind, pause.question.id) != (kind, question_id):
        change = "it has expired, been answered or been replaced"
    elif not change:
        return pause
    code = ErrorCode.INPUT_SELECTION_STALE if kind == "selection" else ErrorCode.CONFIRMATION_STALE
    raise OncewardError(code, f"That {kind} no longer stands: {change}.")


def _chosen(question: e.Question, answer: str | Sequence[str]) -> list[e.Event]:
    """Return the events that record the user's choice, or raise INPUT_SELECTION_INVALID."""
    ids = {answer} if isinstance(answer, str) else set(answer)
    choices = [choice for choice in question.choices if choice.id in ids]
    if unknown := sorted(ids - {choice.id for choice in choices}):
        message = f"{unknown[0]!r} is not the id of one of the options."
        raise OncewardError(ErrorCode.INPUT_SELECTION_INVALID, message)
    if not choices or (len(choices) > 1 and not question.many):
        message = f"Choose {'at least' if question.many else 'exactly'} one of the options."
        raise OncewardError(ErrorCode.INPUT_SELECTION_INVALID, message)
    keys = [choice.key for choice in choices] if question.many else choices[0].key
    note = e.Noted(question.note, keys, question.basis, question.expires_at or 0)
    return [note, e.Answered(question.id, ", ".join(choice.label for choice in choices))]
