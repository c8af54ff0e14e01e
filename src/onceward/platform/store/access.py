"""Who may do what: keys, of which only hashes are kept, and connections with their grants."""

import hashlib
import secrets

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.store.database import Sql

ID_LENGTH = 12
"""A key is known by the start of its hash."""


def hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def new_key() -> str:
    return f"ow_{secrets.token_urlsafe(30)}"


def settle(sql: Sql, name: str, value: str) -> str:
    """A setting's value, which is this one unless it has one already."""
    statement = "INSERT INTO onceward_settings VALUES (:name, :value) ON CONFLICT DO NOTHING"
    sql.change(statement, name=name, value=value)
    return str(sql.all("SELECT value FROM onceward_settings WHERE name = :name", name=name)[0][0])


def add_key(sql: Sql, app: str, label: str, now: int) -> Json:
    row = {"hash": hashed(key := new_key()), "id": app, "label": label, "now": now}
    sql.change("INSERT INTO onceward_keys VALUES (:hash, :id, :label, :now)", **row)
    return {"id": hashed(key)[:ID_LENGTH], "key": key}


def app_of(sql: Sql, key: str) -> str | None:
    row = sql.one("SELECT app FROM onceward_keys WHERE hash = :hash", hash=hashed(key))
    return str(row[0]) if row else None


def keys(sql: Sql, app: str) -> list[Json]:
    rows = sql.all(
        "SELECT hash, label, created_at FROM onceward_keys WHERE app = :id ORDER BY 3", id=app
    )
    return [
        {"id": h[:ID_LENGTH], "label": label, "createdAt": as_datetime(at)} for h, label, at in rows
    ]


def revoke_key(sql: Sql, app: str, key_id: str) -> bool:
    statement = f"DELETE FROM onceward_keys WHERE app = :id AND substr(hash, 1, {ID_LENGTH}) = :key"
    return bool(sql.change(statement, id=app, key=key_id))


def put_connection(sql: Sql, name: str, sealed: str) -> None:
    statement = """INSERT INTO onceward_connections VALUES (:name, :sealed)
        ON CONFLICT (name) DO UPDATE SET sealed = :sealed"""
    sql.change(statement, name=name, sealed=sealed)


def delete_connection(sql: Sql, name: str) -> bool:
    return bool(sql.change("DELETE FROM onceward_connections WHERE name = :name", name=name))


def connections(sql: Sql) -> dict[str, list[str]]:
    """The apps that each is granted to."""
    found: dict[str, list[str]] = {
        n: [] for (n,) in sql.all("SELECT name FROM onceward_connections")
    }
    for app, name, _ in grants(sql):
        found[name].append(app)
    return found


def grants(sql: Sql) -> list[tuple[str, str, str]]:
    """Each app, with a connection's name and sealed content."""
    return sql.all(
        """SELECT app, name, sealed
        FROM onceward_grants JOIN onceward_connections ON name = connection"""
    )


def grant(sql: Sql, name: str, app: str) -> None:
    sql.change(
        "INSERT INTO onceward_grants VALUES (:name, :id) ON CONFLICT DO NOTHING", name=name, id=app
    )


def withdraw(sql: Sql, name: str, app: str) -> bool:
    statement = "DELETE FROM onceward_grants WHERE connection = :name AND app = :id"
    return bool(sql.change(statement, name=name, id=app))
