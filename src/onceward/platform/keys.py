"""The operator's keys: the secret key that encrypts what is stored, and the admin key."""

import os
import secrets
import sys
from pathlib import Path

from onceward._base.encryption import Cipher
from onceward.errors import config_error
from onceward.platform.store import access, sealed
from onceward.runtime.options import MIN_KEY_LENGTH
from onceward.store.credentials import hashed
from onceward.store.database import Database, Sql

_WRONG_KEY = (
    "This database was encrypted with a different key. Restore the original ONCEWARD_SECRET_KEY, "
    "or the original secret.key in the --data folder. To replace that key, give it as "
    "ONCEWARD_PREVIOUS_SECRET_KEY."
)


def secret_key(data: Path) -> str:
    """Return the key that encrypts stored secrets, creating `secret.key` if none is configured.

    The key is never kept in the database.
    """
    if given := _key_from_env("ONCEWARD_SECRET_KEY"):
        return given
    if not (path := data / "secret.key").exists():
        path.touch(0o600)
        path.write_text(secrets.token_urlsafe(32))
    return path.read_text().strip()


def cipher_for(key: str) -> Cipher:
    """Return the cipher with which a secret key encrypts variables and connections."""
    return Cipher(key, "platform")


async def unlock(database: Database, cipher: Cipher) -> None:
    """Move what ONCEWARD_PREVIOUS_SECRET_KEY encrypted over to `cipher`, and check that it fits.

    Raises:
        OncewardError: If the database was encrypted with neither key. Nothing is then changed.
    """
    previous_key = _key_from_env("ONCEWARD_PREVIOUS_SECRET_KEY")
    previous = cipher_for(previous_key) if previous_key else None

    def move_and_check(sql: Sql) -> None:
        if previous:
            sealed.encrypt_again(sql, previous, cipher)
        if not cipher.open(access.get_or_set(sql, "seal", cipher.close("seal"))):
            raise config_error([_WRONG_KEY])

    await database.write(move_and_check)
    if previous:
        notice = "The database now uses the new secret key. Remove ONCEWARD_PREVIOUS_SECRET_KEY."
        print(notice, file=sys.stderr)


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
