"""Sending an effect, and storing its outcome.

Every send takes three steps, in this order:

1. Claim. The state `started` is committed first, so that a crash cannot hide a call that was made,
   and no other worker can make the same send.
2. Call the tool, through `attempt`, while renewing the effect's lease.
3. Record. The outcome is stored before anyone is shown it, so that a user is never told something
   that a crash could erase. It is written by the effect's id, even if the lease has run out,
   because the call has happened either way.

A saga is sent by taking each of its steps through the same three.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from onceward._base.json_values import copied
from onceward._base.logs import log
from onceward.context import CallContext, TurnContext
from onceward.definition.specs import LEAD, ToolSpec
from onceward.errors import OncewardError
from onceward.ledger import checks, completions, effects, limits, saga_steps, sagas, transitions
from onceward.ledger.attempt import Attempt, attempt
from onceward.ledger.claim import (
    FIRST_LOOK_MS,
    MAX_SENDS,
    ChecksAreDue,
    Claim,
    EffectMoved,
    TwinIsOpen,
    claim,
    time_to_resend_ms,
    would_be_first_send,
)
from onceward.ledger.effects import EffectRow
from onceward.ledger.findings import Pending
from onceward.ledger.outcome import Failure, Outcome, uncertain
from onceward.ledger.resources import LedgerResources
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Duplicate, Sql
from onceward.store.persistent_write import write_until_stored

Commit = Callable[[Callable[[Sql], object]], Awaitable[object]]
"""Runs a write in a transaction, and commits it."""


class Sender:
    """Claims, sends and records effects for one request.

    Args:
        ledger: The tools, the database and the clock.
        scope: The request.
        commit: Commits a claim. A turn gives its own, which also checks the session's lease.
        tells_user: Whether the request returns each outcome straight to the effect's user.
        commits_before_telling: Whether the request makes a durable commit before it shows any
            outcome. That of a tool with no declared effect then needs no sync of its own.
    """

    def __init__(
        self,
        ledger: LedgerResources,
        scope: TurnContext,
        commit: Commit | None = None,
        *,
        tells_user: bool = False,
        commits_before_telling: bool = False,
    ) -> None:
        self._ledger = ledger
        self._scope = scope
        self._commit: Commit = commit or ledger.database.write
        self._tells_user = tells_user
        self._commits_before_telling = commits_before_telling
        self.sent: dict[str, EffectRow] = {}
        """The effects that this sender sent or held for review, in their latest state, by id."""

    async def claim(self, wanted: Claim, commit: Commit | None = None) -> EffectRow:
        """Commit a claim, and return the row. If it `is_to_send`, pass it to `send` at once.

        Raises:
            EffectMoved: If the claim was lost.
            TwinIsOpen: If a twin is open.
        """
        ledger, claimed = self._ledger, wanted.row
        tool, lease_ms = ledger.tools[claimed.tool], ledger.heartbeat.lease_ms
        # The checks come before the claim. If they came after, and this process died in them, the
        # effect would be `unknown`, and could then be sent again without ever having passed them.
        is_due = tool.has_rules and not wanted.is_checked
        if is_due and (wanted.is_new or would_be_first_send(claimed, tool, ledger.now())):
            wanted = replace(wanted, is_checked=True, refusal=await self.refusal(claimed))

        def write(sql: Sql) -> None:
            nonlocal claimed
            claimed = claim(sql, wanted, tool, lease_ms, ledger.now())

        try:
            await (commit or self._commit)(write)
        except Duplicate:
            raise TwinIsOpen from None
        except ChecksAreDue:  # its time came while the claim waited
            return await self.claim(wanted, commit)
        if claimed.state == "failed":
            self.count_refusal(claimed)
        self.sent[claimed.id] = claimed
        return claimed

    async def refusal(self, row: EffectRow) -> Failure | None:
        """Return why a check refuses an effect now, or why a limit is already known to."""
        ledger, tool = self._ledger, self._ledger.tools[row.tool]
        if not tool.has_rules:
            return None
        if failure := await checks.refusal(ledger, self._scope, row, tool):
            return failure
        at = max(ledger.now(), row.frozen.get("run_at", 0))

        def first_refusal(sql: Sql) -> Failure | None:
            planned: Counter[str] = Counter()
            found = (limits.refusal(sql, *part, at, planned) for part in checks.parts(row, tool))
            return next(filter(None, found), None)

        return await ledger.database.read(first_refusal)

    def count_refusal(self, row: EffectRow) -> None:
        if rule := (row.outcome or {})["failure"]["details"].get("rule"):
            self._ledger.refusals[row.tool, rule] += 1

    async def claim_and_send(self, wanted: Claim) -> EffectRow:
        """Send an effect, unless the claim is lost or held. Return the row as it then stands."""
        try:
            row = await self.claim(wanted)
        except EffectMoved:
            return await reread(self._ledger, wanted.row)
        return await self.send(row) if row.is_to_send else row

    def can_resend(self, row: EffectRow, after: float = 0) -> bool:
        """Return whether it is safe to send the effect again, `after` seconds from now.

        The tool must be idempotent and unchanged since the proposal, and its backend must still
        remember the idempotency key. No earlier send may have been accepted or may still be
        running, and fewer than `MAX_SENDS` may have been made. No other session sends it again.
        """
        tool = self._ledger.tools.get(row.tool)
        if not (tool and tool.retry.idempotent and row.sends < MAX_SENDS):
            return False
        if row.is_running or row.was_pending:
            return False
        age = self._ledger.now() + after * 1000 - (row.first_sent_at or 0)
        is_unchanged = tool.matches(row.frozen.get("fingerprint"))
        return (
            is_unchanged
            and age < time_to_resend_ms(tool)
            and row.session == self._scope.session_uid
        )

    async def send(self, row: EffectRow, agent: str = LEAD) -> EffectRow:
        """Make the send that was claimed, retry an idempotent tool, and store the outcome.

        Args:
            row: The effect, as `claim` returned it.
            agent: The agent that made the call.

        Returns:
            The effect as it is now stored.

        Raises:
            OncewardError: If the outcome could not be stored. The write is then retried in the
                background.
        """
        if row.is_saga:
            return await self._send_steps(row, agent)
        tool, tries, may_have_arrived = self._ledger.tools[row.tool], 1, row.sends > 1
        with _renewing(self._ledger, row):
            while True:
                tried = await self._attempt(tool, row, agent)
                outcome = _given_earlier_sends(tool, tried.outcome, may_have_arrived)
                may_have_arrived = outcome.state == "unknown"
                wait = tried.wait_before_retry(tool, tries)
                if wait is None or not self.can_resend(row, after=wait):
                    break
                await asyncio.sleep(wait)
                try:  # A retry is a new send, so it too is claimed before it is made.
                    row = await self.claim(Claim(row))
                except (OncewardError, EffectMoved):
                    break
                self._scope.counts.retries += 1
                tries += 1
            ended = _ended(row, outcome, tried.pending, tool, self._ledger.now())
            return await self._record(ended, tool, tried.overdue)

    async def _send_steps(self, saga: EffectRow, agent: str) -> EffectRow:
        """Send a saga's steps and undos, until it ends or must wait. The worker does the rest."""
        ledger, tool = self._ledger, self._ledger.tools[saga.tool]
        sender = Sender(ledger, self._scope)
        while True:
            saga, wanted = await saga_steps.next_claim(ledger, saga.id, tool)
            self.sent[saga.id] = saga
            if not (wanted and self._is_admitted(wanted.row)):
                return saga
            with suppress(EffectMoved, TwinIsOpen):  # Look again at what is next.
                if (step := await sender.claim(wanted)).is_to_send:
                    await sender.send(step, agent)

    def _is_admitted(self, step: EffectRow) -> bool:
        """Return whether a step's tool can be called now. If not, the worker tries again later."""
        try:
            if admit := self._ledger.tools[step.tool].admit:
                admit(self._scope.token)
        except OncewardError as error:
            log.warning("The saga %s is waiting. %s", step.parent, error)
            return False
        return True

    async def _attempt(self, tool: ToolSpec, row: EffectRow, agent: str) -> Attempt:
        deadline = row.deadline or 0
        left = (deadline - self._ledger.now()) / 1000
        frozen = copied(row.frozen | (row.payload or {}))
        scope = CallContext(
            self._scope,
            frozen["context"],
            frozen["values"],
            frozen["idempotency_key"],
            tool.name,
            agent,
            frozen.get("prepared"),
            frozen.get("results", {}),
        )
        return await attempt(tool, frozen["arguments"], scope, min(tool.timeout, left), deadline)

    async def _record(
        self, row: EffectRow, tool: ToolSpec, overdue: "asyncio.Task[Attempt] | None"
    ) -> EffectRow:
        """Store the outcome. If the call is `overdue`, also store its result when that arrives."""
        ledger = self._ledger
        row = row._replace(is_running=bool(overdue), untold=True)
        try:
            write = _outcome_write(ledger, row._replace(untold=not self._tells_user))
            is_light = self._commits_before_telling and not tool.is_declared_effect
            stored = await ledger.write(write, durable=not is_light, brief=True)
        except OncewardError:
            # An outcome that is not stored must not be shown, so report `unknown` for now.
            self.sent[row.id] = row._replace(state="unknown")
            ledger.background.spawn(
                write_until_stored(ledger.database, _outcome_write(ledger, row))
            )
            raise
        finally:
            if overdue:
                ledger.background.spawn(_record_late(ledger, row, tool, overdue))
        self.sent[row.id] = stored
        return stored


