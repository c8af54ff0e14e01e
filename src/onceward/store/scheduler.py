"""Schedules transactions. Each is a plain function, usually run in a connection's own thread.

Every transaction has one deadline, which covers its time in the queue, its wait for locks and the
database's answer. A transaction that misses the deadline fails with `SESSION_STORE_UNAVAILABLE` and
is rolled back, unless its commit had already been sent.

`psycopg_pool` cannot take this module's place. Its timeout covers only the wait for a connection,
and it has neither the priority of lease renewals nor anything for SQLite, such as group commit.
Unlike that library, this module does not close idle or old connections.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

from onceward.errors import OncewardError
from onceward.store.database import Connection, Kind, Locked, Scheduling, T, unavailable

TIME_LIMIT = 10.0
"""The seconds allowed between submitting a transaction and receiving its result."""
BULK_TIME_LIMIT = 3600.0
"""The extra seconds allowed for a bulk transaction, such as a migration, that has begun."""
MAX_GROUP = 64
"""The largest number of jobs that share one commit."""
LOCK_PAUSE = 0.001
"""The seconds between attempts while another process holds a lock."""

_Ending = tuple[Any, Exception | None]
"""A job's result, and the error that it raised instead."""


@dataclass(slots=True, eq=False)
class _Job:
    """A function that is queued or running, and the future that receives its result."""

    run: Callable[[Connection], Any]
    kind: Kind
    future: "asyncio.Future[Any]"
    is_bulk: bool
    is_durable: bool
    timer: asyncio.TimerHandle | None = None
    has_begun: bool = False
    is_late: bool = False
    """The caller has been told that the deadline passed, so the job must not be committed."""
    connection: Connection | None = None
    """The connection that is running the job now. Only the first job of a group has this set."""


class Pool:
    """Runs queued jobs on up to `size` connections, each of which has its own thread."""

    def __init__(self, connect: Callable[[], Connection], size: int) -> None:
        self._connect = connect
        self._size = size
        self._jobs: deque[_Job] = deque()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        """Holds one item for each queued job, and after `close` one more for each thread."""
        self._unfinished: set[_Job] = set()
        self._threads: list[threading.Thread] = []
        self._interrupting = threading.Lock()
        self._is_locked = False
        self._is_stalled = False
        """True if a deadline has passed and no write has been committed since."""
        self._closed = False

    def submit(
        self, run: Callable[[Connection], T], kind: Kind, how: Scheduling
    ) -> "asyncio.Future[T]":
        if self._closed:
            raise unavailable("the runtime has been disposed")
        if (seconds := TIME_LIMIT - how.get("waited", 0) * self._is_stalled) <= 0:
            raise self._timed_out()
        loop = asyncio.get_running_loop()
        is_durable = kind == "write" and how.get("durable", True)
        job = _Job(run, kind, loop.create_future(), how.get("bulk", False), is_durable)
        job.timer = loop.call_later(seconds, self._expire, job)
        self._unfinished.add(job)
        self._enqueue(job, how.get("urgent", False))
        if len(self._threads) < min(self._size, len(self._unfinished)):
            thread = threading.Thread(target=self._work, name="onceward-store", daemon=True)
            self._threads.append(thread)
            thread.start()
        return job.future

    async def close(self) -> None:
        """Finish what is queued, then close every connection."""
        self._closed = True
        for _ in self._threads:
            self._wakeups.put(None)
        while self._threads:
            await asyncio.to_thread(self._threads.pop().join)

    def _enqueue(self, job: _Job, urgent: bool = False) -> None:
        (self._jobs.appendleft if urgent else self._jobs.append)(job)
        self._wakeups.put(None)

    def _expire(self, job: _Job) -> None:
        """Fail a job whose deadline has passed, or extend the deadline of a running bulk job."""
        if job.is_bulk and job.has_begun:
            job.is_bulk = False
            job.timer = job.future.get_loop().call_later(BULK_TIME_LIMIT, self._expire, job)
            return
        job.is_late = self._is_stalled = True
        with self._interrupting:  # so that the connection cannot have moved on to another job
            if job.connection:
                job.connection.interrupt()
        _deliver((job, (None, self._timed_out())))

    def _timed_out(self) -> OncewardError:
        cause = "another process kept it locked" if self._is_locked else "it gave no answer"
        return unavailable(f"{cause} for {TIME_LIMIT:g} s")

    def _work(self) -> None:
        connection = self._connect()
        while group := self._next_group():
            self._run_group(connection, group)
        connection.close()

    def _next_group(self) -> list[_Job]:
        """Wait for the next jobs to run together. Return [] once closed with no work left."""
        self._wakeups.get()
        try:
            return [self._jobs.popleft()]
        except IndexError:
            return []

    def _run_group(self, connection: Connection, group: list[_Job]) -> None:
        self._unfinished.difference_update(job for job in group if job.is_late)
        if not (group := [job for job in group if not job.is_late]):
            return
        try:
            endings = self._transact(connection, group)
        except Locked:
            self._is_locked = True
            for job in group:
                self._enqueue(job)
            time.sleep(LOCK_PAUSE)
        except Exception as error:
            if len(group) == 1:
                self._finish(group, [(None, error)])
            else:  # A deadline has passed, or the commit failed. Others may still succeed alone.
                for job in group:
                    self._run_group(connection, [job])
        else:
            if group[0].kind == "write":
                self._is_locked = self._is_stalled = False
            self._finish(group, endings)

    def _transact(self, connection: Connection, group: list[_Job]) -> list[_Ending]:
        def check_deadlines() -> None:
            if any(job.is_late for job in group):
                raise self._timed_out()

        def among_others(job: _Job) -> _Ending:
            with connection.undone_alone() as errors:
                return job.run(connection), None
            return None, errors[0]

        def work() -> list[_Ending]:
            check_deadlines()
            for job in group:
                job.has_begun = True
            endings = [
                among_others(job) if group[1:] else (job.run(connection), None) for job in group
            ]
            check_deadlines()
            return endings

        first, is_durable = group[0], any(job.is_durable for job in group)
        first.connection = connection
        try:
            if first.kind == "bare":
                return work()
            return connection.transact(work, write=first.kind == "write", durable=is_durable)
        finally:
            with self._interrupting:
                first.connection = None

    def _finish(self, group: list[_Job], endings: list[_Ending]) -> None:
        """Hand over the results, waking each event loop only once."""
        self._unfinished.difference_update(group)
        by_loop: dict[asyncio.AbstractEventLoop, list[tuple[_Job, _Ending]]] = {}
        for job, ending in zip(group, endings, strict=True):
            by_loop.setdefault(job.future.get_loop(), []).append((job, ending))
        for loop, ended in by_loop.items():
            with suppress(RuntimeError):  # the caller's event loop has closed
                loop.call_soon_threadsafe(_deliver, *ended)


