"""A worker in a process of its own, which meets its fate at one step of a call.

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
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from agent_runtime.testing import ScriptedModel, call
from agenticai_core.designtime.models import Agent, App, Tool
from onceward import Failed, Ledger, OncewardError, Pending, Saga, Step, Succeeded, ToolError, tool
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
SAGAS = {
    "saga": {"once": "keyed_undo_once", "keyed": "keyed_undo", "looked_up": None},
    "saga_undone": {"once": "keyed_undo_once", "keyed": "keyed_undo", "refused": None},
}
"""Each saga's steps, with their undos."""

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        "onceward.app.compile.program",
        "onceward.app.standalone",
        "onceward.store.postgres",
        "agent_runtime.testing",
        "agenticai_core.designtime.models",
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
    ledger_app: str | None = None
    """If set, workers open the ledger alone under this name, and have no runtime."""
    has_later: bool = False
    """Whether that ledger also has the tools that finish later."""

    async def runtime(self, step=None):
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
            await _pass_step(runtime.ledger, step, name)

        for name, declared in (TOOLS | REVIEWED).items():
            Tool.register(name, **declared)(self._payment(passing))
        agent = Agent(name="Payer", tools=[*TOOLS, *REVIEWED])
        runtime = await App(
            name="Faults", agents=[agent], session={"lease_ms": self.lease_ms}
        ).runtime(
            session_store=self.store,
            model=ScriptedModel(*[reply] * 20_000),
            now=self.now,
        )
        return runtime

    async def ledger(self, step=None, has_tools=True):
        """It has no background worker, whose steps would come by the clock."""

        async def passing(name):
            await _pass_step(ledger, step, name)

        pay = self._payment(passing)
        tools = {name: tool(pay, name=name, **how) for name, how in (TOOLS | REVIEWED).items()}
        tools = (
            [*tools.values(), *self._later_tools(tools, passing)]
            if self.has_later
            else [*tools.values()]
        )
        ledger = await Ledger.open(
            self.store,
            tools=tools if has_tools else [],
            app=self.ledger_app,
            lease=timedelta(milliseconds=self.lease_ms),
            now=self.now,
            worker=False,
        )
        return ledger

    def later(self, seconds):
        return replace(self, ahead_s=self.ahead_s + seconds)

    def now(self):
        return datetime.now(UTC) + timedelta(seconds=self.ahead_s)

    def _payment(self, passing):
        async def pay(ref: str):
            scope = current.get()
            await passing("before the send")
            body = {"ref": ref, "key": scope.idempotency_key, "tool": scope.tool}
            async with (await http_pool.client(fresh=True)).post(self.backend, json=body):
                await passing("after the send")
            return f"paid {ref}"

        return pay

    def _later_tools(self, plain, passing):
        pay = self._payment(passing)

        async def timed(ref: str, at: datetime):
            return await pay(ref)

        async def accepted(ref: str) -> Pending:
            return Pending(await pay(ref))

        async def refused(ref: str):
            raise ToolError(await pay(ref))

        async def look_up(effect):
            body = {"ref": None, "look_up": effect.idempotency_key}
            async with (await http_pool.client(fresh=True)).post(self.backend, json=body) as reply:
                is_found = (await reply.json())["found"]
            await passing("after a lookup")
            return Succeeded() if is_found else Failed(not_found=True)

        made = plain | {
            "refused": refused,
            "looked_up": tool(pay, name="looked_up", reconcile=look_up),
        }
        made |= {
            n: tool(pay, name=n, idempotent=True, effect="side-effect")
            for n in ("keyed_undo", "keyed_undo_once")
        }
        steps = {
            name: [Step(made[step], undo=made.get(undo)) for step, undo in plan.items()]
            for name, plan in SAGAS.items()
        }
        return [
            *(Saga(name, steps=steps[name]) for name in SAGAS),
            Saga("timed_saga", steps=steps["saga"], run_at="at"),
            tool(timed, run_at="at"),
            tool(accepted, reconcile=look_up),
            made["looked_up"],
        ]


async def _pass_step(ledger, step, name):
    if step:  # in the store's thread, so that a freeze holds no lock of SQLite's
        await ledger.internal.resources.database.submit(lambda _: step(name))


def perform(target, action, given):
    """`action` names a method of the runtime or ledger, or is a function that takes it first."""
    return action(target, **given) if callable(action) else getattr(target, action)(**given)


@dataclass(frozen=True)
class Fate:
    kind: str
    """`kill`, `freeze` or `fill the disk`."""
    step: int | str
    """A step's number, or its name."""
    skip: int = 0
    """How many steps of that name pass first."""


class Worker:
    """Makes `calls`, each an action for `perform` and its arguments, all at once."""

    def __init__(self, world, calls, fate=None, barrier=None):
        self._pipe, theirs = processes.Pipe(duplex=False)
        self._process = processes.Process(target=_main, args=(world, calls, fate, barrier, theirs))
        self.started_at = time.monotonic()
        self._process.start()
        theirs.close()

    def hear(self):
        """The name of the step at which it met its fate, or its results, or None if it died.

        An `OncewardError` that its call raised is raised here.
        """
        assert self._pipe.poll(90), "the worker hangs"
        try:
            heard = self._pipe.recv()
        except EOFError:
            return None
        if isinstance(heard, OncewardError):
            raise heard
        return heard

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
        is_alone = bool(world.ledger_app)
        target = await (world.ledger if is_alone else world.runtime)(step)
        for connection in (SqliteConnection, PostgresConnection):
            connection.transact = _stepping(connection.transact, step, counts_reads=is_alone)
        Heartbeat._renew = _noting_renewals(Heartbeat._renew)
        PostgresConnection.execute = _noting_signals(PostgresConnection.execute)
        if barrier:
            barrier.wait()
        try:
            results = await asyncio.gather(*(perform(target, *each) for each in calls))
            pipe.send([result.to_dict() for result in results])
        except OncewardError as error:
            pipe.send(error)
        os._exit(0)

    asyncio.run(work())


def _stepping(transact, step, counts_reads):
    """The ledger alone claims on the strength of a read, so a freeze there must be tried too."""

    def stepping(self, work, *, write, **how):
        def counted(name):
            if not _chore.is_in_hand:
                step(name)

        _chore.is_in_hand = False
        if not write:
            result = transact(self, work, write=False)
            if counts_reads:
                counted("after a read")
            return result

        result = transact(self, lambda: (work(), counted("before a commit"))[0], write=True, **how)
        counted("after a commit")
        return result

    return stepping


_chore = threading.local()
"""Lease renewals and signals to other processes come by the clock, beside the call's own work.

Counting them would give each step another number, and could freeze the call inside a transaction.
"""


def _noting_renewals(renew):
    def noting(*arguments, **named):
        _chore.is_in_hand = True
        return renew(*arguments, **named)

    return noting


def _noting_signals(execute):
    def noting(self, statement, values):
        if "pg_notify" in statement:
            _chore.is_in_hand = True
        return execute(self, statement, values)

    return noting
