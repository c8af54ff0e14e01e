"""Sending an effect that has been claimed, and storing its outcome.

Every send takes three steps, in this order:

1. Claim. The state `started` is committed first, so that a crash cannot hide a call that was made,
   and no other worker can make the same send.
2. Call the tool, through `attempt`.
3. Record. The outcome is stored before anyone is shown it, so that a user is never told something
   that a crash could erase. It is written by the effect's id, even if the lease has been lost,
   because the call has happened either way.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from onceward._base.json_values import copied
from onceward.context import CallContext, TurnContext
from onceward.definition.specs import LEAD, ToolSpec
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects
from onceward.ledger.attempt import Attempt, attempt
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome, uncertain
from onceward.ledger.resources import LedgerResources
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Sql
from onceward.store.persistent_write import write_until_stored

MAX_SENDS = 3
"""How many times in all an idempotent effect may be sent."""
TIME_TO_SEND_MS = 2000
"""The time allowed between claiming a send and making it, on top of the tool's timeout."""


class EffectExecutor(ABC):
    """Sends effects and records their outcomes. Subclasses say how a send is claimed.

    `TurnExecutor` claims under a session's lease, and `ReviewExecutor` under a heartbeat.
    """

    def __init__(self, ledger: LedgerResources, scope: TurnContext) -> None:
        self._ledger = ledger
        self._scope = scope
        self.sent: dict[str, EffectRow] = {}
        """The effects that this executor sent or held for review, in their latest state, by id."""

    @abstractmethod
    async def _claim(self, row: EffectRow) -> EffectRow:
        """Commit the row's next send as `started` and return the row, or raise `EffectMoved`."""

    def _next_send(self, row: EffectRow) -> EffectRow:
        """Return the row as it will be once its next send is claimed."""
        now, tool = self._ledger.now(), self._ledger.tools[row.tool]
        return row._replace(
            state="started",
            sends=row.sends + 1,
            first_sent_at=row.first_sent_at or now,
            deadline=now + round(tool.timeout * 1000) + TIME_TO_SEND_MS,
        )

    def can_resend(self, row: EffectRow, after: float = 0) -> bool:
        """Return whether it is safe to send the effect again, `after` seconds from now.

        The tool must be idempotent and unchanged since the proposal, and its backend must still
        remember the idempotency key. No earlier send may still be running, and fewer than
        `MAX_SENDS` may have been made. Only the effect's own session sends it again.
        """
        tool = self._ledger.tools.get(row.tool)
        if not tool or not tool.retry.idempotent or row.is_running or row.sends >= MAX_SENDS:
            return False
        age = self._ledger.now() + after * 1000 - (row.first_sent_at or 0)
        is_unchanged = tool.matches(row.frozen.get("fingerprint"))
        return (
            is_unchanged and age < tool.resend_window_ms and row.session == self._scope.session_uid
        )

    async def send(
        self, row: EffectRow, agent: str = LEAD, *, may_have_arrived: bool = False
    ) -> EffectRow:
        """Make the send that was claimed, retry an idempotent tool, and store the outcome.

        Args:
            row: The effect, as `_claim` returned it.
            agent: The agent that made the call.
            may_have_arrived: Whether an earlier send may have taken effect.

        Returns:
            The effect as it is now stored.

        Raises:
            OncewardError: If the outcome could not be stored. The write is then retried in the
                background.
        """
        tool, tries = self._ledger.tools[row.tool], 1
        while True:
            tried = await self._attempt(tool, row, agent)
            outcome = _given_earlier_sends(tool, tried.outcome, may_have_arrived)
            may_have_arrived = outcome.state == "unknown"
            wait = tried.wait_before_retry(tool, tries)
            if wait is None or not self.can_resend(row, after=wait):
                break
            await asyncio.sleep(wait)
            # A retry is a new send, so it too is committed before it is made.
            try:
                row = await self._claim(row)
            except (OncewardError, EffectMoved):
                break
            self._scope.counts.retries += 1
            tries += 1
        return await self._record(with_outcome(row, outcome, tool), tried.overdue)

    async def _attempt(self, tool: ToolSpec, row: EffectRow, agent: str) -> Attempt:
        # Some time after the deadline, an operator may resolve the effect as failed. A worker that
        # was frozen until then must not wake up and make the call.
        left = ((row.deadline or 0) - self._ledger.now()) / 1000
        if left <= 0:
            message = f"{tool.name} was not sent: the worker was held up past its deadline."
            return Attempt(Outcome("failed", failure=Failure(ErrorCode.TOOL_TIMEOUT, message)))
        frozen = copied(row.frozen | (row.payload or {}))
        scope = CallContext(
            self._scope,
            frozen["context"],
            frozen["values"],
            frozen["idempotency_key"],
            tool.name,
            agent,
            frozen.get("prepared"),
        )
        return await attempt(tool, frozen["arguments"], scope, min(tool.timeout, left))

    async def _record(self, row: EffectRow, overdue: "asyncio.Task[Attempt] | None") -> EffectRow:
        """Store the outcome. If the call is `overdue`, also store its result when that arrives."""
        ledger = self._ledger
        write = _outcome_write(ledger, row, ledger.lease_ms if overdue else 0)
        try:
            stored = await ledger.database.write(write)
        except OncewardError:
            # An outcome that is not stored must not be shown, so report `unknown` for now.
            self.sent[row.id] = row._replace(state="unknown")
            ledger.background.spawn(write_until_stored(ledger.database, write))
            raise
        finally:
            if overdue:
                ledger.background.spawn(_record_late(ledger, row, overdue))
        self.sent[row.id] = stored
        return stored

    async def _reread(self, row: EffectRow) -> EffectRow:
        now = self._ledger.now()
        return await self._ledger.database.read(lambda sql: effects.find(sql, row.id, now)) or row


class EffectMoved(Exception):
    """A claim failed, because the effect's row has changed since this worker read it."""


def _given_earlier_sends(tool: ToolSpec, outcome: Outcome, may_have_arrived: bool) -> Outcome:
    """Turn a failure into `unknown` if an earlier send may have taken effect.

    A backend that refuses this send has said nothing about the earlier one.
    """
    if may_have_arrived and outcome.state == "failed" and outcome.failure:
        reason = f"It was sent again, and that failed: {outcome.failure.message}"
        return uncertain(tool.name, reason, outcome.failure.diagnosis)
    return outcome


def _outcome_write(
    ledger: LedgerResources, row: EffectRow, running_ms: int
) -> Callable[[Sql], EffectRow]:
    """Return a transaction that records the outcome and gives the row as it is then stored."""

    def write(sql: Sql) -> EffectRow:
        now = ledger.now()
        is_stored = effects.record(sql, row, now, running_ms)
        return row if is_stored else effects.find(sql, row.id, now) or row

    return write


async def _record_late(
    ledger: LedgerResources, row: EffectRow, call: "asyncio.Task[Attempt]"
) -> None:
    """Wait for a call that outlasted its timeout, and store how it ended.

    Meanwhile a heartbeat marks the effect as running, so that no worker sends it again.
    """
    ledger.heartbeat.keep(row.id)
    try:
        await asyncio.wait([call])
        if not call.cancelled():
            tool = ledger.tools[row.tool]
            row = with_outcome(
                row, _given_earlier_sends(tool, call.result().outcome, row.sends > 1), tool
            )
        await write_until_stored(ledger.database, _outcome_write(ledger, row, 0))
    finally:
        ledger.heartbeat.let_go(row.id)
