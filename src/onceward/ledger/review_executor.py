"""Sending an effect that staff have approved. No turn is running, so it has a lease of its own."""

from onceward.ledger import reviews
from onceward.ledger.effects import EffectRow
from onceward.ledger.executor import EffectExecutor, EffectMoved


class ReviewExecutor(EffectExecutor):
    async def run(self, row: EffectRow) -> EffectRow:
        try:
            claimed = await self._claim(row)
        except EffectMoved:
            return await self._reread(row)
        self._ledger.heartbeat.keep(row.id)
        try:
            return await self.send(claimed)
        finally:
            self._ledger.heartbeat.let_go(row.id)

    async def _claim(self, row: EffectRow) -> EffectRow:
        ledger, claimed = self._ledger, self._next_send(row)
        lease_ms = ledger.lease_ms
        if not await ledger.database.write(
            lambda q: reviews.start(q, claimed, lease_ms, ledger.now())
        ):
            raise EffectMoved
        return claimed
