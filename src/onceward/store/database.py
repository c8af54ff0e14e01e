"""Schedules transactions. Each is a plain function, run in a thread that owns a connection.

Every transaction has one deadline, which covers its time in the queue, its wait for locks and the
database's answer. A transaction that misses the deadline fails with `SESSION_STORE_UNAVAILABLE` and
is rolled back, unless its commit had already been sent.

Why not `psycopg_pool`: that library lends out PostgreSQL connections in order of arrival, and its
timeout covers only the wait for a connection. The deadline above, the priority of lease renewals
and everything for SQLite, including group commit, would still need this scheduler. The async pool
would also need an async copy of every transaction function. The library would close idle and old
connections, which this module does not, but it saved no CPU time when measured. Per transaction,
its sync pool (called through a thread pool) used 1.1 times as much CPU time as this module, and its
async pool 1.3 times.

Method: 32 concurrent callers shared 8 connections and ran the same BEGIN, UPDATE, SELECT, INSERT
and COMMIT each way, with psycopg_pool 3.3.4 and a local PostgreSQL 15 on a busy two-core machine.
Each figure is the median ratio of the client's `time.process_time()` over nine interleaved rounds
of 480 transactions, and was the same in two runs. Single rounds ranged from 0.86 to 1.40 (sync) and
from 1.05 to 1.58 (async). Latency and throughput were not measured.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from onceward._base.json_values import Json
from onceward.errors import ErrorCode, OncewardError
from onceward.store.signals import Signals, Wake

T = TypeVar("T")
Row = tuple[Any, ...]

HERE = "app = :app AND environment = :environment"
"""The SQL condition that limits a statement to the rows of the current app and environment."""

TIME_LIMIT = 10.0
"""The seconds allowed between submitting a transaction and receiving its result."""
BULK_TIME_LIMIT = 3600.0
"""The extra seconds allowed for a bulk transaction, such as a migration, that has begun."""


class Locked(Exception):
    """Another process holds a required lock. Nothing was changed, so `Database` retries the job."""


class Duplicate(Exception):
    """A unique index refused a write, and the transaction was rolled back."""


class Connection(ABC):
    """The adapter for one kind of database.

    Statements write parameters as `:name`, and use `NOW_MS` for the database's clock in
    milliseconds since 1970. Only `interrupt` may be called from outside the connection's thread.
    """

    @abstractmethod
    def execute(self, statement: str, values: Json) -> Any:
        """Run a statement and return its cursor."""

    @abstractmethod
    def execute_many(self, statement: str, values: list[Json]) -> None:
        """Run a statement once for each set of values."""

    @abstractmethod
    def transact(self, work: Callable[[], T], *, write: bool) -> T:
        """Run `work` in a transaction, which is committed unless `work` raises.

        Driver errors are raised as `Locked`, `Duplicate` or `OncewardError`.
        """

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def lock_schema(self) -> None:
        """Keep other processes from migrating until this transaction ends."""

    @abstractmethod
    def prepare(self) -> None:
        """Apply persistent settings. Call this only after the schema version has been accepted."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove deleted rows from the database's files, as far as a client can."""

    @abstractmethod
    def interrupt(self) -> None:
        """Abort the wait for a database that has stopped answering. Another thread calls this."""

    @abstractmethod
    def close(self) -> None: ...


class Sql:
    """Runs statements in one transaction.

    Every statement can use `:app`, `:environment` and `:app_release`, the app's running version.
    """

    def __init__(self, connection: Connection, keys: Json) -> None:
        self.connection = connection
        self.topics: set[str] = set()
        self._keys = keys

    def announce(self, topic: str) -> None:
        """Wake the readers of a topic, once this transaction has been committed."""
        self.topics.add(topic)

    def all(self, statement: str, /, **values: Any) -> list[Row]:
        """Run a statement and return all its rows."""
        rows: list[Row] = self.connection.execute(statement, values | self._keys).fetchall()
        return rows

    def one(self, statement: str, /, **values: Any) -> Row | None:
        """Run a statement and return its first row, or None if there are no rows."""
        rows = self.all(statement, **values)
        return rows[0] if rows else None

    def change(self, statement: str, /, **values: Any) -> int:
        """Run a write, and return how many rows it changed."""
        return int(self.connection.execute(statement, values | self._keys).rowcount)

    def change_each(self, statement: str, values: Iterable[Json]) -> None:
        """Run a write once for each set of values."""
        if rows := [each | self._keys for each in values]:
            self.connection.execute_many(statement, rows)


