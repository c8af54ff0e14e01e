"""Opens the database that a URL names, and brings its schema up to date."""

from functools import partial
from pathlib import Path

from onceward.errors import OncewardError, config_error, missing_extra
from onceward.store.database import Database
from onceward.store.migrations import RUNTIME, Migrations
from onceward.store.scheduler import Pool, SingleWriter
from onceward.store.sqlite import SqliteConnection

DEFAULT_URL = "sqlite:///.onceward/state.db"
IN_MEMORY = ("sqlite://", "sqlite:///:memory:")
POSTGRES_CONNECTIONS = 8
SQLITE_READERS = 2


async def open_database(url: str, app: str, environment: str, *more: Migrations) -> Database:
    """Connect to a database, apply any missing migrations, and return the database.

    Args:
        url: `sqlite:///PATH`, `sqlite://` for an in-memory database, or a PostgreSQL URL.
        app: The app whose rows the statements work on. SQL refers to it as `:app`.
        environment: The app's environment. SQL refers to it as `:environment`.
        *more: Schemas to migrate after the runtime's own, such as the platform's.

    Raises:
        OncewardError: The URL is invalid, the driver is not installed, or the database is
            unavailable, damaged or from a newer release.
    """
    database = _database(url, {"app": app, "environment": environment})
    try:
        outdated = [s for s in (RUNTIME, *more) if await database.read(s.version) < len(s.steps)]
        await database.submit(lambda connection: connection.prepare())
        for schema in outdated:
            await database.write(schema.migrate, bulk=True)
    except BaseException as error:
        await database.close()
        if isinstance(error, OncewardError) and error.diagnosis:  # no end user sees this error
            message = f"{error.message} {error.diagnosis}"
            raise OncewardError(error.code, message, **error.details) from error
        raise
    return database


def _database(url: str, keys: dict[str, str]) -> Database:
    if url in IN_MEMORY:
        return Database(SingleWriter(partial(SqliteConnection, None), 0), keys)
    if url.startswith("sqlite:///") and (path := url.removeprefix("sqlite:///")):
        to_file = partial(SqliteConnection, Path(path).expanduser().absolute())
        return Database(SingleWriter(to_file, SQLITE_READERS), keys)
    if url.startswith(("postgresql://", "postgres://")):
        try:
            from onceward.store import postgres
            from onceward.store.postgres_channel import PostgresChannel
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        database = Database(Pool(connect := postgres.connector(url), POSTGRES_CONNECTIONS), keys)
        database.signals.channel = PostgresChannel(database, connect())
        return database
    raise config_error(
        [
            "The database (or session_store) must be sqlite:///PATH, sqlite:// (in memory) or postgresql://HOST/NAME."
        ]
    )
