"""Queries for app keys, model connections and grants. Only the hash of a key is stored."""

import secrets

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.store.credentials import hashed
from onceward.store.database import Sql

KEY_PREFIX = "ow_"
ID_LENGTH = 12
"""The length of a key's id, which is the start of the key's hash."""


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(30)


def get_or_set(sql: Sql, name: str, value: str) -> str:
    """Lock the setting `name` and return its value, first storing `value` if it has none."""
    statement = """INSERT INTO onceward_settings AS s VALUES (:name, :value)
        ON CONFLICT (name) DO UPDATE SET value = s.value RETURNING value"""
    return str(sql.all(statement, name=name, value=value)[0][0])


def add_key(sql: Sql, app: str, label: str, now: int) -> Json:
    """Create a key for an app. Return its `id` and the `key`, which cannot be read again."""
    row = {"hash": hashed(key := new_key()), "id": app, "label": label, "now": now}
    sql.change("INSERT INTO onceward_keys VALUES (:hash, :id, :label, :now)", **row)
    return {"id": hashed(key)[:ID_LENGTH], "key": key}


def app_of(sql: Sql, key: str) -> str | None:
    """Return the id of the app that a key belongs to, or None if the key is unknown."""
    row = sql.one("SELECT app FROM onceward_keys WHERE hash = :hash", hash=hashed(key))
    return str(row[0]) if row else None


def keys(sql: Sql, app: str) -> list[Json]:
    """Return the id, label and creation time of each key of an app, oldest first."""
    rows = sql.all(
        "SELECT hash, label, created_at FROM onceward_keys WHERE app = :id ORDER BY 3", id=app
    )
    return [
        {"id": h[:ID_LENGTH], "label": label, "createdAt": as_datetime(at)} for h, label, at in rows
    ]


def revoke_key(sql: Sql, app: str, key_id: str) -> bool:
    """Delete a key of an app, and return whether the key existed."""
    statement = f"DELETE FROM onceward_keys WHERE app = :id AND substr(hash, 1, {ID_LENGTH}) = :key"
    return bool(sql.change(statement, id=app, key=key_id))


def put_connection(sql: Sql, name: str, sealed: str) -> None:
    """Create or replace a connection. `sealed` is its encrypted API key and base URL."""
    statement = """INSERT INTO onceward_connections VALUES (:name, :sealed)
        ON CONFLICT (name) DO UPDATE SET sealed = :sealed"""
    sql.change(statement, name=name, sealed=sealed)


def delete_connection(sql: Sql, name: str) -> bool:
    """Delete a connection with its grants, and return whether the connection existed."""
    return bool(sql.change("DELETE FROM onceward_connections WHERE name = :name", name=name))


def connections(sql: Sql) -> dict[str, list[str]]:
    """Return the name of each connection, with the ids of the apps that it is granted to."""
    found: dict[str, list[str]] = {
        n: [] for (n,) in sql.all("SELECT name FROM onceward_connections")
    }
    for app, name, _ in grants(sql):
        found[name].append(app)
    return found


def grants(sql: Sql) -> list[tuple[str, str, str]]:
    """Return every grant as the app's id, the connection's name and its encrypted content."""
    return sql.all(
        """SELECT app, name, sealed
        FROM onceward_grants JOIN onceward_connections ON name = connection"""
    )


def grant(sql: Sql, name: str, app: str) -> None:
    """Let an app use the connection `name`."""
    sql.change(
        "INSERT INTO onceward_grants VALUES (:name, :id) ON CONFLICT DO NOTHING", name=name, id=app
    )


def withdraw(sql: Sql, name: str, app: str) -> bool:
    """Take the connection `name` away from an app, and return whether it had been granted."""
    statement = "DELETE FROM onceward_grants WHERE connection = :name AND app = :id"
    return bool(sql.change(statement, name=name, id=app))
