"""The columns that the platform's secret key encrypts, and moving them to another key."""

from collections.abc import Iterable
from typing import NamedTuple

from onceward._base.encryption import Cipher
from onceward.store.database import Sql


class Column(NamedTuple):
    table: str
    name: str
    indexed: str
    """Another column of the table, by which a row is found quickly."""


OF_THE_PLATFORM = (
    Column("onceward_settings", "value", "name"),  # This comes first, to lock the `seal`.
    Column("onceward_versions", "variables", "app"),
    Column("onceward_environments", "variables", "app"),
    Column("onceward_connections", "sealed", "name"),
)
OF_THE_RUNTIMES = (
    Column("onceward_tokens", "sealed", "session"),
    Column("onceward_runs", "token", "id"),
    Column("onceward_runs", "callback", "id"),
)


def encrypt_again(sql: Sql, columns: Iterable[Column], old: Cipher, new: Cipher) -> None:
    """Encrypt with `new` each value that `old` can decrypt. It is safe to repeat.

    A value is replaced only if it is still the one that was read, so replicas can do this at once.
    """
    for table, name, indexed in columns:
        statement = (
            f"UPDATE {table} SET {name} = :after WHERE {indexed} = :key AND {name} = :before"
        )
        for key, before in sql.all(
            f"SELECT {indexed}, {name} FROM {table} WHERE {name} IS NOT NULL"
        ):
            if (text := old.open(before)) is not None:
                sql.change(statement, key=key, before=before, after=new.close(text))
