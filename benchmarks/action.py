"""The CPU that one guarded action costs on SQLite, beside a DBOS workflow of one step.

Each measurement has a process and a database file of its own. Both sides do the same work under a
new key and new arguments each time, and sync every commit. Each is measured async and sync, and the
ratio compares the faster form of each. DBOS is also measured with its file in WAL mode, which the
ledger uses and DBOS does not choose by itself. The last row is a floor: the statements that the
ledger ran, replayed by `sqlite3` with no other code, thread or event loop.
"""

import argparse
import asyncio
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from benchmarks.peers.run import QUIET, ROOT

WARM_UP, ACTIONS = 50, 300
refunded = []


def refund(order: str) -> str:
    """Refund an order."""
    refunded.append(order)
    return f"refunded {order}"


async def refund_async(order: str) -> str:
    """Refund an order."""
    return refund(order)


def cpu_ms(act):
    """Return the mean CPU of the whole process for `act(key, order)`, and check every result."""
    for number in range(WARM_UP + ACTIONS):
        if number == WARM_UP:
            began = time.process_time()
        assert act(f"job-{number}", f"A{number}") == f"refunded A{number}"
    return (time.process_time() - began) * 1000 / ACTIONS


async def cpu_ms_async(act):
    for number in range(WARM_UP + ACTIONS):
        if number == WARM_UP:
            began = time.process_time()
        assert await act(f"job-{number}", f"A{number}") == f"refunded A{number}"
    return (time.process_time() - began) * 1000 / ACTIONS


# Each side imports its library late, so that neither's garbage collector walks the other's objects.
def ledger_sync(file):
    from onceward import Ledger, tool

    def act(key, order):
        return ledger.run("refund", {"order": order}, user_id="u1", key=key).data

    tools = [tool(effect="side-effect")(refund)]
    with Ledger.open_sync(f"sqlite:///{file}", tools=tools) as ledger:
        return cpu_ms(act)


async def ledger_async(file):
    from onceward import Ledger, tool

    async def act(key, order):
        return (await ledger.run("refund_async", {"order": order}, user_id="u1", key=key)).data

    tools = [tool(effect="side-effect")(refund_async)]
    async with Ledger.open(f"sqlite:///{file}", tools=tools) as ledger:
        return await cpu_ms_async(act)


def ledger_statements(file):
    """Record the SQL of each action, and return the CPU that running it again takes."""
    from onceward import Ledger, tool

    statements, by_key = [], {}

    class Recording(sqlite3.Connection):
        def execute(self, statement, values=()):
            statements.append((statement, values))
            return super().execute(statement, values)

    def record(key, order):
        statements.clear()
        data = ledger.run("refund", {"order": order}, user_id="u1", key=key).data
        # A reader connects on first use, and its settings are no part of an action.
        by_key[key] = data, [each for each in statements if not each[0].startswith("PRAGMA")]
        return data

    def replay(key, order):
        data, recorded = by_key[key]
        for statement, values in recorded:
            if statement.startswith("BEGIN"):
                db.commit()
            db.execute(statement, values).fetchall()
        db.commit()
        return data

    tools = [tool(effect="side-effect")(refund)]
    with (
        patch("sqlite3.connect", partial(sqlite3.connect, factory=Recording)),
        Ledger.open_sync(f"sqlite:///{file}.recorded", tools=tools) as ledger,
    ):
        settings = [each for each, _ in statements if each.startswith("PRAGMA")]
        cpu_ms(record)
    Ledger.open_sync(f"sqlite:///{file}").close()  # creates the tables
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.executescript(";".join(settings))
        milliseconds = cpu_ms(replay)
        done = "SELECT COUNT(*) FROM onceward_ledger WHERE state = 'succeeded'"
        assert db.execute(done).fetchone() == (WARM_UP + ACTIONS,)
    return milliseconds


@contextmanager
def dbos_launched(file, journal):
    from dbos import DBOS

    with closing(sqlite3.connect(file)) as db:
        db.execute(f"PRAGMA journal_mode={journal}")
    settings = {"name": "bench", "enable_otlp": False, "log_level": "ERROR"}
    DBOS(config={**settings, "system_database_url": f"sqlite:///{file}"})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def dbos_sync(file, journal="DELETE"):
    from dbos import DBOS, SetWorkflowID

    step = DBOS.step()(refund)

    @DBOS.workflow()
    def workflow(order):
        return step(order)

    def act(key, order):
        with SetWorkflowID(key):
            return workflow(order)

    with dbos_launched(file, journal):
        return cpu_ms(act)


async def dbos_async(file, journal="DELETE"):
    from dbos import DBOS, SetWorkflowID

    step = DBOS.step()(refund_async)

    @DBOS.workflow()
    async def workflow(order):
        return await step(order)

    async def act(key, order):
        with SetWorkflowID(key):
            return await workflow(order)

    with dbos_launched(file, journal):
        return await cpu_ms_async(act)


SIDES = {
    "Onceward": {"async": ledger_async, "sync": ledger_sync},
    "DBOS": {"async": dbos_async, "sync": dbos_sync},
    "DBOS with WAL": {
        "async": partial(dbos_async, journal="WAL"),
        "sync": partial(dbos_sync, journal="WAL"),
    },
    "Onceward's SQL alone": {"sync": ledger_statements},
}


def measure_here(side, form):
    with tempfile.TemporaryDirectory() as folder:
        measured = SIDES[side][form](Path(folder, "actions.db"))
        milliseconds = asyncio.run(measured) if form == "async" else measured
    assert len(refunded) == len(set(refunded)) == WARM_UP + ACTIONS, "each must run exactly once"
    return milliseconds


def measure(side, form):
    command = [sys.executable, "-m", "benchmarks.action", "--only", side, form]
    return float(subprocess.check_output(command, cwd=ROOT, env=QUIET, timeout=300))


def compare(rounds):
    samples = {(side, form): [] for side, forms in SIDES.items() for form in forms}
    for _ in range(rounds):
        for each, taken in samples.items():  # interleaved, so that noise hits all alike
            taken.append(measure(*each))
    medians = {each: statistics.median(taken) for each, taken in samples.items()}
    best = {side: min(medians[side, form] for form in forms) for side, forms in SIDES.items()}
    print(f"DBOS {version('dbos')}, medians of {rounds} rounds\n")
    print("| CPU for one action | Async, ms | Sync, ms | Faster form ÷ Onceward's |")
    print("|---|--:|--:|--:|")
    for side, forms in SIDES.items():
        cells = " | ".join(
            f"{medians[side, form]:.2f}" if form in forms else "" for form in ("async", "sync")
        )
        print(f"| {side} | {cells} | {best[side] / best['Onceward']:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--only", nargs=2, metavar=("SIDE", "FORM"), help="measure once, in this process"
    )
    args = parser.parse_args()
    if args.only:
        print(measure_here(*args.only))
    else:
        compare(args.rounds)
