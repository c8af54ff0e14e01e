"""Carries signals between processes with PostgreSQL's LISTEN and NOTIFY.

A transaction that notifies holds a lock on the whole server until its commit is on disk. So the
transactions that change data never notify. One that writes nothing does it for them afterwards.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

from onceward.errors import OncewardError
from onceward.store.database import Database
from onceward.store.postgres import PostgresConnection

NAME = "onceward"
RECONNECT_SECONDS = 1.0


class PostgresChannel:
    """Listens on a connection of its own, which is opened when the first reader needs it."""

    def __init__(self, database: Database, listener: PostgresConnection) -> None:
        self._database = database
        self._listener = listener
        self._thread: threading.Thread | None = None
        self._is_closed = threading.Event()

    def send(self, texts: list[str]) -> None:
        query = "SELECT pg_notify(:name, text) FROM unnest(CAST(:texts AS TEXT[])) AS text"
        with suppress(OncewardError):
            sent = self._database.read(lambda sql: sql.all(query, name=NAME, texts=texts))
            sent.add_done_callback(lambda _: sent.exception())  # Readers also poll.

    def listen(self, hear: Callable[[str], None]) -> None:
        if not self._thread:
            self._thread = threading.Thread(
                target=self._relay, args=[hear], name="onceward-listener", daemon=True
            )
            self._thread.start()

    def close(self) -> None:
        self._is_closed.set()
        self._listener.interrupt()

    def _relay(self, hear: Callable[[str], None]) -> None:
        while self._listener.listen(NAME, hear, self._is_closed.is_set):
            if self._is_closed.wait(RECONNECT_SECONDS):
                return
