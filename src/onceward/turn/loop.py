"""The one loop. A turn runs as a task of its own, so that it can outlive its caller."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from onceward._base.json_values import Json
from onceward._base.logs import log
from onceward.context import TurnContext
from onceward.definition.specs import LEAD
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects
from onceward.ledger.outcome import Failure, Outcome
from onceward.results import Effect, Meta, Notice, Result
from onceward.session import events
from onceward.turn import model_events, recovery
from onceward.turn import result as report
from onceward.turn.cancellation import CancelScope, timed_out
from onceward.turn.decide import AskModel, AskUser, Finish, RunTools, decide, unspoken
from onceward.turn.engine import Engine, OpenSession
from onceward.turn.notices import notice_of, with_notices
from onceward.turn.replay import replay
from onceward.turn.request import Cancel, Chat, Confirm, Invoke, Request
from onceward.turn.start import context_of, opening
from onceward.turn.tool_runner import ToolRunner

TIME_TO_WIND_UP = 0.25
"""Seconds that a caller whose timeout has passed waits for the turn's own account."""


class _Ending(NamedTuple):
    fields: Json
    """Of the result."""
    given: Collection[str] = ()
    """The ids of the effects whose outcome those fields already give."""
    reply: str | None = None
    """The message, if an agent wrote it."""