Kind = Literal["read", "write", "bare"]
"""How a job is run. A `bare` job is given its connection outside any transaction."""
MAX_GROUP = 64
"""The largest number of jobs that share one commit."""


class Scheduling(TypedDict, total=False):
    """Options for how a job is queued and timed."""

    urgent: bool
    """Put the job at the front of the queue. Lease renewals use this."""
    bulk: bool
    """The work grows with the data, so a job that has begun also gets `BULK_TIME_LIMIT`."""
    waited: float
    """The seconds that the caller has already spent waiting behind other callers.

    While the database is stalled, this time counts towards the deadline. Otherwise each caller in a
    line would wait for a full time limit after the caller ahead had failed.
    """


@dataclass(slots=True, eq=False)
class _Job:
    """A function that is queued or running, and the future that receives its result."""

    run: Callable[[Connection], Any]
    kind: Kind
    future: "asyncio.Future[Any]"
    is_bulk: bool
    timer: asyncio.TimerHandle | None = None
    has_begun: bool = False
    is_late: bool = False
    """The caller has been told that the deadline passed, so the job must not be committed."""
    connection: Connection | None = None
    """The connection that is running the job now. Only the first job of a group has this set."""


class Database:
    """Runs queued transactions on up to `size` connections, each of which has its own thread.

    With a single connection, as on SQLite, a write and the jobs queued behind it share one commit
    (group commit), so a busy store needs fewer disk syncs. If one job fails, the group is rolled
    back and each job is run again alone. Jobs are also retried after a lock conflict or a deadlock.
    A transaction function must therefore be safe to run again after a rollback.
    """

    def __init__(self, connect: Callable[[], Connection], size: int, keys: Json) -> None:
        self._connect = connect
        self._size = size
        self._keys = keys
        self.signals = Signals()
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

    def shared(self, app: str, environment: str) -> "Database":
        """Return a view for another app's rows. Closing the view leaves the connections open."""
        return _Shared(self, {"app": app, "environment": environment})

    def set_release(self, release: str | None) -> None:
        """Name the app's running version, which statements read as `:app_release`."""
        self._keys = self._keys | {"app_release": release}

    def read(self, work: Callable[[Sql], T]) -> "asyncio.Future[T]":
        """Queue `work` as a read transaction, and return a future for its result."""
        return self.submit(lambda connection: work(Sql(connection, self._keys)), "read")

    def write(self, work: Callable[[Sql], T], **how: Unpack[Scheduling]) -> "asyncio.Future[T]":
        """Queue `work` as a write transaction, and return a future for its result."""
        topics: set[str] = set()

        def run(connection: Connection) -> T:
            result = work(sql := Sql(connection, self._keys))
            topics.update(sql.topics)
            return result

        def announce(_: object) -> None:
            if topics:
                self.signals.send([self._qualified(topic) for topic in topics.copy()])

        (future := self.submit(run, "write", **how)).add_done_callback(announce)
        return future

    def listening(self, topic: str, wake: Wake) -> AbstractContextManager[None]:
        """Call `wake` after each write that announces this topic, until the block ends."""
        return self.signals.listening(self._qualified(topic), wake)

    def _qualified(self, topic: str) -> str:
        return f"{self._keys['app']} {self._keys['environment']} {topic}"

    def submit(
        self, run: Callable[[Connection], T], kind: Kind = "bare", **how: Unpack[Scheduling]
    ) -> "asyncio.Future[T]":
        """Queue a function that takes the connection, and return a future for its result.

        The job runs whether or not the future is awaited or cancelled.

        Raises:
            OncewardError: `SESSION_STORE_UNAVAILABLE`, if the database is closed or `waited` has
                already used up the deadline.
        """
        if self._closed:
            raise unavailable("the runtime has been disposed")
        if (seconds := TIME_LIMIT - how.get("waited", 0) * self._is_stalled) <= 0:
            raise self._timed_out()
        loop = asyncio.get_running_loop()
        job = _Job(run, kind, loop.create_future(), how.get("bulk", False))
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
        self.signals.close()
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
        _deliver(job, None, self._timed_out())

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
            group = [self._jobs.popleft()]
        except IndexError:
            return []
        if self._size == 1 and group[0].kind == "write":
            while self._jobs and self._jobs[0].kind != "bare" and len(group) < MAX_GROUP:
                self._wakeups.get()
                group.append(self._jobs.popleft())
        return group

    def _run_group(self, connection: Connection, group: list[_Job]) -> None:
        self._unfinished.difference_update(job for job in group if job.is_late)
        if not (group := [job for job in group if not job.is_late]):
            return
        is_write = any(job.kind == "write" for job in group)
        try:
            results = self._transact(connection, group, is_write)
        except Locked:
            self._is_locked = True
            for job in group:
                if is_write and job.kind == "read":  # a writer's lock does not keep readers out
                    self._run_group(connection, [job])
                else:
                    self._enqueue(job)
            time.sleep(0.001)
        except Exception as error:
            if len(group) == 1:
                self._finish(group[0], None, error)
            else:  # run each job alone, so that one failure does not fail the others
                for job in group:
                    self._run_group(connection, [job])
        else:
            if is_write:
                self._is_locked = self._is_stalled = False
            for job, result in zip(group, results, strict=True):
                self._finish(job, result, None)

    def _transact(self, connection: Connection, group: list[_Job], is_write: bool) -> list[Any]:
        def check_deadlines() -> None:
            if any(job.is_late for job in group):
                raise self._timed_out()

        def work() -> list[Any]:
            check_deadlines()
            for job in group:
                job.has_begun = True
            results = [job.run(connection) for job in group]
            check_deadlines()
            return results

        group[0].connection = connection
        try:
            return work() if group[0].kind == "bare" else connection.transact(work, write=is_write)
        finally:
            with self._interrupting:
                group[0].connection = None

    def _finish(self, job: _Job, result: Any, error: Exception | None) -> None:
        self._unfinished.discard(job)
        with suppress(RuntimeError):  # the caller's event loop has closed
            job.future.get_loop().call_soon_threadsafe(_deliver, job, result, error)


