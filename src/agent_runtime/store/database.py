"""Transactions: each is one plain function, run in a thread that owns a connection."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple, TypeVar

from agent_core.types import Json
from agent_runtime.errors import AgentRuntimeError, ErrorCode

T = TypeVar("T")
Row = tuple[Any, ...]

HERE = "app = :app AND environment = :environment"
"""The condition that keeps a statement to this app's rows."""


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


class _Job(NamedTuple):
    run: Callable[[Connection], Any]
    kind: Kind
    future: "asyncio.Future[Any]"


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
        self._calls: SimpleQueue[bool] = SimpleQueue()
        """True for each job, and then False for each thread."""
        self._unfinished: set[asyncio.Future[Any]] = set()
        self._threads: list[threading.Thread] = []
        self._closed = False

    def shared(self, app: str, environment: str) -> "Database":
        """The same connections for another app's rows. Closing that leaves them open."""
        return _Shared(self, {"app": app, "environment": environment})

    def read(self, work: Callable[[Sql], T]) -> "asyncio.Future[T]":
        return self.submit(lambda connection: work(Sql(connection, self._keys)), "read")

    def write(self, work: Callable[[Sql], T], *, urgent: bool = False) -> "asyncio.Future[T]":
        return self.submit(lambda connection: work(Sql(connection, self._keys)), "write", urgent)

    def submit(
        self, run: Callable[[Connection], T], kind: Kind = "bare", urgent: bool = False
    ) -> "asyncio.Future[T]":
        if self._closed:
            raise unavailable("the runtime has been disposed")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._unfinished.add(future)
        (self._jobs.appendleft if urgent else self._jobs.append)(_Job(run, kind, future))
        self._calls.put(True)
        if len(self._threads) < min(self._size, len(self._unfinished)):
            thread = threading.Thread(target=self._serve, name="onceward-store", daemon=True)
            self._threads.append(thread)
            thread.start()
        return future

    async def close(self) -> None:
        """Finish what is queued, then close every connection."""
        self._closed = True
        for _ in self._threads:
            self._calls.put(False)
        while self._threads:
            await asyncio.to_thread(self._threads.pop().join)

    def _serve(self) -> None:
        connection = self._connect()
        while self._calls.get():
            self._perform(connection, self._next_group())
        connection.close()

    def _next_group(self) -> list[_Job]:
        group = [self._jobs.popleft()]
        if self._size == 1 and group[0].kind == "write":
            # A job is queued before it is called for, so each call that is taken here has one.
            while self._jobs and self._jobs[0].kind != "bare" and len(group) < MAX_GROUP:
                self._calls.get()
                group.append(self._jobs.popleft())
        return group

    def _perform(self, connection: Connection, group: list[_Job]) -> None:
        def work() -> list[Any]:
            return [job.run(connection) for job in group]

        kind = group[0].kind
        try:
            results = work() if kind == "bare" else connection.transact(work, write=kind == "write")
        except Exception as error:
            if len(group) == 1:
                self._finish(group[0], None, error)
            else:  # one job's failure is not the others'
                for job in group:
                    self._perform(connection, [job])
        else:
            for job, result in zip(group, results, strict=True):
                self._finish(job, result, None)

    def _finish(self, job: _Job, result: Any, error: Exception | None) -> None:
        self._unfinished.discard(job.future)
        with suppress(RuntimeError):  # the caller's loop is gone
            job.future.get_loop().call_soon_threadsafe(_deliver, job.future, result, error)


class _Shared(Database):
    def __init__(self, owner: Database, keys: Json) -> None:
        self._owner = owner
        self._keys = keys

    def submit(
        self, run: Callable[[Connection], T], kind: Kind = "bare", urgent: bool = False
    ) -> "asyncio.Future[T]":
        return self._owner.submit(run, kind, urgent)

    async def close(self) -> None:
        """Its owner does."""


def _deliver(future: "asyncio.Future[Any]", result: Any, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


def unavailable(reason: str) -> AgentRuntimeError:
    message = f"The session store is unavailable: {reason}."
    return AgentRuntimeError(ErrorCode.SESSION_STORE_UNAVAILABLE, message)


def damaged(reason: str, **details: Any) -> AgentRuntimeError:
    message = f"The session store is damaged: {reason}."
    return AgentRuntimeError(ErrorCode.SESSION_STORE_DAMAGED, message, **details)
