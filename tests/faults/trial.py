"""One payment, the fates that its workers meet, and the promise checked afterwards."""

import asyncio
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

from agent_runtime import Result
from tests.faults.worker import Worker
from tests.support.apps import User, code


@dataclass
class Verdict:
    struck: list
    """The kind of each fate that struck. One that came too late is not listed."""
    steps: list
    outcome: str


def sends(backend, ref):
    return [request.body["key"] for request in list(backend.requests) if request.body["ref"] == ref]


async def trial(world, runtime, backend, tool, fates):
    """An AssertionError is a violation."""
    ref = uuid.uuid4().hex
    user, struck, steps, seen = User(runtime, ref, ref), [], [], []
    if tool in ("once", "keyed"):
        method, given = (
            "confirm",
            {"confirmation_id": (await user.chat(f"{tool}:{ref}")).confirmation.id},
        )
    else:
        method, given = "chat", {"message": f"{tool}:{ref}", "request_id": "r1"}
    given |= user.options

    with ExitStack() as workers:
        frozen = []
        for fate in fates:
            worker = workers.enter_context(Worker(world, [(method, given)], fate))
            if isinstance(heard := await asyncio.to_thread(worker.hear), str):
                struck.append(fate.kind)
                steps.append(heard)
                frozen += [worker] * (fate.kind == "freeze")
                heard = None if fate.kind == "freeze" else await asyncio.to_thread(worker.hear)
            seen += map(Result.model_validate, heard or ())
        seen.append(await getattr(runtime, method)(**given))
        for worker in frozen:
            await asyncio.to_thread(worker.thaw)
            seen += map(Result.model_validate, await asyncio.to_thread(worker.hear))

    last, keys = await getattr(runtime, method)(**given), sends(backend, ref)
    assert len(set(keys)) <= 1, f"two keys were sent: {keys}"
    assert len(keys) <= (3 if tool == "keyed" else 1), f"it was sent {len(keys)} times"
    [effect] = last.effects
    if last.status == "completed":
        assert (effect.state, last.data) == ("succeeded", f"paid {ref}")
        assert keys, "a success that was never sent"
    else:
        assert (code(last), effect.state) == ("TOOL_EXECUTION_UNCERTAIN", "unknown"), last
        assert all(result.status != "completed" for result in seen), "a success was lost"
        assert tool != "keyed" or len(steps) >= 3, "an idempotent call was not completed"
    after = await user.chat("hello?")
    assert after.message == "OK", after
    assert sends(backend, ref) == keys
    return Verdict(struck, steps, effect.state)
