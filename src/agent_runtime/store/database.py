"""Transactions: each is one plain function, run in a thread that owns a connection."""

import asyncio
import itertools
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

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


_URGENT, _USUAL, _LAST = range(3)
_Job = tuple[Callable[[Connection], Any], "asyncio.Future[Any]"]


class Database:
    """Up to `size` connections, each with its thread. Urgent work jumps the queue."""

    def __init__(self, connect: Callable[[], Connection], size: int, keys: Json) -> None:
        self._connect = connect
        self._size = size
        self._keys = keys
        self._jobs: queue.PriorityQueue[tuple[int, int, _Job | None]] = queue.PriorityQueue()
        self._order = itertools.count()
        self._threads: list[threading.Thread] = []
        self._closed = False

    def shared(self, app: str, environment: str) -> "Database":
        """The same connections for another app's rows. Closing that leaves them open."""
        return _Shared(self, {"app": app, "environment": environment})

    def read(self, work: Callable[[Sql], T]) -> "asyncio.Future[T]":
        return self._transact(work, _USUAL, write=False)

    def write(self, work: Callable[[Sql], T], *, urgent: bool = False) -> "asyncio.Future[T]":
        return self._transact(work, _URGENT if urgent else _USUAL, write=True)

    def _transact(self, work: Callable[[Sql], T], rank: int, *, write: bool) -> "asyncio.Future[T]":
        def job(connection: Connection) -> T:
            return connection.transact(lambda: work(Sql(connection, self._keys)), write=write)

        return self.submit(job, rank)

    def submit(self, job: Callable[[Connection], T], rank: int = _USUAL) -> "asyncio.Future[T]":
        if self._closed:
            raise unavailable("the runtime has been disposed")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((rank, next(self._order), (job, future)))
        if len(self._threads) < min(self._size, self._jobs.unfinished_tasks):
            thread = threading.Thread(target=self._serve, name="onceward-store", daemon=True)
            self._threads.append(thread)
            thread.start()
        return future

    async def close(self) -> None:
        """Finish what is queued, then close every connection."""
        self._closed = True
        for _ in self._threads:
            self._jobs.put((_LAST, next(self._order), None))
        while self._threads:
            await asyncio.to_thread(self._threads.pop().join)

    def _serve(self) -> None:
        connection = self._connect()
        while job := self._jobs.get()[2]:
            work, future = job
            outcome: tuple[Any, Exception | None]
            try:
                outcome = work(connection), None
            except Exception as error:
                outcome = None, error
            self._jobs.task_done()
            with suppress(RuntimeError):  # the caller's loop is gone
                future.get_loop().call_soon_threadsafe(_deliver, future, *outcome)
        connection.close()


class _Shared(Database):
    def __init__(self, owner: Database, keys: Json) -> None:
        self._owner = owner
        self._keys = keys

    def submit(self, job: Callable[[Connection], T], rank: int = _USUAL) -> "asyncio.Future[T]":
        return self._owner.submit(job, rank)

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
