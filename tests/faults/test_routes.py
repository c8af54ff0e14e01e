"""The routes of `make torture`, and the checks that it judges them by."""

import asyncio

import pytest

from onceward.store.scheduler import TIME_LIMIT
from tests.faults.routes import ROUTES, Conversation, Run
from tests.faults.torture import KINDS, torture
from tests.faults.trial import check_trail, trial
from tests.faults.worker import Fate
from tests.support.stores import query


@pytest.mark.heavy
@pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)
async def test_one_seeded_trial_of_each_route_and_tool(store):
    counts = await torture(store, len(KINDS))
    assert {kind: (tally["trials"], tally["violations"]) for kind, tally in counts.items()} == (
        dict.fromkeys(KINDS, (1, 0))
    )
    assert all(
        sum(each[name] for each in counts.values()) for name in ("kills", "freezes", "races")
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["kill", "freeze"])
@pytest.mark.parametrize("name", [name for name in ROUTES if ROUTES[name] is not Conversation])
async def test_a_fault_at_every_step_never_gives_a_second_effect(
    world, runtime, backend, name, kind
):
    route = ROUTES[name]
    plans = [[Fate(kind, step)] for step in range(1, route.steps + 1)]
    verdicts = []
    for first in range(0, len(plans), 4):
        verdicts += await asyncio.gather(
            *(trial(world, runtime, backend, route.tools[0], f, route) for f in plans[first:][:4])
        )
    struck = {step for verdict in verdicts for step in verdict.steps}
    assert struck >= {"after a commit", "before the send", "after the send"}
    assert ("unknown" in {verdict.outcome for verdict in verdicts}) == (kind == "kill")


@pytest.mark.slow
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
async def test_a_freeze_that_outlasts_the_wait_for_the_database(world, runtime, backend):
    class LateRun(Run):
        async def make_call(self, number):
            await asyncio.sleep(TIME_LIMIT)
            return await super().make_call(number)

    fate = Fate("freeze", "after a commit", skip=1)
    verdict = await trial(world, runtime, backend, "once", [fate], LateRun)
    assert (verdict.struck, verdict.outcome) == (["freeze"], "succeeded")


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("DELETE FROM onceward_audit WHERE number = 2", "is broken"),
        ("DELETE FROM onceward_audit WHERE number = 3", "does not end in succeeded"),
        ("UPDATE onceward_audit SET to_state = 'declined' WHERE number = 3", "illegal move"),
        ("UPDATE onceward_ledger SET sends = 2", "2 sends were claimed"),
    ],
)
async def test_the_check_of_the_audit_trail_notices_damage(runtime, store, damage, complaint):
    ledger = runtime.ledger
    effect = await ledger.run("once", {"ref": "a"}, user_id="u1", key="k")
    check_trail(effect, await ledger.audit(effect.id))
    query(store, damage)
    with pytest.raises(AssertionError, match=complaint):
        check_trail(await ledger.get(effect.id), await ledger.audit(effect.id))
