"""What a server stores in order to check credentials. None of it is a credential by itself."""

import hashlib
import secrets

from onceward.store.database import HERE, Sql


def hashed(key: str) -> str:
    """Return the hash under which a random key is stored."""
    return hashlib.sha256(key.encode()).hexdigest()


def salt(sql: Sql) -> str:
    """Return the app's random salt, which is made on first use."""
    sql.change(
        "INSERT INTO onceward_salts VALUES (:app, :environment, :salt) ON CONFLICT DO NOTHING",
        salt=secrets.token_hex(32),
    )
    return str(sql.all(f"SELECT salt FROM onceward_salts WHERE {HERE}")[0][0])


def has_login(sql: Sql, id: str) -> bool:
    return bool(sql.one("SELECT 1 FROM onceward_logins WHERE id = :id", id=id))


def replace_login(sql: Sql, old: str, new: str | None, lifetime_ms: int) -> None:
    """End a login and those that have expired, and begin any new one."""
    sql.change("DELETE FROM onceward_logins WHERE id = :id OR expires_at <= NOW_MS", id=old)
    if new:
        sql.change("INSERT INTO onceward_logins VALUES (:id, NOW_MS + :ms)", id=new, ms=lifetime_ms)
