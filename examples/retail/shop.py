"""The shop's own SQLite database. It stands in for your backend, and knows nothing of Onceward."""

import sqlite3
from collections.abc import Iterable
from typing import Any, TypedDict

OPENING = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS customers (id INTEGER PRIMARY KEY, email TEXT, name TEXT);
CREATE TABLE IF NOT EXISTS cards (id INTEGER PRIMARY KEY, customer INTEGER, label TEXT);
CREATE TABLE IF NOT EXISTS products (sku TEXT PRIMARY KEY, name TEXT, price INTEGER);
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer INTEGER, status TEXT);
CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, "order" TEXT, sku TEXT);
CREATE TABLE IF NOT EXISTS payments (key TEXT PRIMARY KEY, "order" TEXT, card INT, amount INT);
INSERT OR IGNORE INTO customers VALUES
    (1, 'one@example.com', 'Customer One'), (2, 'two@example.com', 'Customer Two');
INSERT OR IGNORE INTO cards VALUES (1, 1, 'Visa 4242'), (2, 1, 'Gift card'), (3, 2, 'Amex 0005');
INSERT OR IGNORE INTO products VALUES ('lamp', 'Desk lamp', 40), ('lamp-xl', 'Floor lamp', 65),
    ('mug', 'Mug', 12), ('flask', 'Flask', 20), ('sofa', 'Sofa', 900);
INSERT OR IGNORE INTO orders VALUES
    ('A1', 1, 'delivered'), ('A2', 1, 'pending'), ('A3', 1, 'pending'), ('B1', 2, 'pending');
INSERT OR IGNORE INTO items VALUES
    (1, 'A1', 'lamp'), (2, 'A1', 'mug'), (3, 'A2', 'sofa'), (4, 'A3', 'mug'), (5, 'B1', 'flask');
COMMIT;
"""

Row = dict[str, Any]


class Order(TypedDict):
    status: str
    items: list[Row]


class Shop:
    """Customers, products and orders. A new database starts with a few of each."""

    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(path)
        self.db.row_factory = sqlite3.Row
        self.db.executescript(OPENING)

    def rows(self, query: str, *values: object) -> list[Row]:
        """Run a query, and return each row as a dict."""
        return [dict(row) for row in self.db.execute(query, values)]

    def orders(self, customer: int) -> dict[str, Order]:
        """Return one customer's orders by their ids."""
        found = self.rows("SELECT id, status FROM orders WHERE customer = ?", customer)
        items = 'SELECT sku, price FROM items JOIN products USING (sku) WHERE "order" = ?'
        return {o["id"]: {"status": o["status"], "items": self.rows(items, o["id"])} for o in found}

    def prices(self) -> dict[str, int]:
        """Return each product's price in dollars, by its sku."""
        return dict(self.db.execute("SELECT sku, price FROM products").fetchall())

    def settle(
        self,
        key: str,
        order: str,
        change: tuple[str, str],
        amount: int,
        card: int | None = None,
        swaps: Iterable[tuple[str, str]] = (),
    ) -> bool:
        """Move an order from one status to another and book its payment, once for each key.

        Args:
            key: The idempotency key. A second call with the same key changes nothing.
            order: The order's id.
            change: The status that the order must have, and the status that it gets.
            amount: The dollars to charge. A refund is negative.
            card: The id of the card to charge or refund.
            swaps: The old and the new sku of each item to exchange.

        Returns:
            Whether the payment is booked, by this call or by an earlier one with the same key.
        """
        with self.db:
            move = "UPDATE orders SET status = ?3 WHERE id = ?1 AND status = ?2"
            if not self.db.execute(move, (order, *change)).rowcount:
                return bool(self.rows("SELECT 1 FROM payments WHERE key = ?", key))
            self.db.execute("INSERT INTO payments VALUES (?, ?, ?, ?)", (key, order, card, amount))
            for old, new in swaps:
                one = 'SELECT id FROM items WHERE "order" = ? AND sku = ? LIMIT 1'
                self.db.execute(f"UPDATE items SET sku = ? WHERE id = ({one})", (new, order, old))
            return True
