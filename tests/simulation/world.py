"""One simulated world: processes with the real ledger and worker, and the people who call them."""

import asyncio
import itertools
import logging
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from onceward import ErrorCode, Ledger, OncewardError
from onceward._base.logs import log
from tests.simulation.backend import LOOKUP_IS_DOWN, Backend
from tests.simulation.checks import Checks
from tests.simulation.faults import Chance
from tests.simulation.scheduler import Process, SimulatedLoop, spawn_outside
from tests.simulation.storage import SimulatedDatabase
from tests.simulation.tools import ALONE, KINDS, SAGA, tools_of

ACTIONS = 80
STORM = 240
"""The seconds in which users act and faults strike."""
CALM = 500
"""The seconds that everything then has to settle."""
EXPECTED_ERRORS = {
    ErrorCode.SESSION_STORE_UNAVAILABLE,
    ErrorCode.TOOL_EXECUTION_UNCERTAIN,
    ErrorCode.CONFIRMATION_STALE,
    ErrorCode.INPUT_INVALID,
}


@dataclass
class Report:
    seed: int
    faults: Counter
    endings: Counter
    """How many effects ended in each state."""
    violations: list
    log: list


def simulate(seed):
    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        return runner.run(_live(seed))


async def _live(seed):
    world = World(seed)
    handlers, log.handlers = log.handlers, [_Crashes(world.checks)]
    propagates, log.propagate = log.propagate, False
    try:
        endings = await world.run()
        chance, violations = world.chance, list(world.checks.violations)
        return Report(seed, chance.faults, endings, violations, list(chance.log))
    finally:
        await world.end()
        log.handlers, log.propagate = handlers, propagates


class _Crashes(logging.Handler):
    """A background task that ends in anything but an error of the database is a violation."""

    def __init__(self, checks):
        super().__init__(logging.ERROR)
        self._checks = checks

    def emit(self, record):
        error = record.exc_info and record.exc_info[1]
        is_expected = isinstance(error, OncewardError) or LOOKUP_IS_DOWN in record.getMessage()
        self._checks.require(is_expected, "a process", self.format(record))


