"""The database as the rest of the package sees it: transactions that are plain functions of `Sql`.

`onceward.store.scheduler` decides when and in which thread each one runs.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack

from onceward._base.json_values import Json
from onceward.errors import ErrorCode, OncewardError
from onceward.store.signals import Signals, Wake

T = TypeVar("T")
Row = tuple[Any, ...]

HERE = "app = :app AND environment = :environment"
"""The SQL condition that limits a statement to the rows of the current app and environment."""


class Locked(Exception):
    """Another process holds a required lock. Nothing was changed, so the job is tried again."""


class Duplicate(Exception):
    """A unique index refused a write, and the transaction was rolled back."""


class Connection(ABC):
    """The adapter for one kind of database.

    Statements write parameters as `:name`, and use `NOW_MS` for the database's clock in
    milliseconds since 1970. `IN LIST(:name)` looks in a parameter that is a JSON array of strings,
    and `FROM LIST(:name)` gives its items as the column `value`. A query that ends in
    `UNLESS_LOCKED` locks its rows, and leaves out those that another transaction has locked.
    One thread at a time uses a connection, but any other may call `interrupt`.
    """

    @abstractmethod
    def execute(self, statement: str, values: Json) -> Any:
        """Run a statement and return its cursor."""

    @abstractmethod
    def execute_many(self, statement: str, values: list[Json]) -> None:
        """Run a statement once for each set of values. An error may come only at a later call."""

    @abstractmethod
    def transact(self, work: Callable[[], T], *, write: bool, durable: bool = True) -> T:
        """Run `work` in a transaction, which is committed unless `work` raises.

        Driver errors are raised as `Locked`, `Duplicate` or `OncewardError`.
        """

    def undone_alone(self) -> AbstractContextManager[list[Exception]]:
        """Within a transaction, undo only this block if it raises, and add the error to the list.

        Without this, an error fails the whole transaction.
        """
        return nullcontext([])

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

    def add(self, statement: str, /, **values: Any) -> None:
        """Run a write whose count of rows is not needed, without waiting for PostgreSQL."""
        self.connection.execute_many(statement, [values | self._keys])

    def change_each(self, statement: str, values: Iterable[Json]) -> None:
        """Run a write once for each set of values. PostgreSQL is not waited for."""
        if rows := [each | self._keys for each in values]:
            self.connection.execute_many(statement, rows)


Kind = Literal["read", "write", "bare"]
"""How a job is run. A `bare` job is given its connection outside any transaction."""


class Lightness(TypedDict, total=False):
    """Options that make a job cheaper on SQLite."""

    durable: bool
    """With False, SQLite does not sync the commit. It then survives the death of any process, but a
    power cut can undo it until the next durable commit. Give False only if nothing is sent or shown
    before that one."""
    brief: bool
    """The job touches a few rows by their keys. If it needs no sync and SQLite is idle, it runs at
    once in the caller's thread, which costs far less than waking another."""


class Scheduling(Lightness, total=False):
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


class Scheduler(Protocol):
    """Runs jobs on some connections."""

    def submit(
        self, run: Callable[[Connection], T], kind: Kind, how: Scheduling
    ) -> "asyncio.Future[T]": ...

    async def close(self) -> None: ...


class Database:
    """One app's view of a database.

    A transaction can be retried after a lock conflict or a deadlock, so its function must be safe
    to run again after a rollback.
    """

    def __init__(self, scheduler: Scheduler, keys: Json, owner: "Database | None" = None) -> None:
        self._scheduler = scheduler
        self._keys = keys
        self._is_shared = bool(owner)
        self.signals: Signals = owner.signals if owner else Signals()

    def shared(self, app: str, environment: str) -> "Database":
        """Return a view for another app's rows. Closing the view leaves the connections open."""
        return Database(self._scheduler, {"app": app, "environment": environment}, self)

    def set_release(self, release: str | None) -> None:
        """Name the app's running version, which statements read as `:app_release`."""
        self._keys = self._keys | {"app_release": release}

    def read(self, work: Callable[[Sql], T], **how: Unpack[Scheduling]) -> "asyncio.Future[T]":
        """Queue `work` as a read transaction, and return a future for its result."""
        return self.submit(lambda connection: work(Sql(connection, self._keys)), "read", **how)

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

        if (future := self.submit(run, "write", **how)).done():
            announce(future)
        else:
            future.add_done_callback(announce)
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
        return self._scheduler.submit(run, kind, how)

    async def close(self) -> None:
        """Finish what is queued, then close every connection."""
        if not self._is_shared:
            self.signals.close()
            await self._scheduler.close()


def unavailable(reason: str) -> OncewardError:
    """Return a `SESSION_STORE_UNAVAILABLE` error that gives the reason."""
    message = f"The session store is unavailable: {reason}."
    return OncewardError(ErrorCode.SESSION_STORE_UNAVAILABLE, message)


def damaged(reason: str, **details: Any) -> OncewardError:
    """Return a `SESSION_STORE_DAMAGED` error that gives the reason."""
    message = f"The session store is damaged: {reason}."
    return OncewardError(ErrorCode.SESSION_STORE_DAMAGED, message, **details)
