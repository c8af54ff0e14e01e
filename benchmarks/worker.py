"""The worker on PostgreSQL: idle beside 100,000 scheduled actions, and with 10,000 due at once.

Workers are processes of their own. Each reports the sends that its tool really made.
"""

import asyncio
import multiprocessing
import statistics
import time
from collections import Counter
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from onceward import Ledger, tool
from tests.support.stores import connect, query, running_postgres

DUE, SCHEDULED, IDLE_SECONDS, PROBES = 10_000, 100_000, 120, 20
DAY = timedelta(days=1)
sent = []


@tool(effect="side-effect", run_at="at")
async def pay(number: int, at: datetime) -> None:
    """Note the call, and how late it is."""
    sent.append((number, (datetime.now(UTC) - at).total_seconds()))


def work(store, ahead, pipe):
    """Run a worker whose clock is `ahead`, and answer each message with its CPU time and sends."""

    async def main():
        pipe.send("ready")
        pipe.recv()
        async with Ledger.open(store, tools=[pay], now=lambda: datetime.now(UTC) + ahead):
            while await asyncio.to_thread(pipe.recv):
                pipe.send((time.process_time(), sent))

    asyncio.run(main())


@contextmanager
def workers(store, count, ahead=timedelta()):
    """Start workers together. Yield a function that returns each one's CPU time and sends."""
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(count)]
    processes = [context.Process(target=work, args=(store, ahead, end)) for _, end in pipes]

    def tell(message):
        for pipe, _ in pipes:
            pipe.send(message)

    def hear():
        return [pipe.recv() for pipe, _ in pipes]

    for process in processes:
        process.start()
    hear()
    tell("start")
    try:
        yield lambda: (tell("report"), hear())[1]
    finally:
        tell(None)
        for process in processes:
            process.join()


async def schedule(store, times):
    """Schedule an action for each number and time, a hundred at once."""
    left = iter(times)

    async def some():
        for number, at in left:
            arguments = {"number": number, "at": at.isoformat()}
            effect = await ledger.run("pay", arguments, user_id=f"u{number}", key="k")
            assert effect.state == "scheduled", effect

    async with Ledger.open(store, tools=[pay], worker=False) as ledger:
        await asyncio.gather(*(some() for _ in range(100)))


def add_copies_for_next_month(store):
    with closing(connect(store)) as db:
        db.execute(
            f"""CREATE TEMP TABLE copies AS
                SELECT * FROM onceward_ledger, generate_series(1, {SCHEDULED // DUE - 1}) AS n;
            UPDATE copies SET id = id || n, owner = owner || '-' || n, exclusion = exclusion || n,
                request_key = id || n, key_hash = key_hash || n,
                due_at = due_at + 2592000000, deadline = deadline + 2592000000;
            ALTER TABLE copies DROP COLUMN n;
            INSERT INTO onceward_ledger SELECT * FROM copies;
            ANALYZE onceward_ledger"""
        )


def count(store, state):
    return query(store, f"SELECT COUNT(*) FROM onceward_ledger WHERE state = '{state}'")[0][0]


def idle(store):
    with workers(store, 1) as report:
        [(before, _)] = report()
        time.sleep(IDLE_SECONDS)
        [(after, _)] = report()
        share = (after - before) / IDLE_SECONDS
        print(f"Idle beside {count(store, 'scheduled'):,} scheduled: {share:.2%} of a core")
        first = datetime.now(UTC) + timedelta(seconds=3)
        times = [(-n, first + timedelta(seconds=0.37 * n)) for n in range(1, PROBES + 1)]
        asyncio.run(schedule(store, times))
        while len(delays := [delay for _, delay in report()[0][1]]) < PROBES:
            time.sleep(1)
    middle, worst = statistics.median(delays), max(delays)
    print(f"From due to started: {middle:.2f} s at the median, {worst:.2f} s at worst")


def burst(store):
    with workers(store, 2, DAY) as report:
        began = time.monotonic()
        while count(store, "succeeded") < DUE + PROBES:
            time.sleep(0.25)
        seconds = time.monotonic() - began
        shares = [[number for number, _ in sends] for _, sends in report()]
    assert Counter(number for each in shares for number in each) == Counter(range(DUE))
    print(f"{DUE:,} due at once: each ran exactly once, in {seconds:.1f} s", end=" ")
    print(f"({DUE / seconds:.0f} a second, shared {' and '.join(f'{len(s):,}' for s in shares)})")


if __name__ == "__main__":
    with running_postgres() as postgres:
        url, tomorrow = postgres.new_store(), datetime.now(UTC) + DAY
        asyncio.run(schedule(url, ((number, tomorrow) for number in range(DUE))))
        add_copies_for_next_month(url)
        idle(url)
        burst(url)
