"""PostgreSQL, for several processes or machines. A broken connection is replaced when next used."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agent_core.types import Json
from agent_runtime.errors import config_error
from agent_runtime.store.database import Connection, Duplicate, T, damaged, unavailable

_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_SETTINGS = """
    SET idle_in_transaction_session_timeout = '5s'; -- a frozen worker loses its row locks
    SET lock_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
_SCHEMA_LOCK = int.from_bytes(b"onceward")


def connector(url: str) -> Callable[[], Connection]:
    try:
        options = _DEFAULTS | conninfo_to_dict(url)
    except psycopg.Error:  # its message would quote the password
        raise config_error(["The PostgreSQL URL is malformed."]) from None
    return lambda: PostgresConnection(options)


class PostgresConnection(Connection):
    _db: psycopg.Connection[Any]

    def __init__(self, options: Json) -> None:
        self._options = options

    def execute(self, statement: str, values: Json) -> Any:
        return self._db.execute(_translated(statement), values)

    def execute_many(self, statement: str, values: list[Json]) -> None:
        self._db.cursor().executemany(_translated(statement), values)

    def transact(self, work: Callable[[], T], *, write: bool) -> T:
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
            raise unavailable(str(error).partition("\n")[0]) from error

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
        begin = f"BEGIN ISOLATION LEVEL {isolation}"
        if hasattr(self, "_db"):
            with suppress(psycopg.Error):  # nothing is done yet, so a new connection is safe
                self._db.execute(begin)
                return
            self._db.close()
        self._db = psycopg.connect(autocommit=True, client_encoding="utf8", **self._options)
        self._db.execute(_SETTINGS)
        self._db.execute(begin)

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = %s"
        return bool(self._db.execute(query, [name]).fetchall())

    def lock_schema(self) -> None:
        self._db.execute("SELECT pg_advisory_xact_lock(%s)", [_SCHEMA_LOCK])

    def prepare(self) -> None:
        """The server's settings are its operator's."""

    def scrub(self) -> None:
        """The server's vacuum does this in its own time."""

    def close(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()


@cache
def _translated(statement: str) -> str:
    clock = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
    return re.sub(r":(\w+)", r"%(\1)s", statement).replace("NOW_MS", clock)
