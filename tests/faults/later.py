"""Trials of sagas, schedules and reconciliation, whose work a real worker finishes."""

import asyncio
import uuid
from collections import defaultdict
from datetime import timedelta

from tests.faults.routes import Alone, run_due_and_get
from tests.faults.trial import check_trail, meet_fates
from tests.faults.worker import SAGAS
from tests.support.apps import until
from tests.support.model_server import whole


class LaterRun(Alone):
    """The call that approves the action is interrupted, and a worker does the rest."""

    has_later = True

    def call(self, number):
        return "run", self.payment


class SagaRun(LaterRun):
    tools = tuple(SAGAS)
    steps = 30


class Lost(LaterRun):
    tools = ("looked_up",)
    steps = 7


class Due(LaterRun):
    """The worker itself is interrupted, once the action is due."""

    tools = ("timed", "timed_saga")
    steps = 20

    async def prepare(self):
        self.payment["arguments"]["at"] = (self.world.now() + timedelta(hours=1)).isoformat()
        self.held = await self.ledger.run(**self.payment)
        assert self.held.state == "scheduled"
        self.world = self.world.later(3600)

    def call(self, number):
        return run_due_and_get, {"effect_id": self.held.id}


class Reconciling(Due):
    tools = ("accepted",)
    steps = 9

    async def prepare(self):
        self.held = await self.ledger.run(**self.payment)
        assert self.held.state == "pending"
        self.world = self.world.later(60)


LATER_ROUTES = {
    "saga": SagaRun,
    "worker, run_at": Due,
    "reconcile, unknown": Lost,
    "reconcile, pending": Reconciling,
}


def answer_lookups(backend):
    """Have the backend say of an idempotency key whether it has received it."""

    def answer(request):
        key = request.body.get("look_up")
        found = key and any(each.body.get("key") == key for each in list(backend.requests))
        return whole({"found": found})

    backend.otherwise = answer


async def later_trial(world, _, backend, tool, fates, route, at_once=1):
    """Do as `trial` does, and then let a worker and honest staff settle what is left."""
    payment = route(world, None, tool, uuid.uuid4().hex)
    async with payment.opened(), await payment.world.ledger() as payment.target:
        verdict = await meet_fates(payment, fates, at_once)
        whole_action, effects, trails = await _settled(payment, backend)
    keys = _keys_by_tool(backend, payment.ref)
    verdict.outcome = whole_action.state
    given = {result["state"] for result in verdict.results} & {"succeeded", "failed"}
    assert given <= {whole_action.state}, f"{given} did not last: {whole_action}"
    for effect, trail in zip(effects, trails, strict=True):
        sent = keys.pop(effect.tool, []) if not effect.steps else None
        _check_effect(effect, sent, trail)
    assert not keys, f"these were sent with no record: {keys}"
    if whole_action.steps:
        _check_saga(whole_action)
    failures = [e for e in effects if e.state == "failed" and not e.steps and e.tool != "refused"]
    assert len(failures) <= len(verdict.struck), f"no fault explains {failures}"
    return verdict


async def _settled(payment, backend):
    async def no_lease_lives():
        return not await payment.ledger.list(state="started")

    await until(no_lease_lives)
    for minutes in range(5, 55, 5):
        async with await payment.world.later(minutes * 60).ledger() as ledger:
            await ledger.run_due()
            for item in await ledger.inbox():
                assert item.kind == "unknown", item
                assert item.effect.tool not in ("looked_up", "accepted"), "it was not reconciled"
                has_arrived = item.effect.tool in _keys_by_tool(backend, payment.ref)
                is_done = has_arrived and item.effect.tool != "refused"
                await ledger.resolve(item.id, "succeeded" if is_done else "failed")
            effects = await ledger.list()
            if all(each.state in ("succeeded", "failed") for each in effects):
                [whole_action] = [each for each in effects if not each.saga_id]
                trails = await asyncio.gather(*(ledger.audit(each.id) for each in effects))
                return whole_action, effects, trails
    raise AssertionError(f"it never settled: {effects}")


def _keys_by_tool(backend, ref):
    keys = defaultdict(list)
    for body in (request.body for request in list(backend.requests)):
        if body["ref"] == ref:
            keys[body["tool"]].append(body["key"])
    return keys


def _check_effect(effect, keys, trail):
    """`keys` are those that the backend received for the effect's tool. A saga has None."""
    check_trail(effect, trail, counts_sends=keys is not None)
    assert not effect.conflict, effect
    if keys is not None:
        assert {*keys} <= {effect.idempotency_key}, f"{effect.tool} was sent under two keys"
        assert len(keys) <= effect.sends <= (3 if "keyed" in effect.tool else 1), effect
        has_happened = bool(keys) and effect.tool != "refused"
        assert has_happened == (effect.state == "succeeded"), f"its state is false: {effect}"


def _check_saga(saga):
    """Steps ran in order up to the first failure, and each that was done was then undone."""
    plan = SAGAS[saga.tool.removeprefix("timed_")]
    forward = [step for step in saga.steps if not step.undoes]
    done = [step.tool for step in forward if step.state == "succeeded"]
    assert [step.tool for step in forward] == list(plan)[: len(done) + 1], saga.steps
    assert (saga.state == "succeeded") == (done == list(plan)), saga
    undone = [step.undoes for step in saga.steps if step.undoes and step.state == "succeeded"]
    assert undone == (done[::-1] if saga.state == "failed" else []), saga.steps
