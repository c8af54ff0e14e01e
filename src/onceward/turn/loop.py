"""The one loop. In a leased session it decides, performs and appends until the turn ends."""

from dataclasses import replace

from onceward.context import TurnContext
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger.outcome import Outcome
from onceward.results import Result
from onceward.session import events
from onceward.store.attachments import original_id
from onceward.turn import model_events, recovery
from onceward.turn.cancellation import CancelScope
from onceward.turn.decide import AskModel, AskUser, Finish, RunTools, decide, finish_without_reply
from onceward.turn.engine import Engine
from onceward.turn.open_session import OpenSession
from onceward.turn.replay import replay
from onceward.turn.reporter import OutcomeReporter
from onceward.turn.request import Cancel, Chat, Confirm, Invoke
from onceward.turn.result import (
    Draft,
    draft_of,
    error_draft,
    error_of,
    failure_of,
    with_successes,
    withhold_data,
)
from onceward.turn.start import context_of, first_events, host_bindings, kept_metadata
from onceward.turn.tool_runner import ToolRunner


class TurnLoop:
    def __init__(
        self, engine: Engine, session: OpenSession, scope: TurnContext, cancel_scope: CancelScope
    ) -> None:
        scope.token, scope.session_uid = session.token, session.journal.lease.uid
        self._engine = engine
        self._session = session
        self._journal = session.journal
        self._scope = scope
        self._cancel_scope = cancel_scope
        self._runner = ToolRunner(engine, session, scope, cancel_scope)
        self.state = session.journal.state
        self.reporter = OutcomeReporter(engine, session, scope, self._runner)

    async def run(self) -> Result:
        """Recover from earlier turns, answer the request, and commit with the lease's release."""
        engine, session, scope = self._engine, self._session, self._scope
        agent_text = None
        try:
            await recovery.resend_unknown(engine, session, self._runner.effects, scope)
            recovery.catch_up(engine, session)
            if self._journal.has_news:
                await self._journal.commit()  # recovery stands even if the request is refused
            if not (draft := replay(session, engine)):
                draft, agent_text = await self._answer()
        except OncewardError as error:
            if is_store_failure(error):
                raise
            self._journal.discard()
            draft = error_draft(failure_of(error, scope))
        scope.remarks.files = [f | {"id": original_id(f["id"])} for f in self.state.files.values()]
        result = self.reporter.result(draft, is_reply=True, by_agent=bool(agent_text))
        await self._commit(result)
        if agent_text and scope.streamed and result.message != agent_text:  # they must match
            scope.emit("text", text=(result.message or "").removeprefix(agent_text))
        return result

    async def _answer(self) -> tuple[Draft, str | None]:
        """Take a new request through the loop. Also return the message if an agent wrote it."""
        journal, state, asked = self._journal, self.state, self._session.request.input
        seq_before = journal.folded.seq
        journal.append(*(first := await self._admit()))
        is_decline = isinstance(asked, Confirm) and not asked.approve
        if is_decline:
            self._runner.conclude(state.queue[0], Outcome("declined"))
        try:
            failure = (await self._take_steps()).failure
        except OncewardError as error:
            is_answer = isinstance(first[-1], events.Answered) and not is_decline
            if is_store_failure(error) or (is_answer and journal.folded.seq == seq_before):
                raise  # nothing has come of the user's answer, so the question still stands
            is_refused = error.code in (ErrorCode.MODEL_REJECTED, ErrorCode.RATE_BUDGET_EXCEEDED)
            if is_refused and state.turn.owes_reply:
                journal.append(events.MessageWithdrawn())
            failure = failure_of(error, self._scope)
        if state.queue:
            journal.append(events.Dropped("interrupted"))
        self.reporter.note_reply(failure)
        failure = failure and with_successes(failure, self._runner.effects.started)
        draft, agent_text = draft_of(state, failure), None if failure else state.turn.reply
        is_asking = state.pause and not failure and (state.turn.steps or is_decline)
        unsent = self.reporter.unsent_actions() if agent_text or is_asking else ""
        if unsent:
            parts = (agent_text, unsent) if agent_text else (unsent, draft.message)
            draft.message = "\n\n".join(filter(None, parts))
        self._scope.remarks.typed = bool(state.turn.typed_reply)
        if self._scope.for_customer:
            withhold_data(draft, state.turn, self._engine.definition.tools)
        if isinstance(asked, Cancel):
            draft.message = self._what_cancel_did()
        journal.append(events.TurnEnded(draft.status, draft.message, failure, unsent))
        if isinstance(asked, Cancel) and not seq_before:
            journal.discard()  # cancelling must not create a session
        return draft, agent_text

    def _what_cancel_did(self) -> str:
        if any(row.is_open or row.untold for row in self._session.effects.values()):
            return "No question is waiting. This does not stop an action that you have approved."
        return "Cancelled. Nothing is pending."

    async def _admit(self) -> list[events.Event]:
        """Apply rate limits and guardrails to the request, and return the turn's first events."""
        engine, request, scope = self._engine, self._session.request, self._scope
        scope.context = context_of(request, self.state, engine.definition)
        asked = request.input
        bound = host_bindings(request, self.state, engine.definition) if request.bindings else []
        kept = kept_metadata(request, self.state)
        scope.metadata = (kept[0].metadata if kept else self.state.metadata) | request.metadata
        switched = []
        if request.files:
            switched = await engine.admission.files(request.files, self.state, scope)
        said = await engine.admission.message(asked, scope) if isinstance(asked, Chat) else None
        if isinstance(asked, Invoke):
            admitted = await engine.admission.invocation(asked, self.state, scope)
            request = replace(request, input=admitted)
        first = first_events(request, said, self.state, engine.definition, engine.now())
        return [*bound, *kept, *switched, *first]

    async def _take_steps(self) -> Finish:
        engine = self._engine
        while True:
            decision = decide(self.state, engine.definition, engine.guards)
            if engine.services.debug:
                self._scope.remarks.trace.append(str(decision))
            match decision:
                case AskModel():
                    try:
                        await self._ask_agent()
                    except OncewardError as error:
                        return self._finish_without_model(error)
                case RunTools(steps):
                    await self._runner.run_tools(steps)
                case AskUser(about):
                    await self._runner.ask_user(about)
                case Finish():
                    return decision

    async def _ask_agent(self) -> None:
        journal, state, scope = self._journal, self.state, self._scope
        if began := model_events.task_event(state, scope):
            journal.append(began)
        async with self._cancel_scope.cancellable():
            reply = await self._engine.agent_step(state, scope, journal.append)
        journal.append(model_events.reply_event(reply, state, self._engine))

    def _finish_without_model(self, error: OncewardError) -> Finish:
        """Give the user the tools' results although the model has failed, or raise its error."""
        unseen = self.state.turn.unseen
        is_typed = self._engine.definition.agent.output  # a tool's data is not of that type
        nothing_ran = all(result.outcome.state == "invalid" for result in unseen)
        if self._cancel_scope.is_cancelled or is_typed or nothing_ran:
            raise error
        self._scope.remarks.model_error = error_of(failure_of(error, self._scope))
        return finish_without_reply(unseen)

    async def _commit(self, result: Result) -> None:
        """Commit the turn, with its result for any repeat and a record of what the user is told."""
        if self._is_worth_storing(result):
            stored = result.model_dump_json()
            self._journal.defer(lambda sql: self._session.note_request(sql, stored))
        if not self._cancel_scope.is_cancelled:
            self.reporter.mark_told(result)
        await self._journal.release()
        if self._cancel_scope.is_cancelled:
            await self.reporter.mark_untold()

    def _is_worth_storing(self, result: Result) -> bool:
        if result.replayed or not self._session.request.is_repeatable or not self._journal.has_news:
            return False
        if result.error:  # a repeat should try again, unless this call started effects
            return bool(self._runner.effects.started) and not self._cancel_scope.is_cancelled
        return True


def is_store_failure(error: OncewardError) -> bool:
    """Whether the turn can no longer write to its session."""
    return error.code is ErrorCode.SESSION_LEASE_LOST or error.code.startswith("SESSION_STORE_")