class Turn:
    _session: OpenSession
    _performer: ToolRunner

    def __init__(self, engine: Engine, request: Request, scope: TurnContext) -> None:
        self._engine = engine
        self._request = request
        self._scope = scope
        self._attention = CancelScope()
        self._began = time.perf_counter()
        self._told: list[tuple[str, str]] = []
        self.task = asyncio.create_task(self._run())

    async def result(self) -> Result:
        """Wait for the result. A caller who stops waiting stops further steps, but no effect."""
        try:
            await asyncio.wait([self.task], timeout=self._request.timeout)
        except asyncio.CancelledError:
            self.abandon()
            raise
        if not self.task.done():
            self.abandon()
            await asyncio.wait([self.task], timeout=TIME_TO_WIND_UP)
        return self.task.result() if self.task.done() else self._result(report.refused(timed_out()))

    def said(self) -> list[Json]:
        """The conversation so far, as its lead has it, unless no model is to hear it now."""
        state = self._session.journal.state if hasattr(self, "_session") else None
        return state.history_of(LEAD).messages if state and not state.is_handed_off else []

    def abandon(self) -> None:
        """Nobody will see the result, so what it reports must be reported again."""
        self._attention.leave()
        if self._told and self._session.journal.is_released:
            self._engine.spawn(self._untell())

    async def _run(self) -> Result:
        try:
            async with self._engine.open(self._request, self._attention.waiting) as session:
                result = await self._take(session)
        except OncewardError as error:
            if _is_store_failure(error) and error.diagnosis:
                log.error("%s %s", error.message, error.diagnosis)
            result = self._result(report.refused(self._failure(error)))
        except Exception as error:
            crash = OncewardError(ErrorCode.SESSION_TURN_FAILED, "An unexpected error occurred.")
            crash.diagnosis = self._scope.diagnose(error, "A turn")
            result = self._result(report.refused(self._failure(crash)))
        self._scope.emit("result", result=result)
        return result

    async def _take(self, session: OpenSession) -> Result:
        engine, request, scope, journal = self._engine, self._request, self._scope, session.journal
        self._session = session
        self._performer = ToolRunner(engine, session, scope, self._attention)
        scope.token, scope.session_uid = session.token, journal.lease.uid
        try:
            await recovery.resend_unknown(engine, session, self._performer.sender, request, scope)
            recovery.catch_up(engine, session)
            if journal.has_news:
                await journal.commit()  # this holds even if the request is then refused
            ending = _Ending(again) if (again := replay(session, engine)) else await self._talk()
        except OncewardError as error:
            if _is_store_failure(error):
                raise
            journal.discard()
            ending = _Ending(report.refused(self._failure(error)))
        result = self._result(*ending)
        await self._close(result)
        if ending.reply and scope.streamed and result.notices:  # so that the text is the message
            scope.emit("text", text=(result.message or "").removeprefix(ending.reply))
        return result

    def _failure(self, error: OncewardError) -> Failure:
        message = self._scope.with_diagnosis(error.message, error.diagnosis)
        return Failure(error.code, message, error.details, error.diagnosis)

    async def _talk(self) -> _Ending:
        engine, asked, journal = self._engine, self._request.input, self._session.journal
        state, before = journal.state, journal.folded.seq
        request, scope = self._request, self._scope
        scope.context = context_of(request, state, engine.definition)
        said = await engine.gate.message(asked, scope) if isinstance(asked, Chat) else None
        if isinstance(asked, Invoke):
            request = replace(request, input=await engine.gate.invocation(asked, state, scope))
        first = opening(request, said, state, engine.definition, engine.now())
        journal.append(*first)
        is_decline = isinstance(asked, Confirm) and not asked.approve
        if is_decline:
            self._performer.conclude(state.queue[0], Outcome("declined"))
        try:
            failure = (await self._loop()).failure
        except OncewardError as error:
            is_answer = isinstance(first[-1], events.Answered) and not is_decline
            if _is_store_failure(error) or (is_answer and journal.folded.seq == before):
                raise  # nothing has come of the answer, so its question still stands
            is_refused = error.code in (ErrorCode.MODEL_REJECTED, ErrorCode.RATE_BUDGET_EXCEEDED)
            if is_refused and state.turn.owes_reply:
                journal.append(events.MessageWithdrawn())
            failure = self._failure(error)
        if state.queue:
            journal.append(events.Dropped("interrupted"))
        given = self._outcomes_given(failure)
        failure = failure and report.despite(self._performer.sender.started, failure)
        fields = report.ended(state, failure)
        scope.remarks["typed"] = bool(state.turn.typed_reply)
        if isinstance(asked, Cancel):
            fields["message"] = "Cancelled. Nothing is pending."
        ending = _Ending(fields, given, None if failure else state.turn.reply)
        journal.append(events.TurnEnded(fields["status"], fields["message"], failure))
        if isinstance(asked, Cancel) and not before:
            journal.discard()  # there was no session, and this does not make one
        return ending

    def _outcomes_given(self, failure: Failure | None) -> set[str]:
        """The effects of this turn whose outcome is what the reply is about."""
        state, made = self._session.journal.state, self._performer.effect_of
        turn = state.turn
        if failure:
            given = [r for r in turn.results if report.is_named_by(failure, r.outcome)]
        elif turn.reply:
            given = turn.results[: turn.seen]
        elif state.pause:
            return self._performer.named_in_prompt
        else:
            given = [last for last in turn.results[-1:] if not _is_silent(last.outcome)]
        return {made[result.call_id] for result in given if result.call_id in made}

    async def _loop(self) -> Finish:
        engine, performer, state = self._engine, self._performer, self._session.journal.state
        while True:
            decision = decide(state, engine.definition, engine.guards)
            if engine.services.debug:
                self._scope.remarks.setdefault("trace", []).append(str(decision))
            match decision:
                case AskModel():
                    try:
                        await self._listen()
                    except OncewardError as error:
                        return self._without_words(error)
                case RunTools(steps):
                    await performer.run_tools(steps)
                case AskUser(about):
                    await performer.ask_user(about)
                case Finish():
                    return decision

    async def _listen(self) -> None:
        journal = self._session.journal
        if began := model_events.briefing(journal.state, self._scope):
            journal.append(began)
        async with self._attention.waiting():
            message = await self._engine.speaker(journal.state, self._scope, journal.append)
        journal.append(model_events.heard(message, journal.state, self._engine))

    def _without_words(self, error: OncewardError) -> Finish:
        """The model has failed. What the tools did still reaches the user."""
        unseen = self._session.journal.state.turn.unseen
        is_typed = self._engine.definition.agent.output  # a tool's data must not pass for that
        if self._attention.is_gone or is_typed or all(r.outcome.state == "invalid" for r in unseen):
            raise error
        self._scope.remarks["model_error"] = report.error_of(self._failure(error))
        return unspoken(unseen)

    async def _close(self, result: Result) -> None:
        """Commit the turn, with its result for any repeat and a note of what it tells the user."""
        journal, now = self._session.journal, self._engine.now()
        if self._is_worth_storing(result):
            stored = result.model_dump_json()
            journal.defer(lambda sql: self._session.note_request(sql, stored))
        if not self._attention.is_gone:
            # A warning about another turn's effect is not that effect's outcome.
            aside = {effect.id for effect in self._performer.mentioned}
            aside -= {*self._performer.sender.sent, *(each.effect_id for each in result.notices)}
            told = (e for e in result.effects if e.id not in aside and e.state != "started")
            self._told = [(effect.id, effect.state.value) for effect in told]
            journal.defer(lambda sql: effects.mark_told(sql, self._told, now))
        await journal.release()
        if self._attention.is_gone and self._told:
            await self._untell()

    def _is_worth_storing(self, result: Result) -> bool:
        if result.replayed or not self._request.is_repeatable or not self._session.journal.has_news:
            return False
        if result.error:  # a repeat should try again, or else learn what became of the effects
            return bool(self._performer.sender.started) and not self._attention.is_gone
        return True

    async def _untell(self) -> None:
        ids, self._told = [effect_id for effect_id, _ in self._told], []
        with suppress(OncewardError):
            await self._engine.database.write(lambda sql: effects.mark_untold(sql, ids))

    def _result(
        self, fields: Json, given: Collection[str] = (), reply: str | None = None
    ) -> Result:
        scope = self._scope
        fields = with_notices(fields, self._notices(given), after_reply=bool(reply))
        if hasattr(self, "_session") and self._session.journal.state.is_handed_off:
            scope.remarks["handed_off"] = True
        took = round((time.perf_counter() - self._began) * 1000, 1)
        meta = Meta.model_validate({**scope.counts, **scope.remarks, "duration_ms": took})
        listed = {effect.id: effect for effect in (*fields.get("effects", ()), *self._effects())}
        ours = {"request_id": scope.request_id, "session_id": scope.session_id, "meta": meta}
        return Result.model_validate(ours | fields | {"effects": list(listed.values())})

    def _notices(self, given: Collection[str]) -> list[Notice]:
        """Earlier outcomes that the user has not had, and this turn's that are not `given`."""
        if not hasattr(self, "_performer"):
            return []
        known, sent = self._session.effects, self._performer.sender.sent
        earlier = {row.id: sent.get(row.id, row) for row in known.values() if recovery.is_news(row)}
        own = (r for r in sent.values() if r.exclusion and r.id not in (*earlier, *given))
        return [
            *(notice_of(row, is_earlier=True) for row in earlier.values()),
            *(notice_of(row, is_earlier=False) for row in own),
        ]

    def _effects(self) -> list[Effect]:
        if not hasattr(self, "_performer"):
            return []
        session, performer = self._session, self._performer
        news = filter(recovery.is_news, session.effects.values())
        sent = performer.sender.sent.values()
        stored = [*map(report.summary, (*news, *sent))]
        return [*stored, *session.journal.closed_proposals, *performer.mentioned]


def _is_silent(outcome: Outcome) -> bool:
    """Whether a success has no data that a client could show in place of words."""
    return outcome.state == "succeeded" and not outcome.failure and outcome.data in (None, "")


def _is_store_failure(error: OncewardError) -> bool:
    return error.code is ErrorCode.SESSION_LEASE_LOST or error.code.startswith("SESSION_STORE_")
