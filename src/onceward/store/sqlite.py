"""The SQLite adapter.

SQLite runs in WAL mode. Syncing a commit also syncs all those before it, so a power cut can undo
only the commits since the last durable one. The scheduler, not SQLite, waits for locks.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from onceward._base.json_values import Json
from onceward.store.database import Connection, Duplicate, Locked, T, damaged, unavailable

_PRAGMAS = (
    "synchronous = FULL",
    "temp_store = MEMORY",
    "fullfsync = ON",  # on macOS, a plain fsync stops at the drive's cache
    "checkpoint_fullfsync = ON",
    "foreign_keys = ON",
    "secure_delete = ON",
)
_DURABLE = {
    True: "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 1000",
    False: "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0",  # a checkpoint would sync
}
_FAILURES = sqlite3.Error, OSError


class SqliteConnection(Connection):
    """A connection that opens on first use. If `path` is None, the database is in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._is_durable: bool | None = True

    @cached_property
    def _db(self) -> sqlite3.Connection:
        if self._path and not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)  # private, because the file will hold conversations
        name = self._path or ":memory:"
        db = sqlite3.connect(name, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            db.close()
            raise
        return db

    def execute(self, statement: str, values: Json) -> Any:
        return self._db.execute(_translated(statement), values)

    def execute_many(self, statement: str, values: list[Json]) -> None:
        self._db.executemany(_translated(statement), values)

    def transact(self, work: Callable[[], T], *, write: bool, durable: bool = True) -> T:
        try:
            if write and durable != self._is_durable and self._path:
                self._is_durable = None
                self._db.executescript(_DURABLE[durable])
                self._is_durable = durable
            with self._db:  # commits on success, and rolls back on an error
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work()
        except _FAILURES as error:
            raise self._translate_error(error) from error

    @contextmanager
    def undone_alone(self) -> Iterator[list[Exception]]:
        errors: list[Exception] = []
        self._db.execute("SAVEPOINT job")
        try:
            yield errors
        except Exception as error:
            if not self._db.in_transaction:  # SQLite has rolled it all back, as on a full disk
                raise
            self._db.execute("ROLLBACK TO job")
            errors.append(self._translate_error(error) if isinstance(error, _FAILURES) else error)
        self._db.execute("RELEASE job")

    def has_table(self, name: str) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall()
        )

    def lock_schema(self) -> None:
        """Do nothing, because a write transaction already excludes all other writers."""

    def prepare(self) -> None:
        self._pragma("journal_mode = WAL")

    def scrub(self) -> None:
        is_blocked, *_ = self._pragma("wal_checkpoint(TRUNCATE)")
        if is_blocked:  # a reader, such as a backup, still needs the old pages
            raise Locked

    def interrupt(self) -> None:
        """Do nothing, because no call waits for a lock."""

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()

    def _pragma(self, statement: str) -> Any:
        try:
            return self._db.execute(f"PRAGMA {statement}").fetchall()[0]
        except _FAILURES as error:
            raise self._translate_error(error) from error

    def _translate_error(self, error: Exception) -> Exception:
        if _name(error) == "SQLITE_CONSTRAINT_UNIQUE":
            return Duplicate()
        if _name(error).startswith("SQLITE_BUSY"):
            return Locked()
        broken = _name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        reason = getattr(error, "strerror", None) or str(error)
        translated = (damaged if broken else unavailable)(reason)
        translated.diagnosis = f"The file is {self._path}."
        return translated


def _name(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


@cache
def _translated(statement: str) -> str:
    statement = re.sub(r"IN (LIST\(:\w+\))", r"IN (SELECT value FROM \1)", statement)
    statement = statement.replace("FROM LIST(", "FROM json_each(").replace("UNLESS_LOCKED", "")
    return statement.replace("NOW_MS", "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)")
