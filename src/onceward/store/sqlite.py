"""The SQLite adapter.

SQLite runs in WAL mode and syncs every commit, so an acknowledged write survives a power cut.
"""

import sqlite3
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from onceward._base.json_values import Json
from onceward.store.database import Connection, Duplicate, Locked, T, damaged, unavailable

LOCK_WAIT = 0.1
"""The seconds that one attempt waits for another process's lock before other jobs get a turn."""
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, a plain fsync stops at the drive's cache
    "checkpoint_fullfsync = ON",
    "foreign_keys = ON",
    "secure_delete = ON",
)
_FAILURES = sqlite3.Error, OSError


class SqliteConnection(Connection):
    """A connection that opens on first use. If `path` is None, the database is in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path

    @cached_property
    def _db(self) -> sqlite3.Connection:
        if self._path and not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)  # private, because the file will hold conversations
        db = sqlite3.connect(self._path or ":memory:", timeout=LOCK_WAIT, isolation_level=None)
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

    def transact(self, work: Callable[[], T], *, write: bool) -> T:
        try:
            with self._db:  # commits on success, and rolls back on an error
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work()
        except _FAILURES as error:
            raise self._translate_error(error) from error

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
        """Do nothing, because no call waits for a lock for longer than `LOCK_WAIT`."""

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
    return statement.replace("NOW_MS", "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)")