async def reread(ledger: LedgerResources, row: EffectRow) -> EffectRow:
    """Return an effect as it is stored now."""
    return await ledger.database.read(lambda sql: effects.find(sql, row.id, ledger.now())) or row


def _given_earlier_sends(tool: ToolSpec, outcome: Outcome, may_have_arrived: bool) -> Outcome:
    """Turn a failure into `unknown` if an earlier send may have taken effect.

    A backend that refuses this send has said nothing about the earlier one.
    """
    if may_have_arrived and outcome.state == "failed" and outcome.failure:
        reason = f"It was sent again, and that failed: {outcome.failure.message}"
        return uncertain(tool.name, reason, outcome.failure.diagnosis)
    return outcome


def _ended(
    row: EffectRow, outcome: Outcome, pending: Pending | None, tool: ToolSpec, now: int
) -> EffectRow:
    """Return the row with the way in which its send ended, ready to be stored."""
    if not pending:
        return with_outcome(row, outcome, tool)
    return row._replace(
        state="pending",
        ref=pending.ref,
        expires_at=now + pending.expires // timedelta(milliseconds=1),
        due_at=now + FIRST_LOOK_MS if tool.can_reconcile else None,
    )


@contextmanager
def _renewing(ledger: LedgerResources, row: EffectRow) -> Iterator[None]:
    """Keep renewing a send's lease, and the copy of it that a step's saga holds."""
    with ExitStack() as stack:
        for effect_id in filter(None, (row.parent, row.id)):
            stack.enter_context(ledger.heartbeat.renewing(effects.renew, effect_id))
        yield


