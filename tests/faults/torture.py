"""`make torture`: many trials with random fates, and a table of what came of them."""

import asyncio
import itertools
import random
import sys
import tempfile
import traceback
from collections import Counter, defaultdict

from tests.faults.later import LATER_ROUTES, answer_lookups, later_trial
from tests.faults.routes import ROUTES
from tests.faults.trial import trial
from tests.faults.worker import Fate, World
from tests.support.model_server import ModelServer
from tests.support.stores import running_postgres

AT_ONCE = 6
EVERY_ROUTE = ROUTES | LATER_ROUTES
KINDS = [(name, tool) for name, route in EVERY_ROUTE.items() for tool in route.tools]
COLUMNS = (
    "trials",
    "races",
    "kills",
    "freezes",
    "succeeded",
    "failed",
    "unknown",
    "declined",
    "violations",
)


async def torture(store, trials, seed=0):
    """Return counts by route and tool. Those take turns, and the seed decides each one's fates."""
    chance, counts = random.Random(seed), defaultdict(Counter)
    kinds = itertools.islice(itertools.cycle(KINDS), trials)
    plans = [(name, tool, *_plan(chance, EVERY_ROUTE[name].steps)) for name, tool in kinds]
    with ModelServer() as backend:
        answer_lookups(backend)
        world = World(store, backend.url)

        async def work():
            while plans:
                name, tool, fates, rivals = plan = plans.pop()
                tally = counts[name, tool]
                tally.update(trials=1, races=int(rivals > 1))
                try:
                    verdict = await (trial if name in ROUTES else later_trial)(
                        world, runtime, backend, tool, fates, EVERY_ROUTE[name], rivals
                    )
                except Exception:
                    print(plan, traceback.format_exc(), file=sys.stderr)
                    tally["violations"] += 1
                else:
                    tally.update([verdict.outcome, *(f"{kind}s" for kind in verdict.struck)])

        async with await world.runtime() as runtime:
            await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return counts


def _plan(chance, steps):
    """Return the fates of a trial's workers, and how many of them are released together."""

    def kill():
        return Fate("kill", chance.randint(1, steps))

    def freeze():  # it has fewer steps to choose from, since none is inside a transaction
        return Fate("freeze", chance.randint(1, steps - 2))

    more = [chance.choice([kill, freeze])() for _ in range(chance.randint(0, 2))]
    if chance.random() < 0.3:
        return [*(chance.choice([kill(), freeze(), None]) for _ in range(2)), *more], 2
    return [*[freeze()] * (chance.random() < 0.25), kill(), *more], 1


def _print_row(database, route, tool, cells):
    print(f"{database:11}{route:21}{tool:14}", *(f"{cell:>10}" for cell in cells), flush=True)


def main(trials, seed=0):
    violations = 0
    _print_row("database", "route", "tool", COLUMNS)
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        stores = {"SQLite": f"sqlite:///{folder}/state.db", "PostgreSQL": postgres.new_store()}
        for database, store in stores.items():
            counts = asyncio.run(torture(store, trials, seed))
            total = sum(counts.values(), Counter())
            for kind, tally in [*sorted(counts.items()), (("all", ""), total)]:
                _print_row(database, *kind, [tally[name] for name in COLUMNS])
            violations += total["violations"]
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
