"""Sending an effect that has been claimed, and keeping its outcome on record.

The outcome is written by the effect's id whether or not a lease still holds, and is shown only once
it is stored.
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
TIME_TO_SEND_MS = 2000
"""Allowed between claiming a send and making it, on top of the tool's timeout."""


class EffectExecutor(ABC):
    def __init__(self, ledger: LedgerResources, scope: TurnContext) -> None:
        self._ledger = ledger
        self._scope = scope
        self.sent: dict[str, EffectRow] = {}
        """The effects that it has sent or held, as the store last had them."""

    @abstractmethod
    async def _claim(self, row: EffectRow) -> EffectRow:
        """Commit the row's next send, or raise `EffectMoved`."""

    def _next_send(self, row: EffectRow) -> EffectRow:
        now, tool = self._ledger.now(), self._ledger.tools[row.tool]
        return row._replace(
            state="started",
            sends=row.sends + 1,
            first_sent_at=row.first_sent_at or now,
            deadline=now + round(tool.timeout * 1000) + TIME_TO_SEND_MS,
        )

    def can_resend(self, row: EffectRow, after: float = 0) -> bool:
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
        """Make the send that was claimed, and an idempotent tool's retries. Store the outcome."""
        tool, tries = self._ledger.tools[row.tool], 1
        while True:
            tried = await self._attempt(tool, row, agent)
            outcome = _weighed(tool, tried.outcome, may_have_arrived)
            may_have_arrived = outcome.state == "unknown"
            wait = tried.wait_before_retry(tool, tries)
            if wait is None or not self.can_resend(row, after=wait):
                break
            await asyncio.sleep(wait)
            try:
                row = await self._claim(row)
            except (OncewardError, EffectMoved):
                break
            self._scope.counts.retries += 1
            tries += 1
        return await self._record(with_outcome(row, outcome, tool), tried.overdue)

    async def _attempt(self, tool: ToolSpec, row: EffectRow, agent: str) -> Attempt:
        # After its deadline a send may have been resolved as failed, so it must not be made.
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
        ledger = self._ledger
        write = _recording(ledger, row, ledger.lease_ms if overdue else 0)
        try:
            stored = await ledger.database.write(write)
        except OncewardError:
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
    """The row is not as this worker last saw it."""


def _weighed(tool: ToolSpec, outcome: Outcome, may_have_arrived: bool) -> Outcome:
    """A refusal of this send says nothing about an earlier one."""
    if may_have_arrived and outcome.state == "failed" and outcome.failure:
        reason = f"It was sent again, and that failed: {outcome.failure.message}"
        return uncertain(tool.name, reason, outcome.failure.diagnosis)
    return outcome


def _recording(
    ledger: LedgerResources, row: EffectRow, running_ms: int
) -> Callable[[Sql], EffectRow]:
    def write(sql: Sql) -> EffectRow:
        now = ledger.now()
        is_stored = effects.record(sql, row, now, running_ms)
        return row if is_stored else effects.find(sql, row.id, now) or row

    return write


async def _record_late(
    ledger: LedgerResources, row: EffectRow, call: "asyncio.Task[Attempt]"
) -> None:
    """Keep an overdue call from being sent again while it lives, then store how it ended."""
    ledger.heartbeat.keep(row.id)
    try:
        await asyncio.wait([call])
        if not call.cancelled():
            tool = ledger.tools[row.tool]
            row = with_outcome(row, _weighed(tool, call.result().outcome, row.sends > 1), tool)
        await write_until_stored(ledger.database, _recording(ledger, row, 0))
    finally:
        ledger.heartbeat.let_go(row.id)
