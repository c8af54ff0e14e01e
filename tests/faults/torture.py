"""`make torture`: many trials with random fates, and a table of what came of them."""

import asyncio
import random
import sys
import tempfile
import traceback
from collections import Counter, defaultdict

from tests.faults.trial import trial
from tests.faults.worker import TOOLS, Fate, World
from tests.support.model_server import ModelServer, whole
from tests.support.stores import running_postgres

AT_ONCE = 6
COLUMNS = ("trials", "kills", "freezes", "succeeded", "unknown", "violations")


async def torture(store, trials, seed=0):
    """Counts by tool. The first fate of each trial always strikes."""
    chance, counts = random.Random(seed), defaultdict(Counter)
    plans = [(tool, _fates(chance)) for tool in chance.choices(list(TOOLS), k=trials)]
    with ModelServer() as backend:
        backend.otherwise = whole({})
        world = World(store, backend.url)

        async def work():
            while plans:
                tool, fates = plans.pop()
                counts[tool]["trials"] += 1
                try:
                    verdict = await trial(world, runtime, backend, tool, fates)
                except Exception:
                    print(tool, fates, traceback.format_exc(), file=sys.stderr)
                    counts[tool]["violations"] += 1
                else:
                    counts[tool].update([verdict.outcome, *(f"{kind}s" for kind in verdict.struck)])

        async with await world.runtime() as runtime:
            await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return counts


def _fates(chance):
    first = Fate("kill", chance.randint(1, 11))
    more = [Fate(chance.choice(["kill", "freeze"]), chance.randint(1, 8)) for _ in range(2)]
    freeze = [Fate("freeze", chance.randint(1, 6))] * (chance.random() < 0.15)
    return [*freeze, first, *more[: chance.randint(0, 2)]]


def main(trials):
    total = Counter()
    print(f"{'database':12}{'tool':12}", *(f"{name:>10}" for name in COLUMNS))
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        stores = {"SQLite": f"sqlite:///{folder}/state.db", "PostgreSQL": postgres.new_store()}
        for database, store in stores.items():
            for tool, counts in sorted(asyncio.run(torture(store, trials)).items()):
                print(
                    f"{database:12}{tool:12}",
                    *(f"{counts[name]:>10}" for name in COLUMNS),
                    flush=True,
                )
                total += counts
    print(f"{'all':24}", *(f"{total[name]:>10}" for name in COLUMNS))
    return bool(total["violations"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
