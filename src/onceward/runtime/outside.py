"""Reaching a session's memory and guardrails while no turn is running."""

from onceward._base.json_values import Json
from onceward.context import CallContext, TurnContext
from onceward.errors import input_error
from onceward.turn.engine import Engine
from onceward.turn.start import ids_in_context


async def memory_record(
    engine: Engine, store: str, session_id: str | None, user_id: str | None
) -> Json | None:
    """The record that a user would reach, or a session with its own user and context."""
    scope = _scope(engine, session_id or "", user_id)
    scope.session_uid = scope.session_id  # one that has not begun has no uid, and no records
    if session_id and (found := await engine.look(session_id, user_id)):
        scope.context |= found.state.context
        scope.session_uid, scope.user_id = found.uid, scope.context["userId"]
    try:
        return await engine.services.memory.get(store, CallContext(scope, scope.context))
    except ValueError as error:
        raise input_error(str(error)) from None


async def screened(engine: Engine, session_id: str, user_id: str | None, text: str) -> str:
    """A user's words as they may be stored."""
    return await engine.gate.screen(text, _scope(engine, session_id, user_id))


def _scope(engine: Engine, session_id: str, user_id: str | None) -> TurnContext:
    return TurnContext(
        services=engine.services,
        session_id=session_id,
        request_id="",
        user_id=user_id,
        context=ids_in_context(engine.definition, session_id, user_id),
    )
