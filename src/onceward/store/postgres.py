"""The PostgreSQL adapter, for deployments with several processes or machines.

A broken connection is replaced when it is next used. Settings and locks last for one transaction
only, so a pooler in transaction mode, such as PgBouncer, can sit in front of the server.

A statement whose answer is not needed is held back, and shares the next one's round trip.
Every commit is durable. A server can crash while its clients live on, and one of those could
otherwise hold a lease that the server has forgotten and gives out again.

`onceward.store.scheduler` pools these connections, and explains why `psycopg_pool` is not used.
"""

import re
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from onceward._base.json_values import Json
from onceward.errors import config_error
from onceward.store.database import Connection, Duplicate, T, damaged, unavailable

_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
# The first setting makes a frozen worker lose its row locks.
_SETTINGS = """SELECT set_config('idle_in_transaction_session_timeout', '5s', true),
    set_config('lock_timeout', '8s', true),
    CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END"""
_IDLE = psycopg.pq.TransactionStatus.IDLE
_USES_BEFORE_PREPARING = 5
_SCHEMA_LOCK = int.from_bytes(b"onceward")


def connector(url: str) -> "Callable[[], PostgresConnection]":
    """Return a factory for connections to `url`. A malformed URL raises a config error."""
    try:
        options = _DEFAULTS | conninfo_to_dict(url)
    except psycopg.Error:  # the driver's message would quote the password
        raise config_error(["The PostgreSQL URL is malformed."]) from None
    return lambda: PostgresConnection(options)


class PostgresConnection(Connection):
    """A connection that opens on first use, and retries a deadlocked transaction three times."""

    _db: psycopg.Connection[Any]

    def __init__(self, options: Json) -> None:
        self._options = options
        self._is_interrupted = False
        self._unsent: list[tuple[str, Json | None]] = []
        self._has_begun = False
        """Whether the server has answered in this transaction."""

    def execute(self, statement: str, values: Json) -> Any:
        return self._send(_translated(statement), values)

    def execute_many(self, statement: str, values: list[Json]) -> None:
        self._unsent += ((_translated(statement), each) for each in values)

    def transact(self, work: Callable[[], T], *, write: bool, durable: bool = True) -> T:
        self._is_interrupted = False
        try:
            for _ in range(3):
                with suppress(psycopg.errors.DeadlockDetected):
                    return self._attempt(work, write)
            return self._attempt(work, write)
        except psycopg.errors.UniqueViolation as error:
            raise Duplicate from error
        except (psycopg.errors.DataCorrupted, psycopg.errors.IndexCorrupted) as error:
            raise damaged(str(error)) from error
        except psycopg.Error as error:
            # The driver's own messages name the host and the account, so they go only into the
            # diagnosis, which end users do not see.
            translated = unavailable(error.diag.message_primary or "the connection to it failed")
            first_line = str(error).partition("\n")[0]
            translated.diagnosis = None if error.diag.message_primary else first_line
            raise translated from error

    def _attempt(self, work: Callable[[], T], write: bool) -> T:
        isolation = "READ COMMITTED" if write else "REPEATABLE READ"
        self._unsent = [(f"BEGIN ISOLATION LEVEL {isolation}", None), (_SETTINGS, None)]
        self._has_begun = False
        try:
            result = work()
            if not self._has_begun:  # A commit must never be in a batch that may be sent twice.
                self._send(*self._unsent.pop())
            self._send("COMMIT")
        except BaseException:
            if hasattr(self, "_db") and self._db.info.transaction_status != _IDLE:
                with suppress(psycopg.Error):
                    self._db.execute("ROLLBACK")
            raise
        return result

    def _send(self, statement: str, values: Json | None = None) -> Any:
        """Run the unsent statements and then this one. Connect first if need be."""
        batch, self._unsent = [*self._unsent, (statement, values)], []
        if hasattr(self, "_db"):
            try:
                return self._run(batch)
            except psycopg.Error:
                if self._has_begun or not self._db.closed:
                    raise
        self._connect()
        return self._run(batch)

    def _run(self, batch: list[tuple[str, Json | None]]) -> Any:
        with self._db.pipeline() if batch[1:] else nullcontext():
            for each in batch:
                cursor = self._db.execute(*each)
        self._has_begun = True
        return cursor

    def _connect(self) -> None:
        if self._is_interrupted:
            raise psycopg.OperationalError("The deadline has passed.")
        self._db = psycopg.connect(autocommit=True, client_encoding="utf8", **self._options)
        self._db.prepare_threshold = None
        if not self._is_pooled():  # prepared statements are tied to one server connection
            self._db.prepare_threshold = _USES_BEFORE_PREPARING

    def _is_pooled(self) -> bool:
        """Detect a pooler, which gives its clients a process id that is not the server's."""
        [(process_id,)] = self._db.execute("SELECT pg_backend_pid()").fetchall()
        return bool(process_id != self._db.info.backend_pid)

    def listen(self, name: str, hear: Callable[[str], None], is_over: Callable[[], bool]) -> bool:
        """Pass on a channel's notifications, until the connection breaks or `is_over` says so.

        Return False at once behind a pooler, where LISTEN does not work.
        """
        with suppress(psycopg.Error), psycopg.connect(autocommit=True, **self._options) as self._db:
            if self._is_pooled():
                return False
            self._db.execute(f"LISTEN {name}")
            while not is_over():
                for notification in self._db.notifies(timeout=5):
                    hear(notification.payload)
        return True

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = :n"
        return bool(self.execute(query, {"n": name}).fetchall())

    def lock_schema(self) -> None:
        self.execute("SELECT pg_advisory_xact_lock(:key)", {"key": _SCHEMA_LOCK})

    def prepare(self) -> None:
        """Do nothing, because the server's settings belong to its operator."""

    def scrub(self) -> None:
        """Do nothing, because the server's vacuum removes deleted rows on its own schedule."""

    def interrupt(self) -> None:
        """Shut down the socket, so that the thread waiting on it wakes with an error."""
        self._is_interrupted = True
        with (
            suppress(AttributeError, OSError, psycopg.Error),
            socket.socket(fileno=socket.dup(self._db.fileno())) as duplicate,
        ):
            duplicate.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()


@cache
def _translated(statement: str) -> str:
    clock = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
    statement = re.sub(r"IN (LIST\(:\w+\))", r"= ANY(ARRAY(SELECT value FROM \1))", statement)
    statement = re.sub(
        r"FROM LIST\((:\w+)\)", r"FROM json_array_elements_text(CAST(\1 AS JSON))", statement
    ).replace("UNLESS_LOCKED", "FOR NO KEY UPDATE SKIP LOCKED")
    return re.sub(r":(\w+)", r"%(\1)s", statement).replace("NOW_MS", clock)
