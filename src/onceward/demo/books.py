"""The bank's books: a SQLite file in which each transfer is booked once under its key."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_OPENING = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS payees (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    key TEXT PRIMARY KEY,
    day TEXT NOT NULL DEFAULT (date('now')),
    account TEXT NOT NULL,
    memo TEXT NOT NULL,
    cents INTEGER NOT NULL
);
INSERT OR IGNORE INTO payees VALUES (1, 'Landlord'), (2, 'City Power'), (3, 'City Water');
INSERT OR IGNORE INTO entries (key, account, memo, cents) VALUES
    ('opening checking', 'checking', 'Opening balance', 250000),
    ('opening savings', 'savings', 'Opening balance', 800000);
COMMIT;
"""


class InsufficientFunds(Exception):
    pass


class Books:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._connected() as db:
            db.executescript(_OPENING)

    def balances(self) -> dict[str, int]:
        with self._connected() as db:
            return dict(db.execute("SELECT account, SUM(cents) FROM entries GROUP BY account"))

    def payees(self) -> dict[int, str]:
        with self._connected() as db:
            return dict(db.execute("SELECT id, name FROM payees"))

    def entries(self, account: str, limit: int) -> list[tuple[str, str, int]]:
        """The latest days, memos and amounts."""
        query = "SELECT day, memo, cents FROM entries WHERE account = ? ORDER BY rowid DESC LIMIT ?"
        with self._connected() as db:
            return db.execute(query, (account, limit)).fetchall()

    def withdraw(self, key: str, account: str, memo: str, cents: int) -> int:
        """Book a payment, unless one has this key. Return the account's balance."""
        with self._connected() as db:
            db.execute(
                "INSERT OR IGNORE INTO entries (key, account, memo, cents) VALUES (?, ?, ?, ?)",
                (key, account, memo, -cents),
            )
            total = "SELECT SUM(cents) FROM entries WHERE account = ?"
            balance: int = db.execute(total, (account,)).fetchone()[0]
            if balance < 0:
                raise InsufficientFunds
            return balance

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as db, db:  # which commits, or rolls back
            yield db
