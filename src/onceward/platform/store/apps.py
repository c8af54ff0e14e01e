"""Apps, their versions, which never change, and their environments."""

import base64
import hashlib
from typing import NamedTuple

import orjson

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, dumps
from onceward.store.database import Sql
from onceward.workspace.archive import Archive

_STORED = ("sessions", "effects", "memory", "rates", "attachments")


class Environment(NamedTuple):
    app: str
    name: str
    description: str = ""
    versions: tuple[int, ...] = ()
    """Those that it has had, the present one last."""
    variables: str | None = None
    """Sealed. With none of its own, it has those that its version was deployed with."""
    release: str | None = None
    """Changes whenever it must be started anew. A stopped one has none."""


def listed(sql: Sql) -> list[Json]:
    rows = sql.all("SELECT id, name, newest, created_at FROM onceward_apps ORDER BY name, id")
    return [
        {"id": r[0], "name": r[1], "newest": r[2], "createdAt": as_datetime(r[3])} for r in rows
    ]


def newest(sql: Sql, app: str) -> int | None:
    row = sql.one("SELECT newest FROM onceward_apps WHERE id = :id", id=app)
    return int(row[0]) if row else None


def add_version(sql: Sql, app: str, archive: Archive, variables: str, now: int) -> int:
    [(number,)] = sql.all(
        """INSERT INTO onceward_apps AS a VALUES (:id, :name, 1, :now)
        ON CONFLICT (id) DO UPDATE SET newest = a.newest + 1, name = :name RETURNING newest""",
        id=app,
        name=archive.manifest.name,
        now=now,
    )
    sql.change(
        """INSERT INTO onceward_versions
        VALUES (:id, :number, :now, :sha, :manifest, :sealed, :archive)""",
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
    query = """SELECT number, created_at, sha256, manifest FROM onceward_versions
        WHERE app = :id ORDER BY number DESC"""
    return [
        {
            "number": n,
            "createdAt": as_datetime(at),
            "sha256": sha,
            "variables": orjson.loads(text)["variables"],
        }
        for n, at, sha, text in sql.all(query, id=app)
    ]


def version(sql: Sql, app: str, number: int) -> tuple[bytes, str] | None:
    """Its archive, and its sealed variables."""
    query = "SELECT archive, variables FROM onceward_versions WHERE app = :id AND number = :number"
    row = sql.one(query, id=app, number=number)
    return (base64.b64decode(row[0]), row[1]) if row else None


def environments(sql: Sql, app: str | None = None) -> list[Environment]:
    query = (
        f"SELECT * FROM onceward_environments {'WHERE app = :id' * bool(app)} ORDER BY app, name"
    )
    rows = (Environment(*row) for row in sql.all(query, id=app))
    return [row._replace(versions=tuple(orjson.loads(str(row.versions)))) for row in rows]


def environment(sql: Sql, app: str, name: str) -> Environment | None:
    return next((each for each in environments(sql, app) if each.name == name), None)


def point(sql: Sql, desired: Environment) -> None:
    sql.change(
        """INSERT INTO onceward_environments
        VALUES (:id, :name, :description, :had, :variables, :release)
        ON CONFLICT (app, name) DO UPDATE SET description = :description, versions = :had,
            variables = :variables, release = :release""",
        **desired._asdict(),
        id=desired.app,
        had=dumps(desired.versions[-100:]),
    )


def stop(sql: Sql, app: str, name: str | None) -> list[str]:
    """One environment, or all of an app's. Gives their names."""
    only = "AND name = :name" * bool(name)
    statement = f"UPDATE onceward_environments SET release = NULL WHERE app = :id {only}"
    return [each for (each,) in sql.all(f"{statement} RETURNING name", id=app, name=name)]


def count_open_effects(sql: Sql, app: str) -> int:
    query = """SELECT COUNT(*) FROM onceward_effects
        WHERE app = :id AND state IN ('awaiting_review', 'started', 'unknown')"""
    return int(sql.all(query, id=app)[0][0])


def purge(sql: Sql, app: str) -> None:
    for table in _STORED:
        sql.change(f"DELETE FROM onceward_{table} WHERE app = :id", id=app)
    sql.change("DELETE FROM onceward_apps WHERE id = :id", id=app)