class _Lendable:
    """A connection that any thread may use, if it can do so without waiting."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.in_use = threading.Lock()

    def run_at_once(self, run: Callable[[Connection], T], kind: Kind) -> "asyncio.Future[T] | None":
        """Run a job in this thread with no sync, or return None if it would have to wait."""
        if not self.in_use.acquire(blocking=False):
            return None
        done, work = asyncio.get_running_loop().create_future(), partial(run, self.connection)
        try:
            done.set_result(self.connection.transact(work, write=kind == "write", durable=False))
        except Locked:
            return None
        except Exception as error:
            done.set_exception(error)
        finally:
            self.in_use.release()
        return done

    def close(self) -> None:
        with self.in_use:
            self.connection.close()


class SingleWriter(Pool):
    """The scheduler for SQLite, which allows one writer at a time.

    The writes that wait together share one commit (group commit), so a busy store needs fewer disk
    syncs. Reads have connections of their own, so that a long one holds up no write, and a sync
    holds up no read. An in-memory database has only the one connection, and so no `readers`.
    """

    def __init__(self, connect: Callable[[], Connection], readers: int) -> None:
        self._writer = _Lendable(connect())
        self._spare = _Lendable(connect()) if readers else None
        """For brief reads while the writer is busy."""
        self._readers = Pool(connect, readers) if readers else None
        super().__init__(lambda: self._writer.connection, 1)

    def submit(
        self, run: Callable[[Connection], T], kind: Kind, how: Scheduling
    ) -> "asyncio.Future[T]":
        is_read, done = kind == "read", None
        if how.get("brief") and (is_read or not how.get("durable", True)) and not self._closed:
            if not self._unfinished:
                done = self._writer.run_at_once(run, kind)
            if done is None and is_read and self._spare:
                done = self._spare.run_at_once(run, kind)
        if done is not None:
            return done
        if is_read and self._readers:
            return self._readers.submit(run, kind, how)
        return super().submit(run, kind, how)

    async def close(self) -> None:
        self._closed = True
        if self._readers and self._spare:
            await self._readers.close()
            self._spare.close()
        await super().close()
        self._writer.close()

    def _next_group(self) -> list[_Job]:
        group = super()._next_group()
        while group and self._jobs and len(group) < MAX_GROUP:
            if not group[0].kind == self._jobs[0].kind == "write":
                break
            self._wakeups.get()
            group.append(self._jobs.popleft())
        return group

    def _transact(self, connection: Connection, group: list[_Job]) -> list[_Ending]:
        with self._writer.in_use:
            return super()._transact(connection, group)


def _deliver(*ended: tuple[_Job, _Ending]) -> None:
    for job, (result, error) in ended:
        if job.timer:
            job.timer.cancel()
        if job.future.done():
            continue
        if error is None:
            job.future.set_result(result)
        else:
            job.future.set_exception(error)
