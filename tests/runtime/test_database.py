"""Transactions that wait for one SQLite connection share a commit, and nothing else."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from onceward.store.connect import open_database
from onceward.store.database import Duplicate


@pytest.fixture
async def database(tmp_path):
    opened = await open_database(f"sqlite:///{tmp_path / 'state.db'}", "app", "test")
    await opened.write(lambda sql: sql.change("CREATE TABLE t (n INTEGER UNIQUE)"))
    yield opened
    await opened.close()


@asynccontextmanager
async def held_up(database):
    """Jobs pile up meanwhile. It gives the statements that are run afterwards."""
    statements, is_busy, may_go = [], threading.Event(), threading.Event()

    def hold(connection):
        connection._db.set_trace_callback(statements.append)
        is_busy.set()
        may_go.wait()

    holding = database.submit(hold)
    is_busy.wait()
    yield statements
    may_go.set()
    await holding


def insert(*numbers):
    return lambda sql: [sql.change("INSERT INTO t VALUES (:n)", n=n) for n in numbers]


def numbers(sql):
    return [n for (n,) in sql.all("SELECT n FROM t ORDER BY rowid")]


async def test_waiting_writes_share_a_commit_and_an_urgent_one_goes_first(database):
    async with held_up(database) as statements:
        writes = [database.write(insert(n)) for n in range(10)]
        writes.append(database.write(insert(99), urgent=True))
    assert await asyncio.gather(*writes) == [[1]] * 11
    assert statements.count("COMMIT") == 1
    assert await database.read(numbers) == [99, *range(10)]


async def test_one_that_fails_is_undone_alone_and_is_seen_by_no_other(database):
    async with held_up(database) as statements:
        jobs = [database.write(insert(1)), database.write(insert(2, 1))]
        jobs += [database.write(numbers), database.write(insert(3))]
    first, second, seen, third = await asyncio.gather(*jobs, return_exceptions=True)
    assert (first, type(second), seen, third) == ([1], Duplicate, [1], [1])
    assert (statements.count("COMMIT"), statements.count("INSERT INTO t VALUES (3)")) == (1, 1)
    assert await database.read(numbers) == [1, 3]


async def test_a_read_does_not_wait_for_the_writer(database):
    await database.write(insert(1))
    async with held_up(database):
        writing = database.write(insert(2))
        assert await database.read(numbers, brief=True) == await database.read(numbers) == [1]
    await writing


async def test_only_a_brief_job_that_needs_no_sync_runs_in_the_callers_thread(database):
    def thread(_):
        return threading.current_thread().name

    jobs = [
        (database.read, {"brief": True}, "MainThread"),
        (database.write, {"brief": True, "durable": False}, "MainThread"),
        (database.write, {"brief": True}, "onceward-store"),
        (database.write, {"durable": False}, "onceward-store"),
        (database.read, {}, "onceward-store"),
    ]
    assert [await run(thread, **how) for run, how, _ in jobs] == [name for *_, name in jobs]


async def test_a_group_is_synced_if_any_of_its_writes_must_be(database):
    def is_synced(sql):
        return sql.one("PRAGMA synchronous") == (2,)

    assert not await database.write(is_synced, durable=False)
    async with held_up(database):
        jobs = [database.write(is_synced, durable=False), database.write(is_synced)]
    assert await asyncio.gather(*jobs) == [True, True]
