"""Choosing the next step or undo of a saga, as a claim for the sender to make."""

from onceward.definition.specs import ToolSpec
from onceward.ledger import effects, sagas, transitions, wording
from onceward.ledger.claim import Claim
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Outcome
from onceward.ledger.resources import LedgerResources
from onceward.ledger.saga_progress import progress_of
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Sql

_REASON = "Its saga was approved, and reached it."


async def next_claim(
    ledger: LedgerResources, saga_id: str, tool: ToolSpec
) -> tuple[EffectRow, Claim | None]:
    """Return a saga as it now stands, and the claim for what it can send now, if anything.

    A step waits for a twin that is running. If its twin is open in any other way, the step fails
    with nothing sent, and the saga goes on from there.
    """
    while True:
        saga, step, twins = await ledger.database.read(
            lambda sql: _next_step(sql, saga_id, tool, ledger.now())
        )
        blockers = [twin for twin in twins if twin.is_open]
        if not step or any(twin.state == "started" for twin in blockers):
            return saga, None
        if not blockers:
            ids = [twin.id for twin in twins]
            return saga, Claim(step, reason=_REASON, is_new=True, twins=ids, saga_moves=saga.moves)
        refusal = Outcome("failed", failure=wording.blocked(step.tool, blockers))
        await _refuse(ledger, saga, with_outcome(step, refusal, None))


def _next_step(
    sql: Sql, saga_id: str, tool: ToolSpec, now: int
) -> tuple[EffectRow, EffectRow | None, list[EffectRow]]:
    """Return the saga, the new row of its next step, and the effect that holds that exclusion."""
    saga, steps = effects.existing(sql, saga_id, now), sagas.steps_of(sql, saga_id, now)
    if not (saga.payload and saga.due_at and (wanted := progress_of(saga, steps).next_step)):
        return saga, None, []
    step = sagas.frozen_step(saga, steps, wanted, tool, now)
    return saga, step, effects.holding(sql, step.exclusion, now)


async def _refuse(ledger: LedgerResources, saga: EffectRow, step: EffectRow) -> None:
    def refuse(sql: Sql) -> None:
        if effects.lock(sql, saga.id, saga.moves) and transitions.propose(sql, step):
            transitions.refuse(sql, step, step.created_at)
            sagas.follow(sql, saga.id, ledger.now())

    await ledger.write(refuse)
