"""Queries for apps, their immutable versions, and their environments."""

import base64
import hashlib
from typing import NamedTuple

import orjson

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, dumps
from onceward.ledger.moves import OPEN, state_in
from onceward.store.database import Sql
from onceward.workspace.archive import Archive

_RUNTIME_TABLES = ["sessions", "ledger", "memory", "rates", "attachments"]
_RUNTIME_TABLES += ["completions", "acts", "subscriptions", "outbox", "staff", "salts", "owners"]
_RUNTIME_TABLES += ["uses", "pools"]


class Environment(NamedTuple):
    """The desired state of one of an app's environments, such as `draft`."""

    app: str
    name: str
    description: str = ""
    versions: tuple[int, ...] = ()
    """The numbers of the versions that the environment has run. The last is the current one."""
    variables: str | None = None
    """The encrypted variables, or None to use those that the version was deployed with."""
    release: str | None = None
    """An id that changes whenever the environment must be restarted. None means stopped."""


def listed(sql: Sql) -> list[Json]:
    """Return all apps, ordered by name."""
    rows = sql.all("SELECT id, name, newest, created_at FROM onceward_apps ORDER BY name, id")
    return [
        {"id": r[0], "name": r[1], "newest": r[2], "createdAt": as_datetime(r[3])} for r in rows
    ]


def newest(sql: Sql, app: str) -> int | None:
    """Return the number of an app's newest version, or None if there is no such app."""
    row = sql.one("SELECT newest FROM onceward_apps WHERE id = :id", id=app)
    return int(row[0]) if row else None


def add_version(
    sql: Sql, app: str, archive: Archive, variables: str, description: str, now: int
) -> int:
    """Store an archive with its encrypted variables, and return the new version's number.

    The first version creates the app.
    """
    [(number,)] = sql.all(
        """INSERT INTO onceward_apps AS a VALUES (:id, :name, 1, :now)
        ON CONFLICT (id) DO UPDATE SET newest = a.newest + 1, name = :name RETURNING newest""",
        id=app,
        name=archive.manifest.name,
        now=now,
    )
    sql.change(
        """INSERT INTO onceward_versions
        VALUES (:id, :number, :now, :sha, :manifest, :sealed, :archive, :description)""",
        description=description,
        id=app,
        number=number,
        now=now,
        sha=hashlib.sha256(archive.data).hexdigest(),
        manifest=archive.manifest.to_json(),
        sealed=variables,
        archive=base64.b64encode(archive.data).decode(),
    )
    return int(number)


def versions(sql: Sql, app: str) -> list[Json]:
    """Return a summary of each version of an app, newest first. Variables are only named."""
    query = """SELECT number, created_at, sha256, manifest, description FROM onceward_versions
        WHERE app = :id ORDER BY number DESC"""
    return [
        {
            "number": n,
            "createdAt": as_datetime(at),
            "description": description,
            "sha256": sha,
            "variables": (manifest := orjson.loads(text))["variables"],
            "defaults": manifest.get("defaults", []),
        }
        for n, at, sha, text, description in sql.all(query, id=app)
    ]


def version(sql: Sql, app: str, number: int) -> tuple[bytes, str] | None:
    """Return a version's archive and encrypted variables, or None if there is no such version."""
    query = "SELECT archive, variables FROM onceward_versions WHERE app = :id AND number = :number"
    row = sql.one(query, id=app, number=number)
    return (base64.b64decode(row[0]), row[1]) if row else None


def environments(sql: Sql, app: str | None = None) -> list[Environment]:
    """Return the environments of one app, or of all apps."""
    query = (
        f"SELECT * FROM onceward_environments {'WHERE app = :id' * bool(app)} ORDER BY app, name"
    )
    rows = (Environment(*row) for row in sql.all(query, id=app))
    return [row._replace(versions=tuple(orjson.loads(str(row.versions)))) for row in rows]


def environment(sql: Sql, app: str, name: str) -> Environment | None:
    return next((each for each in environments(sql, app) if each.name == name), None)


def put_environment(sql: Sql, desired: Environment) -> None:
    """Create or replace an environment. Only the last 100 entries of its `versions` are kept."""
    sql.change(
        """INSERT INTO onceward_environments
        VALUES (:id, :name, :description, :had, :variables, :release)
        ON CONFLICT (app, name) DO UPDATE SET description = :description, versions = :had,
            variables = :variables, release = :release""",
        **desired._asdict(),
        id=desired.app,
        had=dumps(desired.versions[-100:]),
    )


def lock(sql: Sql, app: str) -> bool:
    """Make other changes of an app's environments wait. Return False if there is no such app."""
    return bool(sql.change("UPDATE onceward_apps SET newest = newest WHERE id = :id", id=app))


def stop(sql: Sql, app: str, name: str) -> None:
    """Mark an environment as stopped."""
    lock(sql, app)
    statement = "UPDATE onceward_environments SET release = NULL WHERE app = :id AND name = :name"
    sql.change(statement, id=app, name=name)


def count_open_effects(sql: Sql, app: str) -> int:
    """Count an app's effects that were approved, and have no final outcome yet."""
    query = f"SELECT COUNT(*) FROM onceward_ledger WHERE app = :id AND {state_in(OPEN)}"
    return int(sql.all(query, id=app)[0][0])


def purge(sql: Sql, app: str) -> None:
    """Delete an app with its versions, environments, keys, grants and runtime data.

    An open effect is left, even one that another replica claims meanwhile. The caller must count
    them afterwards, and roll back if there is one.
    """
    for table in _RUNTIME_TABLES:
        only = f"AND NOT {state_in(OPEN)}" * (table == "ledger")
        sql.change(f"DELETE FROM onceward_{table} WHERE app = :id {only}", id=app)
    sql.change("DELETE FROM onceward_apps WHERE id = :id", id=app)
