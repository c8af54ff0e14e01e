"""A worker in a process of its own, which meets its fate at one step of a turn.

Its tools post to a backend in the test's process, which is the judge of what was really sent.
"""

import asyncio
import itertools
import logging
import multiprocessing
import os
import resource
import signal
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from agent_runtime.testing import ScriptedModel, call
from agenticai_core.designtime.models import Agent, App, Tool
from onceward._base import http_pool
from onceward.context import current
from onceward.store.heartbeat import Heartbeat
from onceward.store.postgres import PostgresConnection
from onceward.store.sqlite import SqliteConnection
from tests.support.apps import assert_valid

TOOLS = {
    "once": {"effect": "side-effect"},
    "keyed": {"effect": "side-effect", "idempotent": True},
    "unasked": {"effect": "side-effect", "confirm": False},
    "undeclared": {},
}
REVIEWED = {"reviewed": {"review": True}, "keyed_reviewed": {"review": True, "idempotent": True}}

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        "onceward.app.compile.program",
        "onceward._base.http_pool",
        "jsonschema_rs",
        "psycopg",
        "pytest",
    ]
)


@dataclass(frozen=True)
class World:
    store: str
    backend: str
    lease_ms: int = 300
    ahead_s: int = 0

    async def runtime(self, step=None):
        async def pay(ref: str):
            scope = current.get()
            await passing("before the send")
            body = {"ref": ref, "key": scope.idempotency_key}
            async with (await http_pool.client(fresh=True)).post(self.backend, json=body):
                await passing("after the send")
            return f"paid {ref}"

        async def reply(request):
            """`once:a keyed:b` calls two tools. Anything else is answered."""
            assert_valid(request.messages)
            await passing("in the model")
            last = request.messages[-1]
            wishes = [word.split(":") for word in last["content"].split() if last["role"] == "user"]
            return [
                call(tool, ref=ref[0]) for tool, *ref in wishes if ref and tool in TOOLS | REVIEWED
            ] or "OK"

        async def passing(name):
            if step:  # in the store's thread, so that a freeze holds no lock of SQLite's
                await runtime._engine.database.submit(lambda _: step(name))

        for name, declared in (TOOLS | REVIEWED).items():
            Tool.register(name, **declared)(pay)
        agent = Agent(name="Payer", tools=[*TOOLS, *REVIEWED])
        runtime = await App(
            name="Faults", agents=[agent], session={"lease_ms": self.lease_ms}
        ).runtime(
            session_store=self.store,
            model=ScriptedModel(*[reply] * 20_000),
            now=lambda: datetime.now(UTC) + timedelta(seconds=self.ahead_s),
        )
        return runtime

    def later(self, seconds):
        return replace(self, ahead_s=self.ahead_s + seconds)


@dataclass(frozen=True)
class Fate:
    kind: str
    """`kill`, `freeze` or `fill the disk`."""
    step: int | str
    """A step's number, or its name."""
    skip: int = 0
    """How many steps of that name pass first."""


class Worker:
    """Makes `calls`, each a method and its arguments, all at once."""

    def __init__(self, world, calls, fate=None, barrier=None):
        self._pipe, theirs = processes.Pipe(duplex=False)
        self._process = processes.Process(target=_main, args=(world, calls, fate, barrier, theirs))
        self._process.start()
        theirs.close()

    def hear(self):
        """The name of the step at which it met its fate, or its results, or None if it died."""
        assert self._pipe.poll(90), "the worker hangs"
        try:
            return self._pipe.recv()
        except EOFError:
            return None

    def thaw(self):
        """Wake it until it speaks, since it may not have stopped yet."""
        while not self._pipe.poll(0.02):
            with suppress(ProcessLookupError):  # it spoke and ended after the poll
                os.kill(self._process.pid, signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._process.close()
        self._pipe.close()


def together(world, batches):
    barrier = processes.Barrier(len(batches))
    with ExitStack() as stack:
        patient = replace(world, lease_ms=10_000)
        workers = [stack.enter_context(Worker(patient, b, barrier=barrier)) for b in batches]
        return [result for worker in workers for result in worker.hear()]


def _main(world, calls, fate, barrier, pipe):
    logging.disable()
    numbers, skipped = itertools.count(1), itertools.count()

    def step(name):
        if not fate or (fate.kind == "freeze" and name == "before a commit"):
            return
        if fate.step == next(numbers) or (fate.step == name and next(skipped) == fate.skip):
            pipe.send(name)
            if fate.kind == "fill the disk":
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            else:
                # To this thread. Sent to the process, it could let this one take a lock first.
                signal.raise_signal(signal.SIGKILL if fate.kind == "kill" else signal.SIGSTOP)

    async def work():
        runtime = await world.runtime(step)
        for connection in (SqliteConnection, PostgresConnection):
            connection.transact = _stepping(connection.transact, step)
        Heartbeat._renew = _noting(Heartbeat._renew)
        if barrier:
            barrier.wait()
        results = await asyncio.gather(*(getattr(runtime, name)(**given) for name, given in calls))
        pipe.send([result.to_dict() for result in results])
        os._exit(0)

    asyncio.run(work())


def _stepping(transact, step):
    def stepping(self, work, *, write):
        if not write:
            return transact(self, work, write=False)

        def counted(name):
            if not _renewal.is_in_hand:
                step(name)

        _renewal.is_in_hand = False
        result = transact(self, lambda: (work(), counted("before a commit"))[0], write=True)
        counted("after a commit")
        return result

    return stepping


_renewal = threading.local()


def _noting(renew):
    """Renewals come by the clock, so counting them would give each step another number."""

    def noting(*arguments):
        _renewal.is_in_hand = True
        return renew(*arguments)

    return noting
