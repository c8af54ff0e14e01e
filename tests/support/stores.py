"""The two databases. A test that takes `store` runs on both."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.model_server import unused_port
from tests.support.programs import listening, program


class Postgres:
    """A server of our own, on loopback."""

    def __init__(self, folder):
        self._bin = Path(program("pg_ctl", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
        self.user = "postgres" if os.geteuid() == 0 else None
        self.folder = folder
        self.port = unused_port()
        if self.user:
            shutil.chown(folder, self.user)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")

    def start(self):
        settings = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", settings)

    def stop(self):
        """As a crash would: with no checkpoint, and no goodbye to clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_store(self):
        """A schema is as empty as a database, and far quicker to make."""
        url, name = f"postgresql://postgres@127.0.0.1:{self.port}/postgres", f"t{uuid.uuid4().hex}"
        query(url, f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def _run(self, name, *arguments):
        command = [self._bin / name, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="onceward-pg-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def pgbouncer(postgres):
    """The URL of a new database behind PgBouncer, in transaction mode on two connections."""
    name, port = f"t{uuid.uuid4().hex}", unused_port()
    query(f"postgresql://postgres@127.0.0.1:{postgres.port}/postgres", f"CREATE DATABASE {name}")
    settings = postgres.folder / f"{name}.ini"
    settings.write_text(
        f"[databases]\n{name} = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
    )
    command = [program("pgbouncer", "/usr/sbin"), "--quiet", settings]
    with listening(command, port, user=postgres.user, cwd="/"):
        yield f"postgresql://postgres@127.0.0.1:{port}/{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'state.db'}"
    return request.getfixturevalue("postgres").new_store()


def connect(url):
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    return psycopg.connect(url, autocommit=True)


def query(url, statement):
    with closing(connect(url)) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def everything_in(url):
    """A SQLite database's files, or every row of a PostgreSQL one."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
    tables = query(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    return repr([query(url, f"SELECT * FROM {name}") for (name,) in tables]).encode()


def restore(stored, url):
    """Copy a stored SQLite file into an empty database. Its schema is SQL that both accept."""
    if url.startswith("sqlite"):
        shutil.copy(stored, url.removeprefix("sqlite:///"))
        return
    old = sqlite3.connect(f"file:{stored}?immutable=1", uri=True)
    with closing(old), closing(connect(url)) as new:
        for kind, name, sql in old.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE sql <> ''"
        ):
            new.execute(sql)
            for row in old.execute(f"SELECT * FROM {name}") if kind == "table" else ():
                new.execute(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(row))})", row)
