"""Carrying out the loop's decisions to run tools and to ask the user.

An action that needs approval takes two turns, which may run in different processes:

1. `ask_user` proposes the action. Everything that will be sent is frozen in a `proposed` row of the
   ledger, and the turn ends with a question whose id is the row's id.
2. When the user confirms, `run_tools` is given an `Approved` step. It runs the frozen row without
   asking a model or the guards again, so what was shown is what runs. `TurnEffects.start` commits
   `started`, and only then does `send` call the tool.

An effect that needs no approval is proposed and started in one transaction. Read-only calls never
enter the ledger.
"""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import replace

from onceward import results
from onceward._base.json_values import Json, copied
from onceward.context import CallContext, TurnContext
from onceward.ledger import attempt, effects, proposal, transitions, wording
from onceward.ledger.action import Action
from onceward.ledger.claim import TwinIsOpen
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome, failed_dependency
from onceward.ledger.records import effect_summary
from onceward.ledger.stored_outcome import outcome_of
from onceward.session import events as e
from onceward.store import attachments
from onceward.store.database import Sql
from onceward.turn import approvals
from onceward.turn.cancellation import CancelScope
from onceward.turn.decide import Approved, Step
from onceward.turn.engine import Engine
from onceward.turn.open_session import OpenSession
from onceward.turn.ports import Lookup
from onceward.turn.start import call_id
from onceward.turn.turn_effects import TurnEffects

_BLOCKED = "The user approved it, but an earlier action like it was still open."