def _outcome_write(ledger: LedgerResources, row: EffectRow) -> Callable[[Sql], EffectRow]:
    """Return a transaction that records the outcome and gives the row as it is then stored."""

    def write(sql: Sql) -> EffectRow:
        now = ledger.now()
        if row.state == "pending":
            completions.record_pending(sql, row, now)
            return effects.find(sql, row.id, now) or row
        with sagas.following(sql, row, now):
            lease_ms = ledger.heartbeat.lease_ms if row.is_running else 0
            is_as_expected = transitions.record(sql, row, now, lease_ms)
        if is_as_expected and row.sends == 1:
            return row._replace(stored_state=row.state, moves=row.moves + 1, updated_at=now)
        return effects.find(sql, row.id, now) or row

    return write


async def _record_late(
    ledger: LedgerResources, row: EffectRow, tool: ToolSpec, call: "asyncio.Task[Attempt]"
) -> None:
    """Wait for a call that outlasted its timeout, and store how it ended.

    Meanwhile its lease is renewed, so that no worker sends the effect again.
    """
    with _renewing(ledger, row):
        await asyncio.wait([call])
        if not call.cancelled():
            outcome = _given_earlier_sends(tool, call.result().outcome, row.sends > 1)
            row = _ended(row, outcome, call.result().pending, tool, ledger.now())
        write = _outcome_write(ledger, row._replace(is_running=False))
        await write_until_stored(ledger.database, write)
