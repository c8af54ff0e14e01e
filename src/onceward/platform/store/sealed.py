"""The columns that the platform's secret key encrypts, and moving them to another key."""

from onceward._base.encryption import Cipher
from onceward.store.database import Sql

_COLUMNS = {
    "onceward_settings": "value",
    "onceward_versions": "variables",
    "onceward_environments": "variables",
    "onceward_connections": "sealed",
}


def encrypt_again(sql: Sql, old: Cipher, new: Cipher) -> None:
    """Encrypt with `new` each value that `old` can decrypt. It is safe to repeat.

    A value is replaced only if it is still the one that was read, so replicas can do this at once.
    """
    for table, column in _COLUMNS.items():
        for (before,) in sql.all(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL"):
            if (text := old.open(before)) is not None:
                statement = f"UPDATE {table} SET {column} = :after WHERE {column} = :before"
                sql.change(statement, before=before, after=new.close(text))
