"""The operator's keys: the secret key that encrypts what is stored, and the admin key."""

import os
import secrets
import sys
from pathlib import Path

from onceward.errors import config_error
from onceward.platform.store import access
from onceward.runtime.options import MIN_KEY_LENGTH
from onceward.store.credentials import hashed
from onceward.store.database import Database


def secret_key(data: Path) -> str:
    """Return the key that encrypts stored secrets, creating `secret.key` if none is configured.

    The key is never kept in the database.
    """
    if given := _key_from_env("ONCEWARD_SECRET_KEY"):
        return given
    if previous_secret_key():  # A generated key could be lost with its folder.
        raise config_error(
            ["ONCEWARD_PREVIOUS_SECRET_KEY needs the new key in ONCEWARD_SECRET_KEY."]
        )
    if not (path := data / "secret.key").exists():
        (unfinished := path.with_suffix(".new")).touch(0o600)
        unfinished.write_text(secrets.token_urlsafe(32))
        unfinished.replace(path)
    return path.read_text().strip()


def previous_secret_key() -> str:
    """Return the secret key that is being replaced, or the empty string if none is."""
    return _key_from_env("ONCEWARD_PREVIOUS_SECRET_KEY")


async def admin_key_hash(database: Database) -> str:
    """Return the hash of the admin key.

    Without ONCEWARD_ADMIN_KEY, the first start generates an admin key and prints it once.
    """
    if given := _key_from_env("ONCEWARD_ADMIN_KEY"):
        return hashed(given)
    generated = access.new_key()
    stored = await database.write(lambda sql: access.get_or_set(sql, "admin", hashed(generated)))
    if stored == hashed(generated):
        print(f"The admin key, shown only now: {generated}", file=sys.stderr)
    return stored


def _key_from_env(name: str) -> str:
    if (key := os.environ.get(name, "").strip()) and len(key) < MIN_KEY_LENGTH:
        raise config_error([f"{name} must have {MIN_KEY_LENGTH} characters or more."])
    return key