class ToolRunner:
    """Runs one turn's tool calls and asks its questions, recording both in the journal."""

    def __init__(
        self, engine: Engine, session: OpenSession, scope: TurnContext, cancel_scope: CancelScope
    ) -> None:
        self._engine = engine
        self._session = session
        self._journal = session.journal
        self._state = session.journal.state
        self._scope = scope
        self._cancel_scope = cancel_scope
        self.effects = TurnEffects(engine, session, scope)
        self.mentioned: list[results.Effect] = []
        """Effects that the result must list although this turn did not send them."""
        self.named_in_prompt: set[str] = set()
        """The ids of this turn's effects whose success the approval prompt already reports."""
        self.effect_of: dict[str, str] = {}
        """The id of each call's effect, by the call's id."""

    async def ask_user(self, about: e.Question | Action) -> None:
        """Pause the first queued call on a question, or on the approval of an action."""
        if isinstance(about, Action):
            await self._propose(about)
        elif about.kind == "selection":
            self._ask(replace(about, id=f"sel_{secrets.token_hex(12)}"))
        else:
            self._ask(about)

    def _ask(self, question: e.Question) -> None:
        self._journal.append(e.Asked(question, self._state.queue[0].tool))

    async def _propose(self, action: Action) -> None:
        """Freeze the action and ask the user to approve it, unless a twin or a rule blocks it."""
        tool, state, now = action.tool, self._state, self._engine.now()
        expires_at = proposal.expiry(action, now)
        row = self.effects.freeze(action, expires_at)

        def look_back(sql: Sql) -> tuple[list[EffectRow], bool]:
            is_repeat = proposal.has_recently_succeeded(sql, action, row.owner, now)
            return effects.outstanding(sql, row.owner, now), is_repeat

        rows, is_repeat = await self._engine.database.read(look_back, brief=True)
        # Do not ask for an approval that could not be acted on. This check is only a courtesy: the
        # one that guarantees safety is made when the effect starts.
        if blockers := self.effects.open_twins(row, rows):
            self._block(state.queue[0], blockers)
            return
        async with self._cancel_scope.cancellable():
            refusal = await self.effects.sender.refusal(row)
        if refusal:  # It is stored all the same, so that the audit trail has the refusal.
            call, row = state.queue[0], row._replace(deadline=None)
            refused = await self.effects.start(row, call.id, is_approved=False, refusal=refusal)
            self._conclude_effect(call, refused)
            return
        still_open = [r for r in rows if r.tool == tool.name and r.is_open and r.exclusion]
        warnings = wording.warnings(still_open, is_repeat=is_repeat)
        self.named_in_prompt = {
            each.id
            for each in self.effects.started
            if (each.exclusion, each.state) == (row.exclusion, "succeeded")
        }
        question = e.Question(
            kind="confirmation",
            message=approvals.prompt(action, warnings, has_just_run=bool(self.named_in_prompt)),
            id=row.id,
            expires_at=expires_at,
            fingerprint=tool.fingerprint,
            basis=action.identity,
            preview=action.preview,
            arguments=row.frozen["shown"],
            warnings=warnings,
        )
        asked = state.pause.question if state.pause and state.proposal else None
        if asked and asked == replace(question, id=asked.id, expires_at=asked.expires_at):
            # The same proposal is already pending. Keep its id, so that the prompt on the user's
            # screen can still be confirmed.
            self._ask(asked)
            return
        # The question and the row are committed together, so neither exists without the other. The
        # question comes first because it closes any earlier proposal of the session.
        self._ask(question)
        self._journal.defer(lambda sql: transitions.propose(sql, row))
        self.mentioned += map(effect_summary, [*still_open, row])

    async def run_tools(self, steps: list[tuple[e.Call, Step]]) -> None:
        """Carry out a `RunTools` decision. There are several steps only if all are read-only."""
        call, step = steps[0]
        if isinstance(step, Outcome):
            self.conclude(call, step)
        elif isinstance(step, Lookup):
            await self._look_up(call, step)
        elif isinstance(step, Approved):
            await self._run_effect(call, self._session.effects[step.effect_id])
        elif not step.tool.is_read_only:
            await self._run_effect(call, self.effects.freeze(step))
        else:
            await self._read_all([(c, action) for c, action in steps if isinstance(action, Action)])

    def conclude(self, call: e.Call, outcome: Outcome, images: Sequence[str] = ()) -> Outcome:
        """End a call, and return its outcome as the user may see it."""
        first, *rest = self._engine.guards.conclude(call, outcome, self._state, self._engine.now())
        if images and isinstance(first, e.CallFinished) and not first.outcome.failure:
            first = replace(first, images=self._stored(images))
        self._journal.append(first, *rest)
        return self._state.turn.results[-1].outcome

    def _stored(self, images: Sequence[str]) -> list[Json]:
        """Have the next commit store a result's images, and return a reference to each."""
        files, scope = list(map(attachments.image, images)), self._scope
        whose = scope.session_id, scope.user_id, scope.session_uid
        self._journal.defer(lambda sql: attachments.add_claimed(sql, files, *whose))
        return [each.reference for each in files]

    async def _read_all(self, reads: list[tuple[e.Call, Action]]) -> None:
        """Run read-only calls concurrently, and record their results in the order of the calls."""
        for _, action in reads:
            await self._engine.admission.tool(action.tool, self._scope)
        images: dict[str, list[str]] = {call.id: [] for call, _ in reads}
        async with self._cancel_scope.cancellable():
            outcomes = await asyncio.gather(*(self._read(c, a, images[c.id]) for c, a in reads))
        for (call, _), outcome in zip(reads, outcomes, strict=True):
            self._finished(call, self.conclude(call, outcome, images[call.id]))
        if any(images.values()):  # the agent loads them from the database
            await self._journal.commit()

    async def _look_up(self, call: e.Call, lookup: Lookup) -> None:
        """Run a dependency or hook of a call, and keep its result as a note for the guards.

        If the lookup fails, the call ends with that failure.
        """
        if lookup.is_hook:
            async with self._cancel_scope.cancellable():
                outcome = await self._attempt(call, lookup.action, [])
        else:
            outcome = await self._dependency(call, lookup.action)
        if outcome.failure:
            self.conclude(call, outcome)
            return
        expires_at = max(self._engine.now(), self._state.turn.started_at) + lookup.ttl_ms
        self._journal.append(e.Noted(lookup.note, outcome.data, lookup.action.identity, expires_at))

    async def _dependency(self, call: e.Call, action: Action) -> Outcome:
        """Run another tool that a call depends on. Its data is left out of the streamed events."""
        tool = action.tool
        await self._engine.admission.tool(tool, self._scope)
        inner = e.Call(call_id(), tool.name, {}, "runtime", agent=call.agent)
        async with self._cancel_scope.cancellable():
            outcome = await self._read(inner, action, [])
        shown, _ = self._engine.guards.present(tool.name, outcome)
        self._finished(inner, replace(shown, data=None))
        if shown.failure:
            return failed_dependency(call.tool, tool.name, shown.failure)
        return outcome

    async def _read(self, call: e.Call, action: Action, images: list[str]) -> Outcome:
        self._started(call)
        return await self._attempt(call, action, images)

    async def _attempt(self, call: e.Call, action: Action, images: list[str]) -> Outcome:
        scope = CallContext(
            self._scope,
            copied(self._state.context),
            copied(action.values),
            tool=action.tool.name,
            agent=call.agent,
            prepared=copied(action.prepared),
            images=images,
        )
        return await attempt.read(action.tool, action.arguments, scope)

    async def _run_effect(self, call: e.Call, row: EffectRow) -> None:
        """Start an effect, send it unless it must wait for staff or its time, and end its call."""
        # These are the last chances to stop. They come before the claim, because a claimed effect
        # that is not sent would read as `unknown`. After the claim the effect runs to its end, even
        # if the caller leaves.
        await self._engine.admission.tool(self._engine.definition.tools[row.tool], self._scope)
        self._cancel_scope.check()
        is_approved = bool(self._state.turn.approved)
        try:
            claimed = await self.effects.start(row, call.id, is_approved=is_approved)
        except TwinIsOpen:
            blockers = await self._blockers(row)
            if is_approved:
                self._journal.end_proposal(row.id, row.tool, "declined", _BLOCKED)
            self._block(call, blockers)
            return
        if not claimed.is_to_send:
            self._conclude_effect(call, claimed)
            return
        self._started(call)
        ended = await self.effects.sender.send(claimed, call.agent)
        images, self._scope.images = self._scope.images, []
        self._finished(call, self._conclude_effect(call, ended, images))
        if images:
            await self._journal.commit()

    def _conclude_effect(self, call: e.Call, row: EffectRow, images: Sequence[str] = ()) -> Outcome:
        self.effect_of[call.id] = row.id
        return self.conclude(call, outcome_of(row, self._engine.definition.tools), images)

    async def _blockers(self, row: EffectRow) -> list[EffectRow]:
        """Return the effect's open twins, read afresh from the database."""
        now = self._engine.now()
        rows = await self._engine.database.read(lambda q: effects.outstanding(q, row.owner, now))
        return self.effects.open_twins(row, rows)

    def _block(self, call: e.Call, blockers: list[EffectRow]) -> None:
        self.conclude(call, Outcome("blocked", failure=wording.blocked(call.tool, blockers)))
        self.mentioned += map(effect_summary, blockers)

    def _started(self, call: e.Call) -> None:
        self._scope.counts.tool_calls += 1
        if self._scope.listeners:
            arguments = copied(call.arguments)
            self._scope.emit("tool_started", tool=call.tool, call_id=call.id, arguments=arguments)

    def _finished(self, call: e.Call, outcome: Outcome) -> None:
        if self._scope.listeners:
            text = outcome.failure and outcome.failure.message
            fields = {"state": outcome.state, "data": copied(outcome.data), "text": text}
            self._scope.emit("tool_finished", tool=call.tool, call_id=call.id, **fields)
