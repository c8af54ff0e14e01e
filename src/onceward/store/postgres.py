"""The PostgreSQL adapter, for deployments with several processes or machines.

A broken connection is replaced when it is next used. Settings and locks last for one transaction
only, so a pooler in transaction mode, such as PgBouncer, can sit in front of the server.

`onceward.store.database` pools these connections, and explains why `psycopg_pool` is not used.
"""

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from onceward._base.json_values import Json
from onceward.errors import config_error
from onceward.store.database import Connection, Duplicate, T, damaged, unavailable

_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_SETTINGS = """
    SET LOCAL idle_in_transaction_session_timeout = '5s'; -- a frozen worker loses its row locks
    SET LOCAL lock_timeout = '8s';
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'
"""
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

    def execute(self, statement: str, values: Json) -> Any:
        return self._db.execute(_translated(statement), values)

    def execute_many(self, statement: str, values: list[Json]) -> None:
        self._db.cursor().executemany(_translated(statement), values)

    def transact(self, work: Callable[[], T], *, write: bool) -> T:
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
        self._begin("READ COMMITTED" if write else "REPEATABLE READ")
        try:
            result = work()
        except BaseException:
            with suppress(psycopg.Error):
                self._db.execute("ROLLBACK")
            raise
        self._db.execute("COMMIT")
        return result

    def _begin(self, isolation: str) -> None:
        """Begin a transaction, and connect first if the connection is missing or broken."""
        begin = f"BEGIN ISOLATION LEVEL {isolation}; {_SETTINGS}"
        if hasattr(self, "_db"):
            with suppress(psycopg.Error):  # no work has run yet, so reconnecting is safe
                self._db.execute(begin, prepare=False)
                return
            self._db.close()
        if self._is_interrupted:
            raise psycopg.OperationalError("The deadline has passed.")
        self._db = psycopg.connect(autocommit=True, client_encoding="utf8", **self._options)
        self._db.prepare_threshold = None
        if not self._is_pooled():  # prepared statements are tied to one server connection
            self._db.prepare_threshold = _USES_BEFORE_PREPARING
        self._db.execute(begin, prepare=False)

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
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = %s"
        return bool(self._db.execute(query, [name]).fetchall())

    def lock_schema(self) -> None:
        self._db.execute("SELECT pg_advisory_xact_lock(%s)", [_SCHEMA_LOCK])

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
    return re.sub(r":(\w+)", r"%(\1)s", statement).replace("NOW_MS", clock)