class World:
    def __init__(self, seed):
        self.chance = Chance(seed)
        self.database = SimulatedDatabase(self.chance)
        self.checks = Checks(self.chance, self.database.connection)
        self.database.on_commit = self.checks.on_commit
        self.database.on_power_cut = self._after_power_cut
        self.backend = Backend(self.chance, self.checks, self._send_webhook)
        self._processes, self._ledgers = [], {}
        self._version, self._keys = 1, itertools.count(1)

    async def run(self):
        chance = self.chance
        for place in range(3):
            spawn_outside(self._supervise(place))
        for _ in range(2):
            spawn_outside(self._staff())
        for number in range(ACTIONS):
            spawn_outside(self._user(f"order-{number}"))
        await asyncio.sleep(STORM)
        chance.is_calm = True
        await asyncio.sleep(CALM)
        records = await self._call(lambda ledger: ledger.list(limit=1000))
        self.checks.at_the_end(records, await self._call(lambda ledger: ledger.inbox()))
        return Counter(str(record.state) for record in records)

    async def end(self):
        """Let the stopped processes run again, only so that their tasks can be cancelled."""
        self.chance.is_calm = self.database.is_gone = True
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        for process in self._processes:
            process.resume()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        self.database.end()

    def _after_power_cut(self):
        for process in self._processes:
            process.kill()
        self.checks.after_power_cut()

    async def _supervise(self, place):
        """Keep one process running. In the calm, two of them run the app's two versions."""
        chance = self.chance
        while True:
            if chance.strikes("change of version", 0.15):
                self._version = 3 - self._version
            is_final = chance.is_calm
            version = place % 2 + 1 if is_final else self._version
            self._processes.append(process := Process(f"process-{len(self._processes)}"))
            process.spawn(self._open(process, version))
            while not process.is_dead and is_final == chance.is_calm:
                await asyncio.sleep(1)
            await asyncio.sleep(0 if process.is_dead else 150)  # Any freeze is over by then.
            process.kill()
            self._ledgers.pop(process, None)
            await asyncio.sleep(chance.a_while(5))
            if chance.is_calm and place == 2:
                return

    async def _open(self, process, version):
        self._ledgers[process] = await Ledger.open(
            self.database,
            tools=tools_of(self.backend, version),
            release=str(version),
            now=self.chance.now,
            env={},
        )

    async def _call(self, request):
        """Make a request of some process. Return its answer, its error, or None after a timeout."""
        while not (healthy := [each for each in self._ledgers.items() if not each[0].is_stopped]):
            await asyncio.sleep(1)
        process, ledger = self.chance.choice(healthy)
        answer = asyncio.get_running_loop().create_future()

        async def serve():
            try:
                result = await request(ledger)
            except Exception as error:
                is_expected = isinstance(error, OncewardError) and error.code in EXPECTED_ERRORS
                self.checks.require(is_expected, process.name, f"a call raised {error!r}")
                result = error
            if hasattr(result, "state"):
                self.checks.on_told(result)
            answer.set_result(result)

        process.spawn(serve())
        await asyncio.wait([answer], timeout=20)
        return answer.result() if answer.done() else None

    async def _insist(self, request, times=3):
        """Repeat a request until it gets an answer, and return that, or else None."""
        for _ in range(times):
            if (answer := await self._call(request)) and not isinstance(answer, Exception):
                return answer
            await asyncio.sleep(self.chance.a_while(10))
        return None

    async def _user(self, order):
        chance = self.chance
        await asyncio.sleep(chance.uniform(0, STORM * 0.7))
        name = SAGA if chance.random() < 0.3 else chance.choice(ALONE).name
        arguments = {"order": order}
        if name != SAGA and KINDS[name].is_scheduled:
            arguments["at"] = (chance.now() + timedelta(seconds=chance.a_while(100))).isoformat()
        spawn_outside(self._ask_for(name, arguments))
        if chance.strikes("the same request under a new key", 0.2, order):
            await asyncio.sleep(chance.a_while(100))
            await self._ask_for(name, arguments)

    async def _ask_for(self, name, arguments):
        chance, user = self.chance, {"user_id": "user"}
        asked = {"key": f"key-{next(self._keys)}", **user}
        if not (effect := await self._insist(lambda it: it.propose(name, arguments, **asked))):
            return
        await asyncio.sleep(chance.a_while(0.3))
        if chance.strikes("cancellation", 0.15, effect.id):
            withdraw = chance.choice([Ledger.cancel, Ledger.cancel, Ledger.decline])
            spawn_outside(self._after(100, lambda it: withdraw(it, effect.id, **user)))
        if chance.random() < 0.03:
            return

        def approve(ledger):
            self.checks.approved.add(effect.id)
            if chance.random() < 0.5:
                return ledger.approve(effect.id, **user)
            return ledger.run(name, arguments, **asked)

        for fault, longest in ("double click", 0.05), ("repeated approval", 300):
            if chance.strikes(fault, 0.25, effect.id):
                spawn_outside(self._after(longest, approve, chance.uniform(0, longest)))
        await self._insist(approve)

    async def _after(self, longest, request, delay=None):
        await asyncio.sleep(self.chance.a_while(longest) if delay is None else delay)
        await self._insist(request)

    async def _staff(self):
        """Work through the inbox. Staff are honest, slow, and unaware of each other."""
        chance = self.chance
        while not chance.is_calm:
            await asyncio.sleep(chance.uniform(1, 25))
            for item in await self._insist(lambda ledger: ledger.inbox(), 1) or ():
                if item.effect and chance.strikes("racing staff", 0.3, item.id):
                    spawn_outside(self._after(20, lambda it, item=item: self._decide(it, item)))

    def _decide(self, ledger, item):
        chance, effect = self.chance, item.effect
        shown = {"by": "staff", "revision": chance.choice([effect.revision, None])}
        if item.kind == "review":
            approves = chance.random() < 0.8
            self.checks.reviewed |= {effect.id} if approves else set()
            return ledger.review(effect.id, "staff", approves)
        if item.kind == "partial" and chance.random() < 0.8:
            return ledger.retry(effect.id, **shown)
        if item.kind == "partial":
            return ledger.resolve(effect.id, "failed", **shown)
        operation = self.backend.operations.get(effect.idempotency_key)
        status = (operation and operation.status) or "failed"
        if item.kind == "unknown" and status != "accepted":
            return ledger.resolve(effect.id, status, **shown)
        return ledger.get(effect.id)

    def _send_webhook(self, operation, name, outcome):
        """Deliver a report again and again, until the app acknowledges it."""

        async def complete(ledger):
            self.chance.note(f"webhook: {operation} has {outcome}")
            return await ledger.complete(operation.tool, name, outcome) or "kept"

        spawn_outside(self._insist(complete, times=1000))