class _Shared(Database):
    """A view of another `Database` that uses its connections for a different app's rows."""

    def __init__(self, owner: Database, keys: Json) -> None:
        self._owner = owner
        self.signals = owner.signals
        self._keys = keys

    def submit(
        self, run: Callable[[Connection], T], kind: Kind = "bare", **how: Unpack[Scheduling]
    ) -> "asyncio.Future[T]":
        return self._owner.submit(run, kind, **how)

    async def close(self) -> None:
        """Do nothing, because the connections belong to the owner."""


def _deliver(job: _Job, result: Any, error: Exception | None) -> None:
    if job.timer:
        job.timer.cancel()
    if job.future.done():
        return
    if error is None:
        job.future.set_result(result)
    else:
        job.future.set_exception(error)


def unavailable(reason: str) -> OncewardError:
    """Return a `SESSION_STORE_UNAVAILABLE` error that gives the reason."""
    message = f"The session store is unavailable: {reason}."
    return OncewardError(ErrorCode.SESSION_STORE_UNAVAILABLE, message)


def damaged(reason: str, **details: Any) -> OncewardError:
    """Return a `SESSION_STORE_DAMAGED` error that gives the reason."""
    message = f"The session store is damaged: {reason}."
    return OncewardError(ErrorCode.SESSION_STORE_DAMAGED, message, **details)
