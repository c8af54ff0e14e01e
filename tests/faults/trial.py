"""One payment, the fates that its workers meet, and the promise checked afterwards."""

import asyncio
import itertools
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field

from onceward import ErrorCode, OncewardError
from onceward.ledger.moves import Move
from onceward.store.scheduler import TIME_LIMIT
from tests.faults.routes import Conversation
from tests.faults.worker import REVIEWED, TOOLS, Worker, processes

LEGAL_MOVES = {(origin, move.target) for move in Move for origin in move.origins or [None]}


@dataclass
class Verdict:
    struck: list = field(default_factory=list)
    """The kind of each fate that struck. One that came too late is not listed."""
    steps: list = field(default_factory=list)
    results: list = field(default_factory=list)
    """What each caller that lived was given."""
    outcome: str = ""


def sends(backend, ref):
    return [request.body["key"] for request in list(backend.requests) if request.body["ref"] == ref]


async def trial(world, runtime, backend, tool, fates, route=Conversation, at_once=1):
    """Give each fate a worker, `at_once` at a time. An AssertionError is a violation.

    A fate of None leaves its worker alone.
    """
    payment = route(world, runtime, tool, uuid.uuid4().hex)
    async with payment.opened():
        verdict = await meet_fates(payment, fates, at_once)
        verdict.outcome = await payment.ask_as_user()
        keys = sends(backend, payment.ref)
        await payment.go_on()
        assert sends(backend, payment.ref) == keys, "it was sent again after its last outcome"
        effect = await payment.effect()
        trail = await payment.ledger.audit(effect.id)
    _check_sends(effect, keys)
    _check_outcome(payment, effect, verdict)
    check_trail(effect, trail)
    if tool in REVIEWED:
        _check_review(effect, trail, verdict.results)
    return verdict


async def meet_fates(payment, fates, at_once):
    """Run the workers, repeat their call in this process, and then wake the frozen ones."""
    verdict, frozen, callers = Verdict(), [], itertools.count()
    with ExitStack() as stack:
        for first in range(0, len(fates), at_once):
            rivals = fates[first : first + at_once]
            barrier = processes.Barrier(len(rivals)) if len(rivals) > 1 else None
            workers = [
                stack.enter_context(
                    Worker(payment.world, [payment.call(next(callers))], fate, barrier)
                )
                for fate in rivals
            ]
            for worker, fate in zip(workers, rivals, strict=True):
                heard = await asyncio.to_thread(worker.hear)
                assert heard, "a worker crashed"
                if isinstance(heard, str):
                    verdict.struck.append(fate.kind)
                    verdict.steps.append(heard)
                    frozen += [worker] * (fate.kind == "freeze")
                    heard = None if fate.kind == "freeze" else await asyncio.to_thread(worker.hear)
                verdict.results += heard or ()
        verdict.results.append(await payment.make_call(next(callers)))
        for worker in frozen:
            verdict.results += await asyncio.to_thread(_results_after_thaw, worker)
    return verdict


def _results_after_thaw(worker):
    worker.thaw()
    try:
        results = worker.hear()
    except OncewardError as error:
        # On a busy machine, a freeze can outlast the time that a call waits for its database.
        is_late = time.monotonic() - worker.started_at >= TIME_LIMIT
        if is_late and error.code is ErrorCode.SESSION_STORE_UNAVAILABLE:
            return []
        raise
    assert results, "a thawed worker crashed"
    return results


def _is_idempotent(effect):
    return (TOOLS | REVIEWED)[effect.tool].get("idempotent", False)


def _check_sends(effect, keys):
    assert len(set(keys)) <= 1, f"two keys were sent: {keys}"
    assert len(keys) <= (3 if _is_idempotent(effect) else 1), f"it was sent {len(keys)} times"
    assert len(keys) <= effect.sends, "a send was never claimed"
    assert keys or effect.state != "succeeded", "a success that was never sent"


def _check_outcome(payment, effect, verdict):
    assert verdict.outcome == effect.state, f"the user was given {verdict.outcome}: {effect}"
    given = {payment.state_in(result) for result in verdict.results}
    assert given & {"succeeded", "failed", "declined"} <= {effect.state}, f"{given} did not last"
    if effect.state == "succeeded":
        assert effect.data == f"paid {payment.ref}"
    elif effect.state == "declined":
        assert (payment.can_be_declined, effect.sends) == (True, 0), effect
    else:
        assert effect.state == "unknown", effect
        assert len(verdict.struck) >= effect.sends, (
            "an outcome was lost with no fault to explain it"
        )
        assert effect.sends == 3 or not _is_idempotent(effect), "an idempotent call was given up"


def check_trail(effect, trail, counts_sends=True):
    """The trail is an unbroken chain of legal moves to the effect's state, and has every claim."""
    moves = [(entry.from_state, entry.to_state) for entry in trail]
    states = [None, *(entry.to_state for entry in trail)]
    assert moves == list(itertools.pairwise(states)), f"the audit trail is broken: {moves}"
    assert set(moves) <= LEGAL_MOVES, f"the audit trail has an illegal move: {moves}"
    assert states[-1] == effect.state, f"the audit trail does not end in {effect.state}: {moves}"
    if counts_sends:
        assert states.count("started") == effect.sends, (
            f"{effect.sends} sends were claimed: {moves}"
        )


def _check_review(effect, trail, results):
    """One reviewer decided, and every caller was told which."""
    deciders = [(entry.role, entry.by) for entry in trail if entry.from_state == "awaiting_review"]
    assert deciders == [("staff", effect.reviewer_id)], f"the review was decided by {deciders}"
    named = {result["reviewerId"] for result in results}
    assert named == {effect.reviewer_id}, f"callers were told that {named} had decided"
