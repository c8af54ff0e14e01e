"""Proposing, approving and declining outside a conversation.

An effect's id is a hash of its user and the caller's key. So the table's primary key is what makes
one key give one effect, also after the effect has become a tombstone.
"""

import asyncio
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from itertools import count

from onceward._base import retry
from onceward._base.json_values import Json, digest
from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import effects, proposal, transitions, wording
from onceward.ledger.action import Action
from onceward.ledger.claim import Claim, EffectMoved, TwinIsOpen
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome
from onceward.ledger.resources import LedgerResources
from onceward.ledger.sender import Sender, reread
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Sql

_APPROVED_ELSEWHERE = "The caller said that it was approved elsewhere."


class UserCall:
    """One call of `Ledger` that is made for a user."""

    def __init__(self, ledger: LedgerResources, scope: TurnContext) -> None:
        self._ledger = ledger
        self._scope = scope
        self._owner = effects.owner_of(scope.user_id, "")
        self._sender = Sender(ledger, scope, tells_user=ledger.tells_user)

    def effect_id(self, key: str) -> str:
        """Return the id that this user's effect with this key has, or would have."""
        ledger = self._ledger
        return f"eff_{digest(ledger.app_id, ledger.environment, self._owner, key)[:24]}"

    async def submit(self, tool: str, given: Json, key: str, *, is_approved: bool) -> EffectRow:
        """Return the effect for a key, which is proposed if it is new, and sent if approved."""
        ledger, now = self._ledger, self._ledger.now()
        effect_id = self._scope.effect_id = self.effect_id(key)

        def look(sql: Sql) -> tuple[EffectRow | None, list[EffectRow]]:
            others = effects.unparked(sql, self._owner, tool, now)
            return effects.find(sql, effect_id, now), others

        row, others = await ledger.database.read(look, brief=True)
        if not row:
            try:
                return await self._create(effect_id, tool, given, key, others, is_approved)
            except EffectMoved:  # Another call with this key was first, or the time ran out.
                row, _ = await ledger.database.read(look)
        if not row:
            message = f"{tool} expired before it could start. Nothing was sent."
            raise OncewardError(ErrorCode.CONFIRMATION_STALE, message)
        self._check_is_repeat(row, tool, given, key)
        return await self._advance(row, _APPROVED_ELSEWHERE) if is_approved else row

    async def approve(self, effect_id: str) -> EffectRow:
        return await self._advance(await self._own_proposal(effect_id), None)

    async def hold(self, effect_id: str, reason: str) -> EffectRow:
        """Submit a proposal to staff, whether or not its tool asks for a review."""
        row = await self._own_proposal(effect_id)
        return await self._advance(row._replace(frozen=row.frozen | {"is_reviewed": True}), reason)

    async def decline(self, effect_id: str) -> EffectRow:
        row, ledger = await self._own_proposal(effect_id), self._ledger
        await ledger.database.write(lambda sql: transitions.decline(sql, row.id, ledger.now()))
        return await reread(ledger, row)

    async def find(self, effect_id: str) -> EffectRow:
        """Return one of this user's effects. A tombstone has no user, and shows only a state."""
        now = self._ledger.now()
        row = await self._ledger.database.read(
            lambda sql: effects.existing(sql, effect_id, now), brief=True
        )
        if row.frozen and row.owner != self._owner:
            raise OncewardError(ErrorCode.AUTH_REJECTED, f"{effect_id} is another user's action.")
        return row

    async def unreported_twin(self, tool: str, given: Json) -> EffectRow | None:
        """Return an earlier call with these arguments that is open, or that the user has missed."""
        rows = await self._outstanding(tool)
        alike = (
            row
            for row in rows
            if row.key and self._ledger.toolbox.are_alike(tool, given, row.frozen["given"])
        )
        return next(alike, None)

    async def key_for(self, tool: str, given: Json) -> str:
        """Return the key of the user's unfinished call with these arguments, or else the next key.

        The keys of identical calls are numbered from 1, so callers in any process agree on them.
        """
        stem, now = f"call-{digest(tool, given)}-", self._ledger.now()

        def number(sql: Sql) -> int:
            def nth(n: int) -> EffectRow | None:
                return effects.find(sql, self.effect_id(f"{stem}{n}"), now)

            beyond = next(2**power for power in count() if not nth(2**power))
            used = bisect_left(range(1, beyond), True, key=lambda n: not nth(n))
            last = nth(used) if used else None
            is_unfinished = last and (last.state == "proposed" or last.is_open or last.untold)
            return used if is_unfinished else used + 1

        return f"{stem}{await self._ledger.database.read(number)}"

    async def mark_told(self, row: EffectRow) -> None:
        """Record that the user is being given this state. A conversation keeps its own record."""
        is_news = row.untold or row.state == "expired" or row.state != row.stored_state
        if self._ledger.tells_user and row.key and is_news and row.state != "started":
            now = self._ledger.now()

            def mark(sql: Sql) -> None:
                transitions.catch_up(sql, row.id, now)
                effects.mark_told(sql, [(row.id, row.state)], now)

            await self._ledger.database.write(mark)

    async def mark_missed(self, work: "asyncio.Task[EffectRow]") -> None:
        """Record that the caller left, and so was not given the outcome that `work` ends with."""
        with suppress(OncewardError):
            row = await work
            await self._ledger.database.write(lambda sql: effects.mark_untold(sql, [row.id]))

    async def _create(
        self,
        effect_id: str,
        name: str,
        given: Json,
        key: str,
        others: list[EffectRow],
        is_approved: bool,
    ) -> EffectRow:
        """Store a new effect, or raise `EffectMoved` if its key has been used in the meantime."""
        ledger = self._ledger
        planned = await ledger.toolbox.plan(name, given, self._scope)
        tool = ledger.tools[name]
        action = planned if isinstance(planned, Action) else Action(tool, given, preview=given)
        row = self._frozen(effect_id, action, given, key)
        if isinstance(planned, Outcome):
            return await self._store(row, refusal=planned)
        if not is_approved:
            row = await self._with_warnings(row, action)
            refusal = await self._sender.refusal(row)
            return await self._store(row, Outcome("failed", failure=refusal) if refusal else None)
        twins = self._twins(row, tool, others)
        await ledger.toolbox.admit(tool, self._scope)
        return await self._start(Claim(row, reason=_APPROVED_ELSEWHERE, is_new=True, twins=twins))

    def _frozen(self, effect_id: str, action: Action, given: Json, key: str) -> EffectRow:
        now = self._ledger.now()
        row = proposal.freeze(
            action,
            effect_id=effect_id,
            owner=self._owner,
            given=given,
            context=self._scope.context,
            secrets=self._scope.secrets,
            now=now,
            key=key,
        )
        request_input = digest(effect_id, row.tool, given)
        return row._replace(deadline=proposal.expiry(action, now), request_input=request_input)

    async def _with_warnings(self, row: EffectRow, action: Action) -> EffectRow:
        """Return a proposal with its warnings. Raise if it could not be approved just now."""
        others = await self._others(row)
        self._twins(row, action.tool, others)
        is_repeat = await self._ledger.database.read(
            lambda sql: proposal.has_recently_succeeded(sql, action, row.owner, row.created_at)
        )
        warnings = wording.warnings([e for e in others if e.is_open], is_repeat=is_repeat)
        return row._replace(frozen=row.frozen | {"warnings": warnings})

    async def _store(self, row: EffectRow, refusal: Outcome | None = None) -> EffectRow:
        """Store a proposal. One that a guard has refused fails at once."""
        ledger = self._ledger
        if refusal:
            row = with_outcome(row, replace(refusal, state="failed"), ledger.tools[row.tool])

        def store(sql: Sql) -> bool:
            if (is_new := transitions.propose(sql, row)) and refusal:
                transitions.refuse(sql, row, row.created_at)
            return is_new

        if not await ledger.database.write(store):
            raise EffectMoved
        if refusal and refusal.failure:
            self._sender.count_refusal(row)
        return await reread(ledger, row) if refusal else row

    def _check_is_repeat(self, row: EffectRow, tool: str, given: Json, key: str) -> None:
        if row.request_input == digest(row.id, tool, given):
            return
        if row.tool == tool and self._ledger.toolbox.are_alike(tool, given, row.frozen["given"]):
            return
        other = "other arguments" if row.tool in (tool, "") else f"another tool, {row.tool}"
        message = f"The key {key!r} has already been used with {other}. Nothing was sent."
        raise input_error(f"{message} Give a new action a new key.", effects=[row.id])

    async def _own_proposal(self, effect_id: str) -> EffectRow:
        row = await self.find(effect_id)
        if row.parent:
            raise input_error(f"{row.id} is a step of {row.parent}, which is approved as a whole.")
        if row.frozen and not row.key:
            raise input_error(f"{row.id} was proposed in a conversation. Answer it there.")
        return row

    async def _advance(self, row: EffectRow, reason: str | None) -> EffectRow:
        """Do whatever an approved effect still needs: its first send, a wait, or a resend."""
        ledger = self._ledger
        is_due = row.state == "scheduled" and (row.due_at or 0) <= ledger.now()
        if row.state == "proposed" or is_due:
            tool = unchanged_tool(row, ledger)
            twins = [] if is_due else self._twins(row, tool, await self._others(row))
            await ledger.toolbox.admit(tool, self._scope)
            try:
                return await self._start(Claim(row, reason=reason, twins=twins))
            except EffectMoved:
                row = await reread(ledger, row)
        row = await self._outcome(row)
        if row.state == "unknown" and self._sender.can_resend(row):
            await ledger.toolbox.admit(ledger.tools[row.tool], self._scope)
            self._scope.effect_id = row.id
            row = await self._outcome(await self._sender.claim_and_send(Claim(row)))
        return row

    async def _start(self, wanted: Claim) -> EffectRow:
        row = wanted.row._replace(request_key=wanted.row.id)
        self._scope.effect_id = row.id
        try:
            claimed = await self._sender.claim(replace(wanted, row=row, by=self._owner))
        except TwinIsOpen:
            twins = self._twins(row, self._ledger.tools[row.tool], await self._others(row))
            if not {*twins} - {*wanted.twins}:
                raise _blocked(row, []) from None
            return await self._start(replace(wanted, twins=twins))  # These have only expired.
        return (
            await self._outcome(await self._sender.send(claimed)) if claimed.is_to_send else claimed
        )

    async def _outcome(self, row: EffectRow) -> EffectRow:
        """Wait for another caller's send for up to the tool's timeout, and help a saga along."""
        tool, clock = self._ledger.tools.get(row.tool), asyncio.get_running_loop().time
        until = clock() + (tool.timeout if tool else 0)
        pauses = retry.pauses(first=0.01, longest=0.2)
        while tool and clock() < until:
            if row.state == "started":
                await asyncio.sleep(next(pauses))
                row = await reread(self._ledger, row)
            elif row.is_between_steps and tool.matches(row.frozen["fingerprint"]):
                before, row = row, await self._sender.send(row)
                if row.moves == before.moves:
                    break
            else:
                break
        return row

    def _twins(self, row: EffectRow, tool: ToolSpec, others: list[EffectRow]) -> list[str]:
        """Raise if a twin is open. Return the ids of the twins that the claim must clear first."""
        twins = proposal.twins(row, others, tool, self._ledger.toolbox.twin_key)
        if still_open := [twin for twin in twins if twin.is_open]:
            raise _blocked(row, still_open)
        return [twin.id for twin in twins if twin.state == "expired"]

    async def _others(self, row: EffectRow) -> list[EffectRow]:
        """Return the open calls of a row's tool that may block it, and a few more to warn of."""
        now = self._ledger.now()

        def look(sql: Sql) -> list[EffectRow]:
            found = (
                *effects.unparked(sql, self._owner, row.tool, now),
                *effects.holding(sql, row.exclusion, now),
                *effects.some_parked(sql, self._owner, row.tool, now),
            )
            return list({each.id: each for each in found}.values())

        return await self._ledger.database.read(look)

    async def _outstanding(self, tool: str) -> list[EffectRow]:
        now = self._ledger.now()
        return await self._ledger.database.read(
            lambda sql: effects.outstanding_of_tool(sql, self._owner, tool, now)
        )


def _blocked(row: EffectRow, twins: list[EffectRow]) -> OncewardError:
    failure = wording.blocked(row.tool, twins)
    return OncewardError(failure.code, failure.message, **failure.details)


def unchanged_tool(row: EffectRow, ledger: LedgerResources, way_out: str = "declined") -> ToolSpec:
    """Return the tool that an effect was approved for, or raise CONFIRMATION_STALE."""
    tool = ledger.tools.get(row.tool)
    if not tool or not tool.matches(row.frozen["fingerprint"]):
        what = "has changed since the user was shown it" if tool else "is not among the tools here"
        message = f"{row.tool} {what}. It can only be {way_out}."
        raise OncewardError(ErrorCode.CONFIRMATION_STALE, message)
    return tool
