"""Sending an effect that staff have approved."""

from onceward.ledger import reviews
from onceward.ledger.effects import EffectRow
from onceward.ledger.executor import EffectExecutor, EffectMoved


class ReviewExecutor(EffectExecutor):
    """Sends a reviewed effect outside any turn.

    There is no session lease to show that the sender is alive, so a heartbeat on the effect's own
    row does that.
    """

    async def run(self, row: EffectRow) -> EffectRow:
        """Claim and send the effect. If the claim is lost, return the row as it now stands."""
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
