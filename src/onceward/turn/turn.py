"""One call of a conversation, run as a task of its own so that it can outlive its caller."""

import asyncio
from functools import partial

from onceward._base.json_values import Json
from onceward._base.logs import log
from onceward.context import TurnContext
from onceward.definition.specs import LEAD
from onceward.errors import ErrorCode, OncewardError
from onceward.results import Result
from onceward.turn.cancellation import CancelScope, timed_out
from onceward.turn.engine import Engine
from onceward.turn.loop import TurnLoop, is_store_failure
from onceward.turn.open_session import open_session
from onceward.turn.request import Request
from onceward.turn.result import error_draft, failure_of

TIME_TO_WIND_UP = 0.25
"""Seconds that a caller whose timeout has passed still waits for the turn's own result."""


class Turn:
    """Leases the session, runs the loop in it, and always ends with a `Result`."""

    def __init__(self, engine: Engine, request: Request, scope: TurnContext) -> None:
        self._engine = engine
        self._request = request
        self._scope = scope
        self._cancel_scope = CancelScope()
        self._loop: TurnLoop | None = None
        """None while the turn waits for the session's lease."""
        self.task = asyncio.create_task(self._run())

    async def result(self) -> Result:
        """Wait for the result. If the caller stops waiting, the turn takes no further steps."""
        try:
            await asyncio.wait([self.task], timeout=self._request.timeout)
        except asyncio.CancelledError:
            self.abandon()
            raise
        if not self.task.done():
            self.abandon()
            await asyncio.wait([self.task], timeout=TIME_TO_WIND_UP)
        return self.task.result() if self.task.done() else self._error_result(timed_out())

    def messages(self) -> list[Json]:
        """Return the lead agent's history, or nothing if no model may read it at this moment."""
        if not self._loop or self._loop.state.is_handed_off:
            return []
        return self._loop.state.history_of(LEAD).messages

    def abandon(self) -> None:
        """Record that nobody will see the result, so that its outcomes are reported again."""
        self._cancel_scope.cancel()
        if self._loop:
            self._loop.reporter.report_again()

    async def _run(self) -> Result:
        engine, request, scope = self._engine, self._request, self._scope
        try:
            async with engine.sessions.lease_with(
                request.session_id,
                request.user_id,
                partial(open_session, engine, request),
                self._cancel_scope.cancellable,
            ) as session:
                self._loop = TurnLoop(engine, session, scope, self._cancel_scope)
                result = await self._loop.run()
        except OncewardError as error:
            if is_store_failure(error) and error.diagnosis:
                log.error("%s %s", error.message, error.diagnosis)
            result = self._error_result(error)
        except Exception as error:
            crash = OncewardError(ErrorCode.SESSION_TURN_FAILED, "An unexpected error occurred.")
            crash.diagnosis = scope.diagnose(error, "A turn")
            result = self._error_result(crash)
        if engine.definition.agent.worker_text == "draft" and result.status != "completed":
            scope.retract()  # the orchestrator has not accepted these words
        scope.emit("result", result=result)
        return result

    def _error_result(self, error: OncewardError) -> Result:
        scope = self._scope
        draft = error_draft(failure_of(error, scope))
        if self._loop:
            return self._loop.reporter.result(draft)
        return draft.finish(scope.session_id, scope.request_id, scope.meta())
