"""Real processes, killed and frozen for real."""

import asyncio
import itertools
from dataclasses import replace

import pytest

from tests.faults.torture import torture
from tests.faults.trial import sends, trial
from tests.faults.worker import TOOLS, Fate, Worker, together
from tests.support.apps import User, code, states
from tests.support.stores import query


@pytest.mark.heavy
async def test_fifty_confirmations_from_four_processes_give_one_effect(world, runtime, backend):
    user = User(runtime)
    given = user.options | {"confirmation_id": (await user.chat("once:a")).confirmation.id}
    results = together(world, [[("confirm", given)] * count for count in (13, 13, 12, 12)])
    assert [(result["status"], result["data"]) for result in results] == [
        ("completed", "paid a")
    ] * 50
    assert sum(not result["replayed"] for result in results) == len(backend.requests) == 1


async def test_fault_17_messages_from_two_processes_are_kept_whole(world, runtime):
    options = User(runtime).options
    together(
        world,
        [[("chat", options | {"message": f"undeclared:{p}{n}"}) for n in range(5)] for p in "ab"],
    )
    said = [entry["content"] for entry in await runtime.history("s1")]
    refs = [text.partition(":")[2] for text in said[::3]]
    assert said == [text for ref in refs for text in (f"undeclared:{ref}", f"paid {ref}", "OK")]
    assert len(set(refs)) == 10


@pytest.mark.heavy
@pytest.mark.parametrize("tool", TOOLS)
async def test_a_kill_at_every_step_never_gives_a_second_effect(world, runtime, backend, tool):
    verdicts = []
    for first in itertools.count(1, 4):
        fates = [[Fate("kill", step)] for step in range(first, first + 4)]
        verdicts += await asyncio.gather(*(trial(world, runtime, backend, tool, f) for f in fates))
        if not verdicts[-1].steps:
            break
    # A busy machine adds retries, and so can shift a step's number. Its name stays the same.
    named = {"before the send", "after the send", "in the model"}
    for name in named - {step for verdict in verdicts for step in verdict.steps}:
        verdicts.append(await trial(world, runtime, backend, tool, [Fate("kill", name)]))
    assert len({step for verdict in verdicts for step in verdict.steps}) == 5
    assert ("unknown" in {verdict.outcome for verdict in verdicts}) == (tool != "keyed")


async def test_fault_14_a_finished_call_stands_beside_one_cut_off(world, runtime, backend):
    user = User(runtime)
    chat = ("chat", user.options | {"message": "undeclared:a undeclared:b undeclared:c"})
    with Worker(world, [chat], Fate("kill", "after the send", skip=1)) as worker:
        await asyncio.to_thread(worker.hear)
    result = await user.chat("hello?")
    assert result.message.startswith("OK\n\nAn earlier action, undeclared (ref: a), has succeeded.")
    assert "undeclared (ref: b), has an unknown outcome" in result.message
    assert sorted(state for _, state in states(result)) == ["succeeded", "unknown"]
    assert [len(sends(backend, ref)) for ref in "abc"] == [1, 1, 0]


async def test_a_reader_sees_a_dead_workers_effect_as_unknown(world, runtime, store):
    chat = ("chat", User(runtime).options | {"message": "unasked:a"})
    with Worker(replace(world, lease_ms=60_000), [chat], Fate("kill", "after the send")) as worker:
        await asyncio.to_thread(worker.hear)
    assert [effect.state for effect in await runtime.effects()] == ["started"]
    query(store, "UPDATE onceward_ledger SET lease_until = 1")
    assert len(await runtime.effects("unknown")) == 1
    await runtime.sweep()
    assert query(store, "SELECT state FROM onceward_ledger") == [("unknown",)]


async def test_a_frozen_worker_cannot_start_an_effect(world, runtime, backend):
    user = User(runtime)
    asked = await user.chat("once:a")
    confirm = ("confirm", user.options | {"confirmation_id": asked.confirmation.id})
    with Worker(world, [confirm], Fate("freeze", "after a commit")) as worker:
        await asyncio.to_thread(worker.hear)
        assert (await user.chat("hello?")).confirmation == asked.confirmation
        before = await runtime.history("s1")
        await asyncio.to_thread(worker.thaw)
        assert worker.hear()[0]["error"]["code"] == "SESSION_LEASE_LOST"
    assert (backend.requests, await runtime.history("s1")) == ([], before)


async def test_a_frozen_workers_late_result_is_kept(world, runtime, backend):
    user = User(runtime)
    asked = await user.chat("once:a")
    confirm = ("confirm", user.options | {"confirmation_id": asked.confirmation.id})
    with Worker(world, [confirm], Fate("freeze", "after the send")) as worker:
        await asyncio.to_thread(worker.hear)
        assert code(await user.confirm(asked)) == "TOOL_EXECUTION_UNCERTAIN"
        before = await runtime.history("s1")
        await asyncio.to_thread(worker.thaw)
        assert worker.hear()[0]["error"]["code"] == "SESSION_LEASE_LOST"
    # The worker added nothing to the conversation. The action's own entry has its outcome now.
    settled = {"state": "succeeded", "content": "paid a"}
    expected = [each | settled if each["role"] == "tool" else each for each in before]
    assert await runtime.history("s1") == expected
    assert states(await user.chat("hello?")) == [("once", "succeeded")]
    assert ((await user.confirm(asked)).data, len(backend.requests)) == ("paid a", 1)


@pytest.mark.slow
async def test_a_short_torture(store):
    counts = (await torture(store, 40)).values()
    assert [sum(each[name] for each in counts) for name in ("trials", "violations")] == [40, 0]
