"""Transactions: each is one plain function, run in a thread that owns a connection.

Every transaction has one deadline, which covers its time in the queue, its wait for locks and the
database's answer. One that misses it fails with `SESSION_STORE_UNAVAILABLE` and is rolled back,
unless its commit was already on its way.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from onceward._base.json_values import Json
from onceward.errors import ErrorCode, OncewardError

T = TypeVar("T")
Row = tuple[Any, ...]

HERE = "app = :app AND environment = :environment"
"""The condition that keeps a statement to this app's rows."""

TIME_LIMIT = 10.0
"""Seconds from asking for a transaction to its result."""
BULK_TIME_LIMIT = 3600.0
"""Further seconds for a bulk transaction, such as a migration, once the database has let it in."""


class Locked(Exception):
    """Another process holds a lock that this needs. Nothing was changed, so it is tried again."""


class Duplicate(Exception):
    """A unique index refused a write, and the transaction was rolled back."""


class Connection(ABC):
    """What differs between databases. Statements use `:name`, and `NOW_MS` for its clock."""

    @abstractmethod
    def execute(self, statement: str, values: Json) -> Any:
        """Run a statement and return its cursor."""

    @abstractmethod
    def execute_many(self, statement: str, values: list[Json]) -> None: ...

    @abstractmethod
    def transact(self, work: Callable[[], T], *, write: bool) -> T:
        """Commit all of `work` or none. The driver's errors come out as ours."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def lock_schema(self) -> None:
        """Keep other processes from migrating until this transaction ends."""

    @abstractmethod
    def prepare(self) -> None:
        """Make lasting settings, once the database is known to be ours to change."""

    @abstractmethod
    def scrub(self) -> None:
        """Clear deleted rows out of the files, as far as a client can."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, end a wait for a database that has stopped answering."""

    @abstractmethod
    def close(self) -> None: ...


class Sql:
    """One transaction of one app. Every statement can use `:app` and `:environment`."""

    def __init__(self, connection: Connection, keys: Json) -> None:
        self.connection = connection
        self._keys = keys

    def all(self, statement: str, /, **values: Any) -> list[Row]:
        rows: list[Row] = self.connection.execute(statement, values | self._keys).fetchall()
        return rows

    def one(self, statement: str, /, **values: Any) -> Row | None:
        rows = self.all(statement, **values)
        return rows[0] if rows else None

    def change(self, statement: str, /, **values: Any) -> int:
        """Run a write, and return how many rows it changed."""
        return int(self.connection.execute(statement, values | self._keys).rowcount)

    def change_each(self, statement: str, values: Iterable[Json]) -> None:
        if rows := [each | self._keys for each in values]:
            self.connection.execute_many(statement, rows)


Kind = Literal["read", "write", "bare"]
"""A bare job is given its connection outside any transaction."""
MAX_GROUP = 64


class Scheduling(TypedDict, total=False):
    urgent: bool
    """Go to the front of the queue."""
    bulk: bool
    """The work grows with the data, so `BULK_TIME_LIMIT` applies once it has begun."""
    waited: float
    """Seconds that the caller has already spent in line behind other callers. While the database
    is not answering they count towards the deadline, so that the callers' waits do not add up."""


@dataclass(slots=True, eq=False)
class _Job:
    run: Callable[[Connection], Any]
    kind: Kind
    future: "asyncio.Future[Any]"
    is_bulk: bool
    timer: asyncio.TimerHandle | None = None
    has_begun: bool = False
    is_late: bool = False
    """Its caller has been told that the deadline passed, so it must not be committed."""
    connection: Connection | None = None
    """The connection that is running it now."""


class Database:
    """Up to `size` connections, each with its thread. Urgent work jumps the queue.

    A lone connection commits all that waits for it at once, so that a busy store syncs no more
    often than its disk allows. A transaction must therefore be safe to run again after a rollback.
    """

    def __init__(self, connect: Callable[[], Connection], size: int, keys: Json) -> None:
        self._connect = connect
        self._size = size
        self._keys = keys
        self._jobs: deque[_Job] = deque()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        """One for each queued job, and on closing one more for each thread."""
        self._unfinished: set[_Job] = set()
        self._threads: list[threading.Thread] = []
        self._interrupting = threading.Lock()
        self._is_locked = False
        self._is_stalled = False
        """A deadline has passed, and no write has been committed since."""
        self._closed = False

    def shared(self, app: str, environment: str) -> "Database":
        """The same connections for another app's rows. Closing that leaves them open."""
        return _Shared(self, {"app": app, "environment": environment})

    def read(self, work: Callable[[Sql], T]) -> "asyncio.Future[T]":
        return self.submit(lambda connection: work(Sql(connection, self._keys)), "read")

    def write(self, work: Callable[[Sql], T], **how: Unpack[Scheduling]) -> "asyncio.Future[T]":
        return self.submit(lambda connection: work(Sql(connection, self._keys)), "write", **how)

    def submit(
        self, run: Callable[[Connection], T], kind: Kind = "bare", **how: Unpack[Scheduling]
    ) -> "asyncio.Future[T]":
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
            thread = threading.Thread(target=self._serve, name="onceward-store", daemon=True)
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

    def _serve(self) -> None:
        connection = self._connect()
        while group := self._next_group():
            self._perform(connection, group)
        connection.close()

    def _next_group(self) -> list[_Job]:
        """Wait for work. The group is empty when the database is closed and all work is done."""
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

    def _perform(self, connection: Connection, group: list[_Job]) -> None:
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
                    self._perform(connection, [job])
                else:
                    self._enqueue(job)
            time.sleep(0.001)
        except Exception as error:
            if len(group) == 1:
                self._finish(group[0], None, error)
            else:  # one job's failure is not the others'
                for job in group:
                    self._perform(connection, [job])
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
        with suppress(RuntimeError):  # the caller's loop is gone
            job.future.get_loop().call_soon_threadsafe(_deliver, job, result, error)


class _Shared(Database):
    def __init__(self, owner: Database, keys: Json) -> None:
        self._owner = owner
        self._keys = keys

    def submit(
        self, run: Callable[[Connection], T], kind: Kind = "bare", **how: Unpack[Scheduling]
    ) -> "asyncio.Future[T]":
        return self._owner.submit(run, kind, **how)

    async def close(self) -> None:
        """Its owner does."""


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
    message = f"The session store is unavailable: {reason}."
    return OncewardError(ErrorCode.SESSION_STORE_UNAVAILABLE, message)


def damaged(reason: str, **details: Any) -> OncewardError:
    message = f"The session store is damaged: {reason}."
    return OncewardError(ErrorCode.SESSION_STORE_DAMAGED, message, **details)
