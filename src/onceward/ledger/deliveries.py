"""The worker's source of changes to deliver. Each is tried until its target has taken it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial

from onceward._base.logs import log
from onceward._base.retry import backoff
from onceward.errors import OncewardError
from onceward.ledger import changes, effects, outbox
from onceward.ledger.outbox import Undelivered
from onceward.ledger.records import effect_record
from onceward.ledger.resources import LedgerResources
from onceward.ledger.worker import Job
from onceward.results import Change
from onceward.store.database import Sql

TIMEOUT_SECONDS = 10.0
LEASE_MS = 15_000
"""A change whose sender has died is sent again after this long."""
FIRST_PAUSE_MS = 500
LONGEST_PAUSE_MS = 600_000

OnChange = Callable[[Change], Awaitable[object] | object]
"""Takes a change, and may be async. If it raises, it is given the change again later."""


class Deliveries:
    """Delivers the changes that are queued for the target with this name."""

    def __init__(self, ledger: LedgerResources, target: str, receive: OnChange) -> None:
        self.target = target
        self._ledger = ledger
        self._receive = receive

    async def take(self, most: int, running: Collection[str]) -> Mapping[str, Job] | None:
        database = self._ledger.database
        if not (due := await database.read(lambda sql: outbox.due(sql, self.target, most))):
            return None

        def claim(sql: Sql) -> list[tuple[Undelivered, Change | None]]:
            won = {row for row in sorted(due) if outbox.claim(sql, row, LEASE_MS)}
            return [(row, self._change(sql, row)) for row in due if row in won]

        claimed = await database.write(claim)
        return {repr(row): partial(self._deliver, row, change) for row, change in claimed}

    def _change(self, sql: Sql, row: Undelivered) -> Change | None:
        if not (found := changes.find(sql, row.subject, row.number)):
            return None
        effect = effects.find(sql, row.subject, self._ledger.now()) if row.number else None
        record = effect and effect_record(effect, self._ledger)
        return Change.model_validate(found.to_dict() | {"effect": record})

    async def _deliver(self, row: Undelivered, change: Change | None) -> None:
        finish: Callable[[Sql], None] = partial(outbox.remove, row=row)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if change and inspect.isawaitable(work := self._receive(change)):
                    await work
        except Exception as error:
            pause = round(backoff(row.attempts, first=FIRST_PAUSE_MS, longest=LONGEST_PAUSE_MS))
            finish = partial(outbox.postpone, row=row, milliseconds=pause)
            message = "The %s did not take a change to %s, which will be sent again in %g s: %r"
            log.warning(message, self.target, row.subject, pause / 1000, error)
        try:
            await self._ledger.database.write(finish)
        except OncewardError as error:
            log.warning("A change to %s will be sent again. %s", row.subject, error)
