"""Reviewers in processes of their own."""

import asyncio
import itertools

import pytest

from tests.faults.trial import sends
from tests.faults.worker import REVIEWED, Fate, Worker, together
from tests.support.apps import User, until

pytestmark = pytest.mark.heavy


async def held(runtime, tool, ref):
    user = User(runtime, ref, ref)
    [effect] = (await user.confirm(await user.chat(f"{tool}:{ref}"))).effects
    assert effect.state == "awaiting_review"
    return user, {"effect_id": effect.id, "approve": True}


async def test_two_reviewers_at_one_moment_give_one_effect(world, runtime, backend):
    reviews = [(await held(runtime, "reviewed", f"r{n}"))[1] for n in range(10)]
    batches = [[("review", each | {"reviewer_id": who}) for each in reviews] for who in "ab"]
    together(world.later(2 * 86_400), batches)
    assert [len(sends(backend, f"r{n}")) for n in range(10)] == [1] * 10
    assert {effect.state for effect in await runtime.effects()} == {"succeeded"}


@pytest.mark.parametrize("tool", REVIEWED)
async def test_no_kill_of_a_reviewer_gives_a_second_effect(world, runtime, backend, tool):
    async def has_settled():
        return not await runtime.effects("started")

    endings = set()
    for step in itertools.count(1):
        user, review = await held(runtime, tool, ref := f"r{step}")
        with Worker(
            world, [("review", review | {"reviewer_id": "a"})], Fate("kill", step)
        ) as worker:
            if not isinstance(await asyncio.to_thread(worker.hear), str):
                break
        await runtime.review(**review, reviewer_id="b")
        await until(has_settled)
        [effect] = (await user.chat("hello?")).effects
        endings.add(effect.state)
        keys = sends(backend, ref)
        assert len(set(keys) if tool == "keyed_reviewed" else keys) <= 1
        assert keys or effect.state == "unknown"
    assert endings == ({"succeeded", "unknown"} if tool == "reviewed" else {"succeeded"})


async def test_no_kill_of_the_users_worker_skips_the_review(world, runtime, backend):
    for step in itertools.count(1):
        user = User(runtime, ref := f"r{step}", ref)
        asked = await user.chat(f"reviewed:{ref}")
        confirm = ("confirm", user.options | {"confirmation_id": asked.confirmation.id})
        with Worker(world, [confirm], Fate("kill", step)) as worker:
            if not isinstance(await asyncio.to_thread(worker.hear), str):
                break
        assert [effect.state for effect in (await user.confirm(asked)).effects] == [
            "awaiting_review"
        ]
        assert sends(backend, ref) == []
        await runtime.review(asked.confirmation.id, "a", True)
        assert len(sends(backend, ref)) == 1
    assert step > 5
