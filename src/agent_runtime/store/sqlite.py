"""SQLite, in WAL mode with every commit synced: what was acknowledged survives a power cut."""

import sqlite3
import time
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from agent_core.types import Json
from agent_runtime.store.database import Connection, Duplicate, T, damaged, unavailable

LOCK_WAIT = 5.0
"""Seconds to wait for another process's transaction."""
_FAILURES = sqlite3.Error, OSError


class SqliteConnection(Connection):
    def __init__(self, path: Path | None) -> None:
        self._path = path

    @cached_property
    def _db(self) -> sqlite3.Connection:
        if self._path and not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)  # it will hold conversations
        db = sqlite3.connect(self._path or ":memory:", LOCK_WAIT, isolation_level=None)
        try:
            for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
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
            with self._db:  # which commits, or rolls back
                self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                return work()
        except _FAILURES as error:
            raise self._ours(error) from error

    def has_table(self, name: str) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall()
        )

    def lock_schema(self) -> None:
        """A write transaction is already alone."""

    def prepare(self) -> None:
        give_up = time.monotonic() + LOCK_WAIT
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except _FAILURES as error:  # this one statement does not wait for a lock
                if _name(error) != "SQLITE_BUSY" or time.monotonic() > give_up:
                    raise self._ours(error) from error
                time.sleep(0.01)

    def scrub(self) -> None:
        try:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except _FAILURES as error:
            raise self._ours(error) from error

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()

    def _ours(self, error: Exception) -> Exception:
        if _name(error) == "SQLITE_CONSTRAINT_UNIQUE":
            return Duplicate()
        broken = _name(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        return (damaged if broken else unavailable)(f"{error} ({self._path})")


def _name(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


@cache
def _translated(statement: str) -> str:
    return statement.replace("NOW_MS", "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)")
