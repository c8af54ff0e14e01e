"""Running tools and asking the user, as events in the journal."""

import asyncio
import secrets
from dataclasses import replace

from agent_runtime import results
from agent_runtime.context import Scope, ToolScope
from agent_runtime.errors import ErrorCode
from agent_runtime.store import effects
from agent_runtime.store.database import Sql
from agent_runtime.store.effects import EffectRow
from agent_runtime.turn import attempt, report
from agent_runtime.turn import events as e
from agent_runtime.turn.attention import Attention
from agent_runtime.turn.decide import Approved, Step
from agent_runtime.turn.engine import Engine, OpenSession
from agent_runtime.turn.opening import call_id
from agent_runtime.turn.ports import Action, Lookup
from agent_runtime.turn.sender import Excluded, Sender
from agent_runtime.turn.sending import outcome_of
from agent_runtime.values import copied


class Performer:
    def __init__(
        self, engine: Engine, session: OpenSession, scope: Scope, attention: Attention
    ) -> None:
        self._engine = engine
        self._session = session
        self._journal = session.journal
        self._state = session.journal.state
        self._scope = scope
        self._attention = attention
        self.sender = Sender(engine, session, scope)
        self.mentioned: list[results.Effect] = []
        """Effects that the result must list, besides those that were sent."""

    def ask_user(self, about: e.Question | Action) -> None:
        if isinstance(about, Action):
            self._propose(about)
        elif about.kind == "selection":
            self._journal.append(e.Asked(replace(about, id=f"sel_{secrets.token_hex(12)}")))
        else:
            self._journal.append(e.Asked(about))

    def _propose(self, action: Action) -> None:
        tool, state, now = action.tool, self._state, self._engine.now()
        asked = state.pause.question if state.pause and state.proposal else None
        if asked and (asked.basis, asked.preview) == (action.identity, action.preview):
            self._journal.append(e.Asked(asked))  # the prompt on screen stays good
            return
        expires_at = min(filter(None, (now + tool.confirmation.ttl_ms, action.valid_until)))
        row = self.sender.freeze(action, expires_at)
        still_open = self.sender.open_effects(tool.name)
        if any(other.exclusion == row.exclusion for other in still_open):
            self._block(state.queue[0], row, still_open)
            return
        message = f"Do you approve {tool.title or tool.name}?"
        sent = self.sender.sent.values()
        if any((each.exclusion, each.state) == (row.exclusion, "succeeded") for each in sent):
            message = f"That has succeeded. {message[:-1]} a second time?"  # small models loop
        if action.is_reviewed:
            message += " Staff will then review it."
        if still_open:
            ids = ", ".join(other.id for other in still_open)
            is_held = all(other.state == "awaiting_review" for other in still_open)
            news = "is waiting for staff" if is_held else "may also have taken effect"
            message += f" An earlier {tool.name} ({ids}) {news}."
        question = e.Question(
            kind="confirmation",
            message=message,
            id=row.id,
            expires_at=expires_at,
            fingerprint=tool.fingerprint,
            basis=action.identity,
            preview=action.preview,
        )
        self._journal.append(e.Asked(question))
        self._journal.defer(lambda sql: effects.propose(sql, row, now))
        self.mentioned += map(report.summary, [*still_open, row])

    async def run_tools(self, steps: list[tuple[e.Call, Step]]) -> None:
        call, step = steps[0]
        if isinstance(step, e.Outcome):
            self.conclude(call, step)
        elif isinstance(step, Lookup):
            await self._look_up(call, step)
        elif isinstance(step, Approved):
            await self._run_effect(call, self._session.effects[step.effect_id])
        elif not step.tool.is_read_only:
            await self._run_effect(call, self.sender.freeze(step))
        else:
            await self._read_all([(c, action) for c, action in steps if isinstance(action, Action)])

    def conclude(self, call: e.Call, outcome: e.Outcome) -> e.Outcome:
        """End a call, and return its outcome as the user may see it."""
        self._journal.append(
            *self._engine.guards.conclude(call, outcome, self._state, self._engine.now())
        )
        return self._state.turn.results[-1].outcome

    async def _read_all(self, reads: list[tuple[e.Call, Action]]) -> None:
        for _, action in reads:
            await self._engine.gate.tool(action.tool, self._scope)
        async with self._attention.waiting():
            outcomes = await asyncio.gather(*(self._read(call, action) for call, action in reads))
        for (call, _), outcome in zip(reads, outcomes, strict=True):
            self._finished(call, self.conclude(call, outcome))

    async def _look_up(self, call: e.Call, lookup: Lookup) -> None:
        if lookup.is_hook:
            async with self._attention.waiting():
                outcome = await self._attempt(call, lookup.action)
        else:
            outcome = await self._dependency(call, lookup.action)
        if outcome.failure:
            self.conclude(call, outcome)
            return
        expires_at = max(self._engine.now(), self._state.turn.started_at) + lookup.ttl_ms
        self._journal.append(e.Noted(lookup.note, outcome.data, lookup.action.identity, expires_at))

    async def _dependency(self, call: e.Call, action: Action) -> e.Outcome:
        tool = action.tool
        await self._engine.gate.tool(tool, self._scope)
        inner = e.Call(call_id(), tool.name, {}, "runtime", agent=call.agent)
        async with self._attention.waiting():
            outcome = await self._read(inner, action)
        shown, _ = self._engine.guards.present(tool.name, outcome)
        self._finished(inner, replace(shown, data=None))
        if shown.failure:
            message = f"{call.tool} needs {tool.name}, which failed: {shown.failure.message}"
            details = {"tool": tool.name, "cause": shown.failure.code, **shown.failure.details}
            failure = e.Failure(ErrorCode.DEPENDENCY_FAILED, message, details)
            return e.Outcome("failed", failure=failure)
        return outcome

    async def _read(self, call: e.Call, action: Action) -> e.Outcome:
        self._started(call)
        return await self._attempt(call, action)

    async def _attempt(self, call: e.Call, action: Action) -> e.Outcome:
        scope = ToolScope(
            self._scope,
            copied(self._state.context),
            copied(action.values),
            tool=call.tool,
            agent=call.agent,
            prepared=copied(action.prepared),
        )
        return await attempt.read(action.tool, action.arguments, scope)

    async def _run_effect(self, call: e.Call, row: EffectRow) -> None:
        await self._engine.gate.tool(self._engine.definition.tools[row.tool], self._scope)
        self._attention.check()
        is_approved, now = bool(self._state.turn.approved), self._engine.now()

        def also(sql: Sql) -> None:
            self._session.note_request(sql)
            if not is_approved:
                effects.propose(sql, row, now)

        try:
            claimed = await self.sender.start(row, call.id, also)
        except Excluded:
            rows = await self._engine.database.read(
                lambda q: effects.outstanding(q, row.owner, now)
            )
            if is_approved:
                self._journal.end_proposal(row.id, row.tool, "declined")
            self._block(call, row, rows)
            return
        if claimed.state == "awaiting_review":
            self.conclude(call, outcome_of(claimed))
            return
        self._started(call)
        stored = await self.sender.send(claimed, call.agent)
        self._finished(call, self.conclude(call, outcome_of(stored)))

    def _block(self, call: e.Call, row: EffectRow, among: list[EffectRow]) -> None:
        blockers = [other for other in among if other.exclusion == row.exclusion and other.is_open]
        is_held = blockers and all(other.state == "awaiting_review" for other in blockers)
        reason = "is waiting for staff" if is_held else "may already have taken effect"
        message = f"{row.tool} was not run, because an earlier one {reason}. "
        message += "That one must be settled first."
        details = {"effects": [other.id for other in blockers]}
        failure = e.Failure(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, details)
        self.conclude(call, e.Outcome("blocked", failure=failure))
        self.mentioned += map(report.summary, blockers)

    def _started(self, call: e.Call) -> None:
        self._scope.counts["tool_calls"] += 1
        if self._scope.listeners:
            arguments = copied(call.arguments)
            self._scope.emit("tool_started", tool=call.tool, call_id=call.id, arguments=arguments)

    def _finished(self, call: e.Call, outcome: e.Outcome) -> None:
        if self._scope.listeners:
            text = outcome.failure and outcome.failure.message
            fields = {"state": outcome.state, "data": copied(outcome.data), "text": text}
            self._scope.emit("tool_finished", tool=call.tool, call_id=call.id, **fields)
