"""The demo bank's accounts, in a SQLite file that stands in for a real bank's backend.

Each payment is stored under its idempotency key, so a payment that is sent twice is booked once.
All amounts are in cents.
"""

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
    """A payment was refused, because it would overdraw the account."""


class Books:
    """The accounts and saved payees of one customer. A new file gets opening balances."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._connected() as db:
            db.executescript(_OPENING)

    def balances(self) -> dict[str, int]:
        """Return each account's balance, by the account's name."""
        with self._connected() as db:
            return dict(db.execute("SELECT account, SUM(cents) FROM entries GROUP BY account"))

    def payees(self) -> dict[int, str]:
        """Return each saved payee's name, by the payee's id."""
        with self._connected() as db:
            return dict(db.execute("SELECT id, name FROM payees"))

    def entries(self, account: str, limit: int) -> list[tuple[str, str, int]]:
        """Return the day, memo and amount of an account's latest entries, newest first."""
        query = "SELECT day, memo, cents FROM entries WHERE account = ? ORDER BY rowid DESC LIMIT ?"
        with self._connected() as db:
            return db.execute(query, (account, limit)).fetchall()

    def withdraw(self, key: str, account: str, memo: str, cents: int) -> int:
        """Book a payment, and return the account's balance.

        If a payment with this idempotency key is already booked, nothing more is withdrawn.

        Raises:
            InsufficientFunds: If the balance would fall below zero. Nothing is booked then.
        """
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
        """Open a connection that commits when the block ends, or rolls back if the block raises."""
        with closing(sqlite3.connect(self._path)) as db, db:
            yield db
